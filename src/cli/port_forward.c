/* Local listeners, and a thread for each connection to one. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/grant.h"
#include "cli/interrupt.h"
#include "cli/port_bridge.h"
#include "cli/port_mapping.h"
#include "cli/sandboxes.h"
#include "http/server.h"
#include "wire/tunnel.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>

enum {
    MAX_PORTS = 64,
    MAX_CONNECTIONS = 128, /* each takes up to five of the usual 1024 descriptors */
    /* Well within a token's life. A new session, unlike a new token, leaves the old one valid. */
    GRANT_USED_MS = 2 * 60 * 1000,
    SERVER_PROBE_MS = 5 * 1000,
    CLOSE_WAIT_MS = 1000,
    ACCEPT_PAUSE_MS = 100,
};

struct forwarded_port {
    struct port_mapping mapping;
    int listener;
    char bound[HTTP_ADDRESS_SIZE];
    struct grant grant;
    int64_t granted_at;
};

struct forwarder;

struct forwarded_connection {
    struct forwarder *forwarder;
    struct forwarded_port *port;
    int fd;
    pthread_t thread;
    bool started;
    atomic_bool ended;
};

struct forwarder {
    pthread_mutex_t mutex; /* for the client and the grants */
    struct client client;
    char *sessions_path;
    int listeners;    /* an epoll set */
    int sandbox_gone; /* an event */
    struct forwarded_port ports[MAX_PORTS];
    size_t port_count;
    struct forwarded_connection connections[MAX_CONNECTIONS];
};

static void join(struct forwarded_connection *connection)
{
    if (connection->started)
        pthread_join(connection->thread, NULL);
    connection->started = false;
}

static void forwarder_free(struct forwarder *forwarder)
{
    for (size_t i = 0; i < forwarder->port_count; i++) {
        fd_drop(&forwarder->ports[i].listener);
        grant_free(&forwarder->ports[i].grant);
    }
    fd_drop(&forwarder->listeners);
    fd_drop(&forwarder->sandbox_gone);
    free(forwarder->sessions_path);
    client_free(&forwarder->client);
}

static bool renew_grant(struct forwarder *forwarder, struct forwarded_port *port, struct error *err)
{
    json_auto_t *body = json_pack("{si ss}", "port", port->mapping.remote, "protocol", "tcp");
    const struct call call = {"POST", forwarder->sessions_path, body};
    if (!grant_obtain(&forwarder->client, &call, &port->grant, err)) {
        if (err->kind == ERR_NOT_FOUND)
            event_raise(forwarder->sandbox_gone);
        return false;
    }
    port->granted_at = clock_steady_ms();
    return true;
}

/* `grant` is empty, or one that has failed. */
static bool next_grant(struct forwarder *forwarder, struct forwarded_port *port,
                       struct grant *grant, struct error *err)
{
    struct wait wait = wait_interruptibly(SERVER_PROBE_MS);
    HOLD(&forwarder->mutex);
    bool stale = clock_steady_ms() - port->granted_at >= GRANT_USED_MS ||
                 (grant->token && text_equal(grant->token, port->grant.token));
    /* After a restart, a local server has new addresses. */
    if (stale && !client_await_server(&forwarder->client, wait, err))
        return fail_wrap(err, "reach the server");
    if (stale && !renew_grant(forwarder, port, err))
        return false;
    grant_free(grant);
    *grant = (struct grant){must_strdup(port->grant.url), must_strdup(port->grant.token)};
    return true;
}

static bool forward(struct forwarded_connection *connection, struct error *err)
{
    autogrant struct grant grant = {0};
    autotransport struct transport transport = {0};
    autowebsocket struct websocket *socket = NULL;
    /* The session may have expired or been revoked, or the server may have moved. */
    for (int attempt = 0; !socket; attempt++) {
        transport_free(&transport);
        if (!next_grant(connection->forwarder, connection->port, &grant, err) ||
            (!grant_connect(&grant, PORT_BRIDGE_QUERY, &transport, &socket, err) && attempt))
            return false;
    }
    if (!port_bridge_run(connection->fd, socket, connection->forwarder->sandbox_gone, err))
        return false;
    websocket_close(socket, WEBSOCKET_NORMAL, wait_for(CLOSE_WAIT_MS));
    return true;
}

static void *serve_connection(void *context)
{
    struct forwarded_connection *connection = context;
    struct error err = {0};
    if (!forward(connection, &err)) {
        if (err.kind != ERR_CANCELED)
            cli_say("port %u: %s", connection->port->mapping.remote, err.text);
        tunnel_break(connection->fd);
    }
    /* First, so that a client which sees the end finds room for its next connection. */
    connection->ended = true;
    fd_drop(&connection->fd);
    return NULL;
}

