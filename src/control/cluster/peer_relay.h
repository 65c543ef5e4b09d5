/*
 * Either end of a link to a guest's agent that passes between two members. It joins a local socket
 * to a channel, on which each side sends:
 *
 *     PEER_DATA    bytes, as far as it has credit
 *     PEER_CREDIT  for bytes that it has passed on; also for none, to show that it is there
 *     PEER_END     its socket has ended cleanly, and the other direction goes on
 *     PEER_CLOSE   its last frame. Without a PEER_END before it, the link broke
 *
 * Since a slow reader withholds credit, the channel is always read: an end is heard at once, and
 * silence means trouble. After both PEER_CLOSEs the channel takes another request.
 */
#pragma once

#include "control/cluster/peer_channel.h"

enum {
    RELAY_WINDOW = 256 * KIB
};

/* Set the first three, and leave the rest 0. */
struct peer_relay {
    struct peer_channel *channel;
    int fd;       /* borrowed */
    bool settles; /* it is over once both directions have ended, and `fd` has delivered all */

    struct buf pending; /* for `fd` */
    size_t in_flight;   /* sent, and not yet credited */
    size_t owed;        /* passed on, and not yet credited */
    int64_t heard_at, spoke_at;
    bool source_ended, source_broken, source_reset, sink_ended, sink_broken;
    bool peer_ended, peer_closed;
};

void peer_relay_free(struct peer_relay *relay);

/* True once the link is over. After ERR_CANCELED or the deadline it can be called again. */
MUST_USE bool peer_relay_run(struct peer_relay *relay, struct wait wait, struct error *err);
/* True if the channel can then be used again. */
MUST_USE bool peer_relay_close(struct peer_relay *relay, struct wait wait, struct error *err);
/* Once the channel is gone: passes on what is left, and discards what `fd` says meanwhile. */
void peer_relay_drain(struct peer_relay *relay, struct wait wait);
