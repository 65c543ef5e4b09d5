/* A connection between two members, as frames in each direction. For one thread at a time. */
#pragma once

#include "http/tls.h"
#include "wire/wire.h"

enum {
    PEER_HANDSHAKE_MS = 5 * 1000,
    /* Without a word that is due. A partition, or a member that hangs, ends a stream so soon. */
    PEER_SILENCE_MS = 15 * 1000,
    PEER_IDLE_MS = 60 * 1000, /* between two requests */
    PEER_THREAD_STACK_SIZE = 512 * KIB,
};

struct peer_channel {
    int fd;
    struct tls *tls; /* NULL for frames in the clear, on a socket pair */
    struct wire_inbox inbox;
    struct buf outbox; /* append frames, and flush */
    size_t sent;
};

/* Leaves `fd` open. */
void peer_channel_free(struct peer_channel *channel);

/* With wait_for(0) both poll, and can be repeated. The message is valid until the next call. */
MUST_USE bool peer_receive_frame(struct peer_channel *channel, struct wire_message *out,
                                 struct wait wait, struct error *err);
MUST_USE bool peer_flush(struct peer_channel *channel, struct wait wait, struct error *err);
/* Whether such a call failed only because its `wait` ran out. */
static inline bool peer_would_wait(const struct error *err)
{
    return err->kind == ERR_TIMEOUT && !err->sys;
}

MUST_USE bool peer_start_thread(pthread_t *thread, void *(*run)(void *), void *argument,
                                struct error *err);
