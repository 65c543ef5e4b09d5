/* Connects a tunnel to its port. The agent shares the workload's network, but for its listener. */
#include "guest/tunnel_requests.h"

#include "guest/tunnel_relay.h"
#include "wire/machine.h"
#include "wire/tunnel.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <string.h>

enum {
    TUNNELS_MAX = 1024,
    /* A full backlog drops the SYN, which is sent again after 1, 3 and 7 s. The host waits 15. */
    CONNECT_MS = 10 * 1000,
};

/* In the order in which they are tried. */
static const char *const own_addresses[] = {"127.0.0.1", "::1", EGRESS_GUEST_ADDRESS};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct tunnel {
    struct connection *connection;
    uint16_t port;
    size_t tried; /* of own_addresses */
    struct watch attempt;
    struct timer deadline;
    struct tunnel_relay *relay; /* once it is connected */
};

static size_t tunnel_count;

static void tunnel_free(struct connection *connection)
{
    struct tunnel *tunnel = connection->context;
    connection->conversation = NULL;
    tunnel_relay_free(tunnel->relay);
    watch_close(&tunnel->attempt);
    timer_stop(&tunnel->deadline);
    free(tunnel);
    tunnel_count--;
}

static void give_up(struct tunnel *tunnel, const struct error *problem)
{
    struct connection *connection = tunnel->connection;
    tunnel_free(connection);
    connection_answer(connection, problem);
}

static void refuse_port(struct tunnel *tunnel)
{
    struct error err;
    error_set(&err, ERR_NOT_FOUND, "nothing accepts connections on port %u", tunnel->port);
    give_up(tunnel, &err);
}

static union address address_of(const char *text, uint16_t port)
{
    union address address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (inet_pton(AF_INET6, text, &address.v6.sin6_addr) != 1)
        address.v4 = (struct sockaddr_in){AF_INET, htons(port), {inet_addr(text)}};
    return address;
}

/* The bind fails if the workload gave the address up, which would make it a way to the outside. */
static bool start_connecting(int fd, const char *text, uint16_t port)
{
    const union address from = address_of(text, 0), to = address_of(text, port);
    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    tunnel_bound_buffers(fd);
    return bind(fd, &from.any, sizeof(from)) == 0 &&
           (connect(fd, &to.any, sizeof(to)) == 0 || errno == EINPROGRESS);
}

static void try_next_address(struct tunnel *tunnel)
{
    watch_close(&tunnel->attempt);
    while (tunnel->tried < COUNT_OF(own_addresses)) {
        const char *text = own_addresses[tunnel->tried++];
        autoclose int fd = socket(address_of(text, 0).any.sa_family,
                                  SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd < 0 && errno != EAFNOSUPPORT) {
            struct error err;
            error_set_errno(&err, "create a socket");
            give_up(tunnel, &err);
            return;
        }
        if (fd >= 0 && start_connecting(fd, text, tunnel->port)) {
            tunnel->attempt.fd = fd_move(&fd);
            watch_set(&tunnel->attempt, EPOLLOUT);
            return;
        }
    }
    refuse_port(tunnel);
}

/* A socket that is given the very port that it dials connects to itself. */
static bool reached_a_server(int fd)
{
    union address own = {.v6 = {0}}, peer = {.v6 = {0}};
    socklen_t size = sizeof(own);
    return getsockname(fd, &own.any, &size) == 0 && getpeername(fd, &peer.any, &size) == 0 &&
           own.v4.sin_port != peer.v4.sin_port;
}

static void relay_for_host(struct connection *connection, uint32_t events)
{
    struct tunnel *tunnel = connection->context;
    tunnel_relay_serve_host(tunnel->relay, events);
}

static void attempt_ended(struct watch *attempt, uint32_t events)
{
    static const struct conversation relaying = {.closed = tunnel_free, .ready = relay_for_host};
    struct tunnel *tunnel = OWNER_OF(attempt, struct tunnel, attempt);
    struct connection *connection = tunnel->connection;
    (void)events;
    if (!reached_a_server(attempt->fd)) {
        try_next_address(tunnel);
        return;
    }
    timer_stop(&tunnel->deadline);
    wire_end(&connection->outbox, connection_begin_ok(connection));
    /* A new socket has room for so little, unless it is broken. */
    if (!connection_flush(connection)) {
        connection_drop(connection, true);
        return;
    }
    watch_set(attempt, 0);
    connection->conversation = &relaying;
    tunnel->relay = tunnel_relay_start(connection, fd_move(&attempt->fd));
}

static void attempt_overdue(struct timer *deadline)
{
    refuse_port(OWNER_OF(deadline, struct tunnel, deadline));
}

static bool check_request(uint64_t port, struct error *err)
{
    if (!port || port > UINT16_MAX)
        return fail(err, ERR_INVALID, "a port is a number from 1 to %d", UINT16_MAX);
    return tunnel_count < TUNNELS_MAX ||
           fail(err, ERR_LIMIT, "the guest's ports have %d connections already", TUNNELS_MAX);
}

static void handle_open(struct connection *connection, const struct wire_message *request)
{
    static const struct conversation connecting = {.closed = tunnel_free};
    uint64_t port = wire_number(request, AGENT_TAG_PORT);
    struct error err;
    if (!check_request(port, &err)) {
        connection_answer(connection, &err);
        return;
    }
    struct tunnel *tunnel = must_alloc(sizeof(*tunnel));
    *tunnel = (struct tunnel){.connection = connection,
                              .port = (uint16_t)port,
                              .attempt = {.fd = -1, .ready = attempt_ended},
                              .deadline = {attempt_overdue}};
    tunnel_count++;
    connection->conversation = &connecting;
    connection->context = tunnel;
    timer_start(&tunnel->deadline, CONNECT_MS);
    try_next_address(tunnel);
}

message_handler *tunnel_handler(uint16_t type)
{
    return type == AGENT_TUNNEL_OPEN ? handle_open : NULL;
}
