/* Every wait goes through here, with a deadline and a descriptor that cancels it. */
#pragma once

#include "base/error.h"

#include <poll.h>

#define WAIT_NO_DEADLINE INT64_MAX

enum {
    WAIT_MAX_FDS = 8
};

struct wait {
    int64_t deadline_ms; /* on clock_steady_ms() */
    int cancel_fd;       /* the wait fails with ERR_CANCELED once this is readable; or -1 */
    int client_fd;       /* likewise once this socket's peer has hung up; or -1 */
};

struct wait wait_for(int64_t timeout_ms);
/* No deadline: only for a wait that the peer or `cancel_fd` (-1 for none) is sure to end. */
struct wait wait_until_canceled(int cancel_fd);
struct wait wait_until(int64_t deadline_ms, int cancel_fd);
/* Canceled as `outer` is, but ending after `timeout_ms`, whatever its deadline was. */
struct wait wait_anew(struct wait outer, int64_t timeout_ms);
/* `outer`, but ending after `timeout_ms` at the latest. */
struct wait wait_within(struct wait outer, int64_t timeout_ms);

/* True once a descriptor is ready or has failed; otherwise ERR_TIMEOUT or ERR_CANCELED. */
MUST_USE bool wait_any(struct pollfd *fds, size_t count, struct wait wait, struct error *err);
MUST_USE bool wait_fd(int fd, short events, struct wait wait, struct error *err);
/* For a call that has just found `fd` not ready: past the deadline, it is not asked again. */
MUST_USE bool wait_to_retry(int fd, short events, struct wait wait, struct error *err);
bool wait_is_canceled(struct wait wait);
/* Sleeps, unless `wait` ends first. */
MUST_USE bool wait_sleep(int64_t duration_ms, struct wait wait, struct error *err);

/* An event is a descriptor that stays readable from event_raise until event_clear. */
MUST_USE bool event_open(int *out, struct error *err);
void event_raise(int event);
void event_clear(int event);
