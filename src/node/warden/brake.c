#include "node/warden/brake.h"

#include "base/clock.h"
#include "node/lease.h"

#include <fcntl.h>
#include <signal.h>
#include <time.h>

/* Outside the handler, this changes only while its signal is blocked. */
static struct {
    const struct lease_view *lease;
    int pipe[2];
    timer_t timer;
    int64_t stop_at_ms;
    bool armed, stopped;
} state;

bool brake_open(struct brake *out, int lease, struct error *err)
{
    *out = (struct brake){lease, {-1, -1}};
    return lease < 0 || pipe2(out->pipe, O_CLOEXEC | O_NONBLOCK) == 0 ||
           fail_errno(err, "create the brake's pipe");
}

bool brake_submit(const struct brake *brake, struct error *err)
{
    return brake->lease < 0 ||
           (fcntl(brake->pipe[0], F_SETOWN, getpid()) == 0 &&
            fcntl(brake->pipe[0], F_SETFL, O_ASYNC | O_NONBLOCK) == 0) ||
           fail_errno(err, "connect the VMM to its brake");
}

/* If the brake fails, the warden's exit ends the VMM. */
static void require(bool worked)
{
    static const char note[] = "the VM could not be held to its worker's lease";
    if (worked)
        return;
    IGNORE(write(STDERR_FILENO, note, sizeof(note) - 1));
    _exit(1);
}

static void set_stopped(bool stopped)
{
    char byte = 0;
    if (stopped != state.stopped)
        require(fcntl(state.pipe[0], F_SETSIG, stopped ? SIGSTOP : SIGCONT) == 0 &&
                write(state.pipe[1], &byte, 1) == 1 && read(state.pipe[0], &byte, 1) == 1);
    state.stopped = stopped;
}

/* Returns whether the lease has ended. */
static bool review(void)
{
    int64_t until_ms = 0;
    if (lease_read(state.lease, &until_ms))
        state.stop_at_ms = MAX_OF(until_ms, 0) - BRAKE_EARLY_MS;
    int64_t now = lease_now_ms();
    bool ended = now >= state.stop_at_ms;
    set_stopped(state.armed && ended);

    int64_t next = ended ? now + BRAKE_POLL_MS : state.stop_at_ms;
    struct itimerspec alarm = {0};
    if (state.armed)
        alarm.it_value = (struct timespec){next / MS_PER_SECOND, next % MS_PER_SECOND * NS_PER_MS};
    require(timer_settime(state.timer, TIMER_ABSTIME, &alarm, NULL) == 0);
    return ended;
}

static void on_alarm(int signal)
{
    (void)signal;
    int saved = errno;
    review();
    errno = saved;
}

bool brake_install(const struct brake *brake, struct error *err)
{
    if (brake->lease < 0)
        return true;
    state.pipe[0] = brake->pipe[0];
    state.pipe[1] = brake->pipe[1];
    const struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM};
    return lease_map(brake->lease, &state.lease, err) &&
           ((sigaction(SIGALRM, &action, NULL) == 0 &&
             timer_create(CLOCK_BOOTTIME, &event, &state.timer) == 0) ||
            fail_errno(err, "create the lease's timer"));
}

static bool review_now(bool armed)
{
    if (!state.lease)
        return false;
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    state.armed = armed;
    bool ended = review();
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    return ended;
}

bool brake_lease_has_ended(void)
{
    return review_now(state.armed);
}

void brake_set_armed(bool armed)
{
    review_now(armed);
}

bool brake_is_armed(void)
{
    return state.armed;
}
