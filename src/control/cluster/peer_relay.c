#include "control/cluster/peer_relay.h"

#include "base/clock.h"
#include "control/cluster/peer_messages.h"
#include "wire/tunnel.h"

#include <sys/socket.h>

enum {
    PIECE_SIZE = 64 * KIB,
    CREDIT_STEP = RELAY_WINDOW / 4,
    HEARTBEAT_MS = PEER_SILENCE_MS / 3,
    FRAMES_PER_STEP = 64,
    DELIVERY_CHECK_MS = 5,
};

void peer_relay_free(struct peer_relay *relay)
{
    buf_free(&relay->pending);
}

static bool take_frame(struct peer_relay *relay, const struct wire_message *frame,
                       struct error *err)
{
    struct slice bytes = wire_bytes(frame, PEER_TAG_BYTES);
    uint64_t credit = wire_number(frame, PEER_TAG_COUNT);
    switch (frame->type) {
    case PEER_DATA:
        if (relay->peer_ended || bytes.size > RELAY_WINDOW - relay->pending.size - relay->owed)
            return fail(err, ERR_PROTOCOL, "the other member sent more than it may");
        buf_append(&relay->pending, bytes.data, bytes.size);
        break;
    case PEER_CREDIT:
        if (credit > relay->in_flight)
            return fail(err, ERR_PROTOCOL, "the other member took more than it was sent");
        relay->in_flight -= credit;
        break;
    case PEER_END:
        relay->peer_ended = true;
        break;
    case PEER_CLOSE:
        relay->peer_closed = true;
        break;
    default:
        break;
    }
    return true;
}

/* `*more` if frames may be left that no poll would tell of. */
static bool hear(struct peer_relay *relay, int64_t now, bool *more, struct error *err)
{
    for (size_t count = 0; count < FRAMES_PER_STEP && !relay->peer_closed; count++) {
        struct wire_message frame;
        if (!peer_receive_frame(relay->channel, &frame, wait_for(0), err))
            return peer_would_wait(err) &&
                   (now - relay->heard_at < PEER_SILENCE_MS ||
                    fail(err, ERR_UNAVAILABLE, "the other member has been silent for %d s",
                         PEER_SILENCE_MS / 1000));
        relay->heard_at = now;
        if (!take_frame(relay, &frame, err))
            return false;
    }
    *more = true;
    return true;
}

/* A socket that takes no more may still have something to say, so bytes for it are dropped. */
static void write_sink(struct peer_relay *relay)
{
    struct buf *pending = &relay->pending;
    if (pending->size) {
        ssize_t sent = send(relay->fd, pending->data, pending->size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN && errno != EINTR) {
            relay->sink_broken = true;
            relay->source_reset |= errno != EPIPE;
            sent = (ssize_t)pending->size;
        }
        buf_consume(pending, (size_t)MAX_OF(sent, 0));
        relay->owed += (size_t)MAX_OF(sent, 0);
    }
    if (relay->peer_ended && !pending->size && !relay->sink_ended) {
        shutdown(relay->fd, SHUT_WR);
        relay->sink_ended = true;
    }
}

static bool wants_source(const struct peer_relay *relay)
{
    return !relay->source_ended && !relay->source_broken && relay->in_flight < RELAY_WINDOW &&
           !relay->channel->outbox.size;
}

static void read_source(struct peer_relay *relay)
{
    uint8_t piece[PIECE_SIZE];
    struct buf *outbox = &relay->channel->outbox;
    ssize_t got = read(relay->fd, piece, MIN_OF(sizeof(piece), RELAY_WINDOW - relay->in_flight));
    if (got > 0) {
        peer_put_bytes(outbox, PEER_DATA, (struct slice){piece, (size_t)got});
        relay->in_flight += (size_t)got;
    } else if (!got && !relay->source_reset && tunnel_ended_cleanly(relay->fd)) {
        wire_put_empty(outbox, PEER_END);
        relay->source_ended = true;
    } else if (!got || (errno != EAGAIN && errno != EINTR)) {
        relay->source_broken = true;
    }
}

