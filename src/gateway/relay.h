/* Copies bytes both ways between two sockets, and carries half-closes and resets across. */
#pragma once

#include "gateway/sort.h"

struct relay {
    int guest, origin, cancel_fd;
    struct slice unsent;         /* already read from the guest; it goes first */
    _Atomic uint64_t *forwarded; /* grows by each byte that is passed on */
    /*
     * Optional. While it is undecided, the guest's bytes are fed to it before they pass, and added
     * to `seen` if that has fewer than `max_seen`.
     */
    struct sorter *sorter;
    struct buf *seen;
    size_t max_seen;
};

enum relay_end {
    RELAY_CLOSED, /* both sides have finished */
    RELAY_BROKEN, /* one was reset, and the other should be */
    RELAY_NAMED,  /* the sorter found TLS or HTTP, in bytes that were held back */
};

enum relay_end relay_sockets(const struct relay *relay);
