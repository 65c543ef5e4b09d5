#include "gateway/proxy/peer.h"

#include "base/io.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum {
    INBOX_SIZE = 64 * KIB,
    /* A silent peer is left to the next poll, unless the other keeps us too busy for one. */
    SILENT_RECEIVES = 16,
    TLS_RECORD_SIZE = 16 * KIB,
    LINGER_QUIET_MS = 5 * 1000,
    LINGER_MS = 60 * 1000,
    LINGER_MAX_SIZE = 1024 * MIB,
};

struct peer peer_on(int fd, struct tls *tls, struct slice unread)
{
    struct peer peer = {.connected = true, .socket = stream_on_socket(fd), .tls = tls};
    if (tls)
        tls_read_ahead(tls);
    buf_append(&peer.inbox, unread.data, unread.size);
    peer.unread = buf_slice(&peer.inbox);
    return peer;
}

void peer_free(struct peer *peer)
{
    tls_drop(&peer->tls);
    buf_free(&peer->inbox);
    buf_free(&peer->outbox);
    *peer = (struct peer){0};
}

static struct stream *stream_of(struct peer *peer)
{
    return peer->tls ? tls_stream(peer->tls) : &peer->socket;
}

/* As opposed to the kernel's timeout, which ends a connection. */
static bool is_not_ready(const struct error *problem)
{
    return problem->kind == ERR_TIMEOUT && !problem->sys;
}

/* A reset is reported only once: if a write took the news, a read sees a plain end. */
static enum ending ending_of(const struct peer *peer, const struct error *problem)
{
    if (!problem->kind)
        return peer->deaf && !peer->tls ? ENDING_BROKEN : ENDING_CLEAN;
    bool closed = problem->kind == ERR_CLOSED && !problem->sys && !peer->deaf;
    return closed ? ENDING_UNSIGNED : ENDING_BROKEN;
}

static void count(struct peer *peer, size_t size)
{
    if (peer->moved)
        *peer->moved += size;
}

/* After a read that left room. What has come since, or an ending, is left to the next poll. */
static bool is_drained(const struct peer *peer)
{
    return peer->polled && (!peer->tls || tls_is_drained(peer->tls));
}

bool peer_receive(struct peer *peer)
{
    if (!peer->connected || peer->unread.size || peer->ending)
        return false;
    if (peer->silence) {
        peer->silence--;
        peer->awaited = true;
        return false;
    }
    struct stream *stream = stream_of(peer);
    buf_clear(&peer->inbox);
    uint8_t *room = buf_reserve(&peer->inbox, INBOX_SIZE);
    size_t size = 0;
    for (size_t got = 1; got && size < INBOX_SIZE; size += got) {
        if (size && is_drained(peer))
            break;
        struct error err = {0};
        if (!stream->op->read(stream, room + size, INBOX_SIZE - size, &got, wait_for(0), &err))
            got = 0;
        if (!got && !is_not_ready(&err))
            peer->ending = ending_of(peer, &err);
    }
    count(peer, size);
    if (peer->polled && size < INBOX_SIZE)
        peer->silence = SILENT_RECEIVES;
    peer->unread = (struct slice){room, size};
    peer->awaited = !size && !peer->ending;
    return !peer->awaited;
}

static void set_cork(const struct peer *peer, int on)
{
    setsockopt(peer->socket.fd, IPPROTO_TCP, TCP_CORK, &on, sizeof(on));
}

bool peer_send(struct peer *peer)
{
    struct stream *stream = stream_of(peer);
    /* Otherwise each record would be a packet, and wake the reader. */
    bool corked = peer->tls && peer->outbox.size > TLS_RECORD_SIZE;
    if (corked)
        set_cork(peer, true);
    size_t done = 0;
    for (size_t sent = 0; done < peer->outbox.size && !peer->deaf; done += sent) {
        struct slice rest = {peer->outbox.data + done, peer->outbox.size - done};
        struct error err = {0};
        if (!stream->op->write(stream, rest, &sent, wait_for(0), &err)) {
            peer->deaf = !is_not_ready(&err);
            break;
        }
    }
    if (corked)
        set_cork(peer, false);
    count(peer, done);
    if (peer->deaf)
        done = peer->outbox.size;
    buf_consume(&peer->outbox, done);
    return done > 0;
}

bool peer_finish(struct peer *peer)
{
    if (!peer->connected || peer->finished || peer->outbox.size)
        return false;
    if (peer->tls && !peer->deaf)
        tls_finish(peer->tls, wait_for(0));
    shutdown(peer->socket.fd, SHUT_WR);
    peer->finished = true;
    return true;
}

static short take_interest(struct peer *peer)
{
    short events = (short)((peer->awaited ? POLLIN : 0) | (peer->outbox.size ? POLLOUT : 0));
    peer->awaited = false;
    return events;
}

static void note_poll(struct peer *peer, const struct pollfd *result)
{
    bool silent = result->events & POLLIN && !(result->revents & ~POLLOUT);
    peer->polled = true;
    peer->silence = silent ? SILENT_RECEIVES : 0;
}

bool peers_wait(struct peer *guest, struct peer *origin, struct wait wait, struct error *err)
{
    struct pollfd fds[] = {{.fd = guest->socket.fd, .events = take_interest(guest)},
                           {.fd = origin->socket.fd, .events = take_interest(origin)}};
    if (!fds[1].events)
        fds[1].fd = -1;
    if (!wait_any(fds, COUNT_OF(fds), wait, err))
        return false;
    note_poll(guest, &fds[0]);
    note_poll(origin, &fds[1]);
    return fds[0].events || !fds[0].revents || fail(err, ERR_CLOSED, "the guest has gone");
}

/* Closing with unread input resets the connection, and the peer may then lose our last words. */
static void linger(struct peer *peer, struct wait wait)
{
    struct error err = {0};
    uint8_t ignored[16 * KIB];
    for (size_t total = 0, got = 1; got && total < LINGER_MAX_SIZE; total += got)
        if (!io_read_some(peer->socket.fd, ignored, sizeof(ignored), &got,
                          wait_within(wait, LINGER_QUIET_MS), &err))
            return;
}

void peer_close(struct peer *peer, enum ending ending, struct wait wait)
{
    struct error err = {0};
    for (peer_send(peer); peer->outbox.size; peer_send(peer))
        if (!wait_fd(peer->socket.fd, POLLOUT, wait, &err))
            return;
    if (ending == ENDING_BROKEN || peer->deaf)
        return;
    if (peer->tls && ending == ENDING_CLEAN && peer->ending != ENDING_BROKEN)
        tls_finish(peer->tls, wait);
    shutdown(peer->socket.fd, SHUT_WR);
    linger(peer, wait_within(wait, LINGER_MS));
}
