#include "wire/tunnel.h"

#include "wire/agent_call.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum {
    REPLY_MAX_SIZE = 2 * KIB,
    DISCARD_MAX_SIZE = MIB,
    DELIVERY_CHECK_MS = 2,
};

/* Not by wire_read, which reads ahead: what follows the reply belongs to the port. */
static bool read_reply(int fd, struct wait wait, struct error *err)
{
    uint8_t frame[WIRE_SIZE_WIDTH + REPLY_MAX_SIZE];
    if (!io_read_all(fd, frame, WIRE_SIZE_WIDTH, wait, err))
        return false;
    struct reader prefix = rd_start((struct slice){frame, WIRE_SIZE_WIDTH});
    uint64_t size = rd_be(&prefix, WIRE_SIZE_WIDTH);
    if (size > REPLY_MAX_SIZE)
        return fail(err, ERR_PROTOCOL, "the guest sent a reply of over %d bytes", REPLY_MAX_SIZE);
    struct wire_message reply;
    size_t used = 0;
    return io_read_all(fd, frame + WIRE_SIZE_WIDTH, size, wait, err) &&
           wire_parse((struct slice){frame, WIRE_SIZE_WIDTH + size}, &reply, &used, err) &&
           agent_decode_reply(&reply, err);
}

bool tunnel_open(int fd, uint16_t port, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    wire_begin(&request, AGENT_TUNNEL_OPEN);
    wire_put_number(&request, AGENT_TAG_PORT, port);
    return agent_send(fd, &request, wait, err) && read_reply(fd, wait, err);
}

/* 0 for a socket that is not TCP. */
static int state_of(int fd)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof(info);
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 ? info.tcpi_state : 0;
}

static bool was_broken(int fd)
{
    struct linger mark = {0};
    socklen_t size = sizeof(mark);
    return getsockopt(fd, SOL_SOCKET, SO_LINGER, &mark, &size) == 0 && mark.l_onoff;
}

/* The node shuts down the links of a dead VM, which then read as ended without the peer's FIN. */
bool tunnel_ended_cleanly(int fd)
{
    int state = state_of(fd);
    return state ? state != TCP_FIN_WAIT1 && state != TCP_FIN_WAIT2 : !was_broken(fd);
}

bool tunnel_is_delivering(int fd)
{
    int state = state_of(fd);
    return state == TCP_LAST_ACK || state == TCP_CLOSING;
}

void tunnel_finish(int fd, struct wait wait)
{
    struct error err;
    uint8_t ignored[16 * KIB];
    shutdown(fd, SHUT_WR);
    for (size_t total = 0, got = 1; got; total += got)
        if (total > DISCARD_MAX_SIZE ||
            !io_read_some(fd, ignored, sizeof(ignored), &got, wait, &err))
            return;
    /* The port may have ended first. No event tells when our last bytes have arrived. */
    while (tunnel_is_delivering(fd))
        if (!wait_sleep(DELIVERY_CHECK_MS, wait, &err))
            return;
}

void tunnel_break(int fd)
{
    const struct linger at_once = {.l_onoff = 1};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}
