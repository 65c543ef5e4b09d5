#include "cli/terminal.h"

#include "base/wait.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

enum {
    DEFAULT_COLS = 80,
    DEFAULT_ROWS = 24,
};

/* The main screen, a visible cursor, plain text and keys, and no reports of mouse, focus or paste.
 */
static const char plain_modes[] =
    "\033[?1047l\033[?25h\033[m\033[?1l\033>\033[?1000;1002;1003;1004;1006;2004l\r\n";

/* Beside those of interrupt.h, which let us end in good order. */
static const int fatal_signals[] = {SIGABRT, SIGALRM, SIGBUS,    SIGFPE,    SIGILL, SIGIO,
                                    SIGPROF, SIGPWR,  SIGSEGV,   SIGSTKFLT, SIGSYS, SIGTRAP,
                                    SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU,   SIGXFSZ};

static struct termios original, raw;
static volatile sig_atomic_t taken;
static int resized = -1;

static void die_restored(int number)
{
    if (taken)
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
    raise(number);
}

static void stop_restored(int number)
{
    (void)number;
    int saved = errno;
    if (taken)
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
    raise(SIGSTOP);
    errno = saved;
}

/* Whoever had the terminal while we were stopped may have changed anything. */
static void look_again(int number)
{
    int saved = errno;
    if (taken && number == SIGCONT)
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    event_raise(resized);
    errno = saved;
}

static void handle(int number, void (*handler)(int), int flags)
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

static bool prepare(struct error *err)
{
    if (tcgetattr(STDIN_FILENO, &original) < 0)
        return fail_errno(err, "read the terminal's settings");
    if (!event_open(&resized, err))
        return false;
    raw = original;
    cfmakeraw(&raw);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        handle(fatal_signals[i], die_restored, (int)SA_RESETHAND);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        handle(number, die_restored, (int)SA_RESETHAND);
    handle(SIGTSTP, stop_restored, SA_RESTART);
    handle(SIGCONT, look_again, SA_RESTART);
    handle(SIGWINCH, look_again, SA_RESTART);
    return true;
}

bool terminal_take(struct error *err)
{
    if (resized < 0 && !prepare(err))
        return false;
    taken = true;
    return tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0 || fail_errno(err, "set up the terminal");
}

void terminal_release(bool unfinished)
{
    if (!taken)
        return;
    /* Nobody may be reading the other end. */
    struct error stalled = {0};
    if (unfinished && isatty(STDOUT_FILENO) &&
        wait_fd(STDOUT_FILENO, POLLOUT, wait_for(0), &stalled))
        IGNORE(write(STDOUT_FILENO, plain_modes, sizeof(plain_modes) - 1));
    tcsetattr(STDIN_FILENO, TCSANOW, &original);
    taken = false;
}

json_t *terminal_size(void)
{
    struct winsize size = {0};
    bool known = ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col && size.ws_row;
    return json_pack("{si si}", "cols", known ? size.ws_col : DEFAULT_COLS, "rows",
                     known ? size.ws_row : DEFAULT_ROWS);
}

int terminal_resized_fd(void)
{
    return resized;
}
