#include "cli/input.h"

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/encoding.h"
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

bool read_file_or_input(const char *path, size_t max_size, struct buf *out, struct error *err)
{
    return text_equal(path, "-") ? read_until(false, max_size, out, err)
                                 : file_read(AT_FDCWD, path, max_size, out, err);
}

bool read_hidden_input(const char *prompt, size_t max_size, struct buf *out, struct error *err)
{
    struct termios before;
    if (tcgetattr(STDIN_FILENO, &before) < 0)
        return read_until(false, max_size, out, err);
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

bool read_hidden_string(const char *prompt, const char *noun, size_t max_size, json_t **out,
                        struct error *err)
{
    autowipe struct buf input = {0}, text = {0};
    if (!read_hidden_input(prompt, max_size, &input, err) ||
        !decode_text(buf_slice(&input), &text, err))
        return false;
    const char *value = buf_text(&text);
    size_t start = byte_order_mark_size(value), end = text.size;
    while (end > start && (value[end - 1] == '\n' || value[end - 1] == '\r'))
        end--;
    if (end == start)
        return fail(err, ERR_INVALID, "the %s is empty; it is read from standard input", noun);
    /* As in UTF-16 without its mark, of which only the first letter would be used. */
    *out = memchr(value, 0, end) ? NULL : json_stringn(value + start, end - start);
    return *out || fail(err, ERR_INVALID, "the %s is not UTF-8", noun);
}
