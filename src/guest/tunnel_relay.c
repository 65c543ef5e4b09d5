/*
 * A tunnel holds no bytes. It peeks at one socket, sends to the other, and only then takes from the
 * first as much as the second accepted. So a slow reader holds up its writer and nothing else.
 */
#include "guest/tunnel_relay.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    PIECE_SIZE = 64 * KIB,
    SOCKET_BUFFER_SIZE = 128 * KIB,
    DELIVERY_CHECK_MS = 25,
};

enum lane_state {
    LANE_READING,
    LANE_BLOCKED, /* by its reader */
    LANE_ENDED,   /* and the reader was told */
    LANE_BROKEN,
};

/* One direction. */
struct lane {
    int from, to;
    enum lane_state state;
    bool source_reset; /* a write took that news, so a read will see a plain end */
};

struct tunnel_relay {
    struct connection *host;
    struct watch port;
    struct lane in, out; /* to the port, and from it */
    struct timer delivery;
};

void tunnel_bound_buffers(int fd)
{
    const int size = SOCKET_BUFFER_SIZE;
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
}

static bool is_live(const struct lane *lane)
{
    return lane->state == LANE_READING || lane->state == LANE_BLOCKED;
}

static enum lane_state move(const struct lane *lane, struct lane *opposite)
{
    static uint8_t piece[PIECE_SIZE];
    ssize_t got = recv(lane->from, piece, sizeof(piece), MSG_PEEK);
    if (got < 0)
        return errno == EAGAIN ? LANE_READING : LANE_BROKEN;
    if (!got)
        return !lane->source_reset && shutdown(lane->to, SHUT_WR) == 0 ? LANE_ENDED : LANE_BROKEN;
    ssize_t sent = send(lane->to, piece, (size_t)got, MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return LANE_BLOCKED;
    if (sent < 0) {
        opposite->source_reset = errno != EPIPE;
        return LANE_BROKEN;
    }
    if (recv(lane->from, piece, (size_t)sent, MSG_TRUNC) != sent)
        return LANE_BROKEN;
    return sent < got ? LANE_BLOCKED : LANE_READING;
}

/* Of the socket that `from` reads and `to` writes. */
static uint32_t interest(const struct lane *from, const struct lane *to)
{
    return (from->state == LANE_READING ? EPOLLIN : 0) | (to->state == LANE_BLOCKED ? EPOLLOUT : 0);
}

static void advance(struct lane *from, struct lane *to, uint32_t events)
{
    if (from->state == LANE_READING && (events & ~(uint32_t)EPOLLOUT))
        from->state = move(from, to);
    if (to->state == LANE_BLOCKED && (events & ~(uint32_t)EPOLLIN))
        to->state = move(to, from);
}

/* A socket that its peer has reset goes on reporting the size that its queue had. */
static bool is_delivering(int fd)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof(info);
    int queued = 0;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
           info.tcpi_state != TCP_CLOSE && ioctl(fd, SIOCOUTQ, &queued) == 0 && queued;
}

/* A reset discards what is still queued, which the port did send. No event tells of its leaving. */
static void reset_once_delivered(struct timer *delivery)
{
    struct tunnel_relay *relay = OWNER_OF(delivery, struct tunnel_relay, delivery);
    if (is_delivering(relay->out.to))
        timer_start(delivery, DELIVERY_CHECK_MS);
    else
        connection_drop(relay->host, true);
}

static void settle(struct tunnel_relay *relay)
{
    const struct lane *in = &relay->in, *out = &relay->out;
    if (in->state == LANE_ENDED && out->state == LANE_ENDED) {
        connection_drop(relay->host, false);
        return;
    }
    bool over = out->state == LANE_BROKEN || (in->state == LANE_BROKEN && !is_live(out));
    uint32_t of_host = over ? 0 : interest(in, out);
    watch_set(&relay->port, over ? 0 : interest(out, in));
    /* A host that gives up is always noticed, so that a stalled port cannot keep its tunnels. */
    watch_set(&relay->host->watch, of_host ? of_host : EPOLLERR | EPOLLET);
    if (over)
        reset_once_delivered(&relay->delivery);
}

void tunnel_relay_serve_host(struct tunnel_relay *relay, uint32_t events)
{
    if (events & EPOLLERR) {
        connection_drop(relay->host, true);
    } else if (!relay->delivery.due_ms) {
        advance(&relay->in, &relay->out, events);
        settle(relay);
    }
}

static void serve_port(struct watch *port, uint32_t events)
{
    struct tunnel_relay *relay = OWNER_OF(port, struct tunnel_relay, port);
    advance(&relay->out, &relay->in, events);
    settle(relay);
}

struct tunnel_relay *tunnel_relay_start(struct connection *host, int port_fd)
{
    struct tunnel_relay *relay = must_alloc(sizeof(*relay));
    *relay = (struct tunnel_relay){.host = host,
                                   .port = {.fd = port_fd, .ready = serve_port},
                                   .in = {host->watch.fd, port_fd},
                                   .out = {port_fd, host->watch.fd},
                                   .delivery = {reset_once_delivered}};
    tunnel_bound_buffers(host->watch.fd);
    watch_set(&relay->port, EPOLLIN);
    return relay;
}

void tunnel_relay_free(struct tunnel_relay *relay)
{
    if (!relay)
        return;
    const struct linger closing = {.l_onoff = relay->in.state != LANE_ENDED ||
                                              relay->out.state != LANE_ENDED};
    setsockopt(relay->port.fd, SOL_SOCKET, SO_LINGER, &closing, sizeof(closing));
    watch_close(&relay->port);
    timer_stop(&relay->delivery);
    free(relay);
}
