#include "cli/input.h"

#include "base/io.h"
#include "cli/interrupt.h"

#include <stdio.h>
#include <termios.h>

static bool read_until(bool line_ends_it, size_t max_size, struct buf *out, struct error *err)
{
    struct wait wait = wait_until_canceled(interrupts_fd());
    buf_reserve(out, max_size + 1);
    for (size_t got = 1; got;) {
        if (!wait_fd(STDIN_FILENO, POLLIN, wait, err) ||
            !io_read_some(STDIN_FILENO, out->data + out->size, max_size + 1 - out->size, &got, wait,
                          err))
            return fail_wrap(err, "standard input");
        buf_commit(out, got);
        if (out->size > max_size)
            return fail(err, ERR_LIMIT, "standard input has more than %zu bytes", max_size);
        /* Lines that were pasted together are all read, so that none is silently left out. */
        struct pollfd more = {STDIN_FILENO, POLLIN};
        if (line_ends_it && got && out->data[out->size - 1] == '\n' && poll(&more, 1, 0) <= 0)
            break;
    }
    return true;
}

bool read_input(size_t max_size, struct buf *out, struct error *err)
{
    return read_until(false, max_size, out, err);
}

bool read_hidden_input(const char *prompt, size_t max_size, struct buf *out, struct error *err)
{
    struct termios before;
    if (tcgetattr(STDIN_FILENO, &before) < 0)
        return read_input(max_size, out, err);
    struct termios hidden = before;
    hidden.c_lflag &= ~(tcflag_t)ECHO;
    if (!interrupts_catch(err))
        return false;
    if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &hidden) < 0)
        return fail_errno(err, "hide what is typed");
    fputs(prompt, stderr);
    bool ok = read_until(true, max_size, out, err);
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &before);
    fputc('\n', stderr);
    return ok;
}
