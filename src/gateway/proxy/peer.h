/* One of a flow's two connections, with its buffers. Only the calls that take a `wait` block. */
#pragma once

#include "http/tls.h"

enum {
    /* Add to an outbox only while it holds less than this. */
    PEER_BACKLOG = 64 * KIB
};

enum ending {
    ENDING_NONE,
    ENDING_CLEAN,
    ENDING_UNSIGNED, /* closed without TLS's close_notify */
    ENDING_BROKEN,
};

/* {0} is not connected. */
struct peer {
    bool connected;
    struct stream socket; /* borrowed */
    struct tls *tls;      /* or NULL */
    struct buf inbox;
    struct slice unread; /* the part of `inbox` that is still to be used */
    enum ending ending;  /* what follows `unread` */
    bool awaited;        /* the last receive found nothing */
    bool polled;         /* peers_wait looks after it */
    unsigned silence;    /* so many more receives need not ask the socket */
    struct buf outbox;
    bool finished;           /* we have said that nothing more will be sent */
    bool deaf;               /* it takes nothing more, so the outbox is thrown away */
    _Atomic uint64_t *moved; /* if set, grows by each byte that is received or sent */
};

/* Takes `tls`, which may be NULL. */
struct peer peer_on(int fd, struct tls *tls, struct slice unread);
/* Leaves it unconnected, and its socket as it is. */
void peer_free(struct peer *peer);

/* Each says whether anything changed. Receiving waits its turn until `unread` is empty. */
bool peer_receive(struct peer *peer);
bool peer_send(struct peer *peer);
/* Ends our direction cleanly, once the outbox is empty. */
bool peer_finish(struct peer *peer);

/* The next receive asks the socket, even if that was silent a moment ago. */
static inline void peer_expect(struct peer *peer)
{
    peer->silence = 0;
}

static inline bool peer_has_room(const struct peer *peer)
{
    return peer->outbox.size < PEER_BACKLOG;
}

/* Whether all that it will ever send has been used. */
static inline bool peer_exhausted(const struct peer *peer)
{
    return peer->ending != ENDING_NONE && !peer->unread.size;
}

/* Until a receive that found nothing, or a send, is worth trying again; or the guest is gone. */
MUST_USE bool peers_wait(struct peer *guest, struct peer *origin, struct wait wait,
                         struct error *err);
/* Sends the outbox, and passes on this ending, unless it is ENDING_BROKEN. */
void peer_close(struct peer *peer, enum ending ending, struct wait wait);
