#include "base/wait.h"

#include "base/clock.h"

#include <limits.h>
#include <string.h>
#include <sys/eventfd.h>

enum {
    SIGNS = 2 /* of cancellation */
};

struct wait wait_for(int64_t timeout_ms)
{
    return wait_within(wait_until_canceled(-1), timeout_ms);
}

struct wait wait_until_canceled(int cancel_fd)
{
    return wait_until(WAIT_NO_DEADLINE, cancel_fd);
}

struct wait wait_until(int64_t deadline_ms, int cancel_fd)
{
    return (struct wait){deadline_ms, cancel_fd, .client_fd = -1};
}

struct wait wait_anew(struct wait outer, int64_t timeout_ms)
{
    outer.deadline_ms = WAIT_NO_DEADLINE;
    return wait_within(outer, timeout_ms);
}

struct wait wait_within(struct wait outer, int64_t timeout_ms)
{
    int64_t now = clock_steady_ms();
    if (timeout_ms < outer.deadline_ms - now)
        outer.deadline_ms = now + timeout_ms;
    return outer;
}

bool wait_any(struct pollfd *fds, size_t count, struct wait wait, struct error *err)
{
    if (count > WAIT_MAX_FDS)
        abort();
    struct pollfd all[SIGNS + WAIT_MAX_FDS] = {{wait.cancel_fd, POLLIN},
                                               {wait.client_fd, POLLRDHUP}};
    memcpy(all + SIGNS, fds, count * sizeof(*fds));
    for (;;) {
        int64_t left = wait.deadline_ms - clock_steady_ms();
        int ready = poll(all, SIGNS + count, left < 0 ? 0 : (int)MIN_OF(left, INT_MAX));
        if (ready < 0 && errno != EINTR)
            return fail_errno(err, "poll");
        memcpy(fds, all + SIGNS, count * sizeof(*fds));
        if (ready > 0)
            return !(all[0].revents | all[1].revents) || fail(err, ERR_CANCELED, "canceled");
        if (left <= 0)
            return fail(err, ERR_TIMEOUT, "timed out");
    }
}

bool wait_fd(int fd, short events, struct wait wait, struct error *err)
{
    struct pollfd watched = {.fd = fd, .events = events};
    return wait_any(&watched, 1, wait, err);
}

bool wait_to_retry(int fd, short events, struct wait wait, struct error *err)
{
    if (wait.deadline_ms > clock_steady_ms())
        return wait_fd(fd, events, wait, err);
    return wait_is_canceled(wait) ? fail(err, ERR_CANCELED, "canceled")
                                  : fail(err, ERR_TIMEOUT, "timed out");
}

bool wait_is_canceled(struct wait wait)
{
    struct pollfd signs[SIGNS] = {{wait.cancel_fd, POLLIN}, {wait.client_fd, POLLRDHUP}};
    return (wait.cancel_fd >= 0 || wait.client_fd >= 0) && poll(signs, SIGNS, 0) > 0;
}

bool wait_sleep(int64_t duration_ms, struct wait wait, struct error *err)
{
    struct wait nap = wait_within(wait, duration_ms);
    struct error ended = {0};
    if (wait_fd(-1, 0, nap, &ended) ||
        (ended.kind == ERR_TIMEOUT && nap.deadline_ms < wait.deadline_ms))
        return true;
    *err = ended;
    return false;
}

bool event_open(int *out, struct error *err)
{
    *out = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return *out >= 0 || fail_errno(err, "create an event");
}

void event_raise(int event)
{
    eventfd_write(event, 1);
}

void event_clear(int event)
{
    eventfd_t count = 0;
    eventfd_read(event, &count);
}
