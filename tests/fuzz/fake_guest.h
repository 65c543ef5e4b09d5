/* A guest that answers each of the host's calls with the fuzzer's input. */
#pragma once

#include "base/io.h"

#include <sys/socket.h>

enum {
    INPUT_MAX_SIZE = 64 * KIB, /* fits a socket's buffer */
    SILENCE_MS = 2,
};

typedef bool host_call(int fd, struct wait wait, struct error *err);

static inline void require(bool condition)
{
    if (!condition)
        abort();
}

static inline void answer_call(host_call *call, struct slice input, bool hangs_up)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    autoclose int host = ends[0];
    autoclose int guest = ends[1];
    const size_t size = MIN_OF(input.size, (size_t)INPUT_MAX_SIZE);
    require(write(guest, input.data, size) == (ssize_t)size);
    require(!hangs_up || shutdown(guest, SHUT_WR) == 0);
    struct error err = {0};
    if (!call(host, hangs_up ? wait_until_canceled(-1) : wait_for(SILENCE_MS), &err))
        require(err.kind != ERR_NONE && err.kind != ERR_CANCELED &&
                !(hangs_up && err.kind == ERR_TIMEOUT));
}

static inline void answer_and_hang_up(host_call *const *calls, size_t count, struct slice input)
{
    for (size_t i = 0; i < count; i++)
        answer_call(calls[i], input, true);
}

/* For a call that sends contents: it listens first, so a hang-up would keep it from its end. */
static inline void answer_and_fall_silent(host_call *call, struct slice input)
{
    answer_call(call, input, false);
}