static bool speak(struct peer_relay *relay, int64_t now, struct error *err)
{
    struct buf *outbox = &relay->channel->outbox;
    if (wants_source(relay))
        read_source(relay);
    if (relay->owed >= CREDIT_STEP || now - relay->spoke_at >= HEARTBEAT_MS) {
        peer_put_count(outbox, PEER_CREDIT, relay->owed);
        relay->owed = 0;
        relay->spoke_at = now;
    }
    return peer_flush(relay->channel, wait_for(0), err) || peer_would_wait(err);
}

static bool step(struct peer_relay *relay, bool *more, struct error *err)
{
    int64_t now = clock_steady_ms();
    if (!relay->heard_at)
        relay->heard_at = relay->spoke_at = now;
    if (!hear(relay, now, more, err))
        return false;
    write_sink(relay);
    return relay->peer_closed || speak(relay, now, err);
}

static bool is_settling(const struct peer_relay *relay)
{
    return relay->settles && relay->source_ended && relay->sink_ended;
}

static bool is_over(const struct peer_relay *relay)
{
    return relay->peer_closed || relay->source_broken ||
           (relay->source_ended && relay->sink_broken) ||
           (is_settling(relay) && !tunnel_is_delivering(relay->fd));
}

static bool await_progress(struct peer_relay *relay, bool more, struct wait wait, struct error *err)
{
    short local = (short)((wants_source(relay) ? POLLIN : 0) | (relay->pending.size ? POLLOUT : 0));
    struct pollfd fds[] = {
        {local ? relay->fd : -1, local},
        {relay->channel->fd, (short)(POLLIN | (relay->channel->outbox.size ? POLLOUT : 0))},
    };
    int64_t now = clock_steady_ms();
    int64_t due = MIN_OF(relay->spoke_at + HEARTBEAT_MS, relay->heard_at + PEER_SILENCE_MS);
    int64_t patience_ms = is_settling(relay) ? DELIVERY_CHECK_MS : due - now;
    if (now >= wait.deadline_ms)
        return fail(err, ERR_TIMEOUT, "timed out");
    return wait_any(fds, COUNT_OF(fds), wait_within(wait, more ? 0 : patience_ms), err) ||
           err->kind == ERR_TIMEOUT;
}

bool peer_relay_run(struct peer_relay *relay, struct wait wait, struct error *err)
{
    for (bool more = false; step(relay, &more, err); more = false) {
        if (is_over(relay))
            return true;
        if (!await_progress(relay, more, wait, err))
            return false;
    }
    return false;
}

bool peer_relay_close(struct peer_relay *relay, struct wait wait, struct error *err)
{
    wire_put_empty(&relay->channel->outbox, PEER_CLOSE);
    /* Each side may have a window's worth to write, so neither can wait without reading. */
    for (;;) {
        bool more = false;
        if ((!peer_flush(relay->channel, wait_for(0), err) && !peer_would_wait(err)) ||
            !hear(relay, clock_steady_ms(), &more, err))
            return false;
        short events = (short)((relay->peer_closed ? 0 : POLLIN) |
                               (relay->channel->outbox.size ? POLLOUT : 0));
        if (!events)
            return true;
        if ((!more || relay->peer_closed) && !wait_fd(relay->channel->fd, events, wait, err))
            return false;
    }
}

void peer_relay_drain(struct peer_relay *relay, struct wait wait)
{
    uint8_t ignored[4 * KIB];
    struct error ended;
    shutdown(relay->fd, SHUT_RD);
    while (read(relay->fd, ignored, sizeof(ignored)) > 0)
        continue;
    do
        write_sink(relay);
    while (relay->pending.size && wait_fd(relay->fd, POLLOUT, wait, &ended));
}