static bool start_connection(struct forwarder *forwarder, struct forwarded_port *port, int *fd,
                             struct error *err)
{
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        struct forwarded_connection *connection = &forwarder->connections[i];
        if (connection->started && !connection->ended)
            continue;
        join(connection);
        *connection = (struct forwarded_connection){forwarder, port, *fd};
        errno = pthread_create(&connection->thread, NULL, serve_connection, connection);
        if (errno)
            return fail_errno(err, "start a thread");
        connection->started = true;
        *fd = -1;
        return true;
    }
    return fail(err, ERR_LIMIT, "refused a connection, as %d are open", MAX_CONNECTIONS);
}

static void accept_connection(struct forwarder *forwarder, struct forwarded_port *port)
{
    struct error err = {0};
    autoclose int fd = accept4(port->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        /* For want of descriptors, the listener stays readable. */
        IGNORE(wait_sleep(ACCEPT_PAUSE_MS, wait_until_canceled(interrupts_fd()), &err));
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (start_connection(forwarder, port, &fd, &err))
        return;
    cli_say("port %u: %s", port->mapping.remote, err.text);
    tunnel_break(fd);
}

static bool open_ports(struct forwarder *forwarder, struct error *err)
{
    forwarder->listeners = epoll_create1(EPOLL_CLOEXEC);
    if (forwarder->listeners < 0)
        return fail_errno(err, "create an epoll set");
    if (!event_open(&forwarder->sandbox_gone, err))
        return false;
    for (size_t i = 0; i < forwarder->port_count; i++) {
        struct forwarded_port *port = &forwarder->ports[i];
        struct epoll_event readable = {.events = EPOLLIN, .data.ptr = port};
        if (!http_listen(port->mapping.local, &port->listener, port->bound, err) ||
            !renew_grant(forwarder, port, err))
            return false;
        if (epoll_ctl(forwarder->listeners, EPOLL_CTL_ADD, port->listener, &readable) < 0)
            return fail_errno(err, "watch %s", port->bound);
    }
    for (size_t i = 0; i < forwarder->port_count; i++)
        printf("%s -> %u\n", forwarder->ports[i].bound, forwarder->ports[i].mapping.remote);
    fflush(stdout);
    return true;
}

/* Ends only with an error, of a kind that ends the connections too. */
static void accept_all(struct forwarder *forwarder, struct error *err)
{
    struct pollfd fds[] = {{forwarder->listeners, POLLIN}, {forwarder->sandbox_gone, POLLIN}};
    while (wait_any(fds, COUNT_OF(fds), wait_until_canceled(interrupts_fd()), err)) {
        struct epoll_event ready;
        if (fds[1].revents) {
            error_set(err, ERR_NOT_FOUND, "the sandbox was deleted");
            break;
        }
        if (epoll_wait(forwarder->listeners, &ready, 1, 0) == 1)
            accept_connection(forwarder, ready.data.ptr);
    }
    for (size_t i = 0; i < MAX_CONNECTIONS; i++)
        join(&forwarder->connections[i]);
}

int port_forward_main(int argc, char **argv)
{
    const char *state = NULL;
    const struct cli_option options[] = {STATE_OPTION(&state)};
    const struct cli_syntax syntax = {
        .command = "port-forward",
        .operands = "SANDBOX [ADDR:][LOCAL:]REMOTE...",
        .about = "Forward local TCP ports to a sandbox's, until Ctrl-C. Servers on the guest's\n"
                 "loopback are reached too. ADDR is 127.0.0.1 and LOCAL is REMOTE unless given;\n"
                 "a LOCAL of 0 picks a free port. Each address is printed once it listens.",
        .examples = "airlock port-forward dev 8000\n"
                    "airlock port-forward dev 9000:80 0:5432",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 2,
        .max_operands = 1 + MAX_PORTS,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;

    __attribute__((cleanup(forwarder_free))) struct forwarder forwarder = {
        .mutex = PTHREAD_MUTEX_INITIALIZER, .listeners = -1, .sandbox_gone = -1};
    struct error err = {0};
    for (size_t i = 1; i < operands.count; i++) {
        struct forwarded_port *port = &forwarder.ports[forwarder.port_count++];
        port->listener = -1;
        if (!port_mapping_parse(operands.item[i], &port->mapping, &err))
            return cli_misused(&syntax, err.text);
    }
    json_auto_t *sandbox = NULL;
    if (!endpoint_find(state, IF_ABSENT_FAIL, &forwarder.client.endpoint, &err) ||
        !sandboxes_find(&forwarder.client, operands.item[0], &sandbox, &err))
        return cli_fail(&err);
    forwarder.sessions_path = sandbox_path(reply_text(sandbox, "id"), "/port-sessions");
    if (interrupts_catch(&err) && open_ports(&forwarder, &err))
        accept_all(&forwarder, &err);
    return interrupts_exit_status(&err, CLI_EXIT_FAILURE);
}
