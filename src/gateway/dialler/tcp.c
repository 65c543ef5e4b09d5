#include "gateway/dialler/tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    KEEPALIVE_IDLE_S = 60,
    KEEPALIVE_INTERVAL_S = 15,
};

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

bool tcp_begin(const struct address *address, uint16_t port, int *out, struct error *err)
{
    struct sockaddr_storage peer;
    socklen_t size = address_to_socket(address, port, &peer);
    autoclose int fd = socket(peer.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return fail_errno(err, "create a socket");
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* Quiet streams have no deadline, so this is what ends those whose peer has vanished. */
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    if (connect(fd, (struct sockaddr *)&peer, size) < 0 && errno != EINPROGRESS)
        return fail_errno(err, "connect to port %u", port);
    *out = fd_move(&fd);
    return true;
}

bool tcp_await(int fd, uint16_t port, struct wait wait, struct error *err)
{
    struct pollfd watched = {fd, POLLOUT};
    if (!wait_any(&watched, 1, wait, err))
        return fail_wrap(err, "connect to port %u", port);
    int problem = 0;
    if (watched.revents & POLLERR &&
        (getsockopt(fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof(problem)}) < 0 ||
         (errno = problem)))
        return fail_errno(err, "connect to port %u", port);
    return true;
}
