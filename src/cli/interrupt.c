#include "cli/interrupt.h"

#include "cli/cli.h"

#include <fcntl.h>
#include <signal.h>

static const int interrupts[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
static int waiting[2] = {-1, -1};
static _Thread_local bool redirected;
static _Thread_local int substitute;

static void note_signal(int number)
{
    int saved = errno;
    uint8_t byte = (uint8_t)number;
    if (write(waiting[1], &byte, 1) < 0)
        errno = saved;
}

bool interrupts_catch(struct error *err)
{
    if (waiting[0] < 0 && pipe2(waiting, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(err, "create a pipe");
    for (size_t i = 0; i < COUNT_OF(interrupts); i++) {
        struct sigaction before = {0}, action = {.sa_handler = note_signal};
        sigaction(interrupts[i], NULL, &before);
        bool under_nohup = interrupts[i] == SIGHUP && before.sa_handler == SIG_IGN;
        if (!under_nohup)
            sigaction(interrupts[i], &action, NULL);
    }
    return true;
}

void interrupts_ignore(void)
{
    for (size_t i = 0; i < COUNT_OF(interrupts); i++)
        signal(interrupts[i], SIG_IGN);
    fd_drop(&waiting[0]);
    fd_drop(&waiting[1]);
}

int interrupts_fd(void)
{
    return redirected ? substitute : waiting[0];
}

void interrupts_redirect(int fd)
{
    redirected = true;
    substitute = fd;
}

struct wait wait_interruptibly(int64_t timeout_ms)
{
    return wait_within(wait_until_canceled(interrupts_fd()), timeout_ms);
}

int interrupts_take(void)
{
    uint8_t byte = 0;
    return read(waiting[0], &byte, 1) == 1 ? byte : 0;
}

int interrupts_exit_status(const struct error *err, int status)
{
    int number = err->kind == ERR_CANCELED ? interrupts_take() : 0;
    if (number)
        return CLI_EXIT_SIGNALED + number;
    cli_say("%s", err->text);
    return status;
}
