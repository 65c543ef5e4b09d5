#include "guest/loop.h"

#include "base/clock.h"
#include "base/log.h"

#include <limits.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum {
    EVENTS_PER_TURN = 32,
    /* A fork bomb makes orphans as fast as they can be reaped. */
    CHILDREN_PER_TURN = 256,
};

static int poller = -1;
static struct epoll_event turn[EVENTS_PER_TURN];
static int turn_size;
static struct timer *timers; /* soonest first */
static struct child *children;
static void (*on_reaped)(void);

void watch_set(struct watch *watch, uint32_t events)
{
    if (watch->fd < 0 || events == watch->events)
        return;
    int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event wanted = {.events = events, .data.ptr = watch};
    if (epoll_ctl(poller, operation, watch->fd, &wanted) < 0) {
        log_error("cannot watch a descriptor (errno %d)", errno);
        return;
    }
    watch->events = events;
    for (int i = 0; !events && i < turn_size; i++)
        if (turn[i].data.ptr == watch)
            turn[i].data.ptr = NULL;
}

void watch_close(struct watch *watch)
{
    /* Closing alone would leave it in the poller for as long as a new child has a copy. */
    watch_set(watch, 0);
    fd_drop(&watch->fd);
}

void timer_stop(struct timer *timer)
{
    for (struct timer **link = &timers; timer->due_ms && *link; link = &(*link)->next) {
        if (*link == timer) {
            *link = timer->next;
            break;
        }
    }
    timer->due_ms = 0;
}

void timer_start(struct timer *timer, int64_t delay_ms)
{
    timer_stop(timer);
    timer->due_ms = clock_steady_ms() + delay_ms;
    struct timer **link = &timers;
    while (*link && (*link)->due_ms <= timer->due_ms)
        link = &(*link)->next;
    timer->next = *link;
    *link = timer;
}

/* Returns how long the loop may sleep. */
static int run_timers(void)
{
    while (timers) {
        struct timer *first = timers;
        int64_t left = first->due_ms - clock_steady_ms();
        if (left > 0)
            return (int)MIN_OF(left, INT_MAX);
        timer_stop(first);
        first->expired(first);
    }
    return -1;
}

void child_await(struct child *child)
{
    child->next = children;
    children = child;
}

void child_forget(struct child *child)
{
    for (struct child **link = &children; *link; link = &(*link)->next) {
        if (*link == child) {
            *link = child->next;
            return;
        }
    }
}

void loop_on_reaped(void (*reaped)(void))
{
    on_reaped = reaped;
}

static bool reap_one(void)
{
    int status = 0;
    pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
    if (pid <= 0)
        return false;
    struct child *child = children;
    while (child && child->pid != pid)
        child = child->next;
    if (child) {
        child_forget(child);
        child->ended(child, status);
    }
    return true;
}

static void reap(struct watch *signals, uint32_t events)
{
    (void)events;
    struct signalfd_siginfo info;
    if (read(signals->fd, &info, sizeof(info)) < 0)
        return;
    int count = 0;
    while (count < CHILDREN_PER_TURN && reap_one())
        count++;
    if (count == CHILDREN_PER_TURN)
        raise(SIGCHLD);
    if (on_reaped)
        on_reaped();
}

bool loop_open(struct error *err)
{
    static struct watch signals = {.ready = reap};
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signals.fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    poller = epoll_create1(EPOLL_CLOEXEC);
    if (signals.fd < 0 || poller < 0)
        return fail_errno(err, "create the event loop");
    watch_set(&signals, EPOLLIN);
    return true;
}

bool loop_run(struct error *err)
{
    for (;;) {
        int timeout_ms = run_timers();
        turn_size = epoll_wait(poller, turn, EVENTS_PER_TURN, timeout_ms);
        if (turn_size < 0 && errno != EINTR)
            return fail_errno(err, "wait for events");
        for (int i = 0; i < turn_size; i++) {
            struct watch *watch = turn[i].data.ptr;
            if (watch)
                watch->ready(watch, turn[i].events);
        }
        turn_size = 0;
    }
}
