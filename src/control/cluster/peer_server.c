/* A worker's listener. One thread accepts, and alone starts and joins those that serve. */
#include "base/log.h"
#include "control/cluster/peers.h"
#include "control/internal.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    CALLERS_MAX = STREAMS_PER_SERVER + 8192,
    /* Those that have yet to show a certificate. One more takes the place of the oldest. */
    STRANGERS_MAX = 1024,
    ACCEPT_RETRY_MS = 100,
};

enum standing {
    STANDING_STRANGER,
    STANDING_MEMBER,
    STANDING_EVICTED,
    STANDING_GONE,
};

struct peer_caller {
    struct peer_server *server;
    int fd;
    _Atomic enum standing standing;
    pthread_t thread;
    struct peer_caller *next;
};

struct peer_server {
    struct control *control;
    struct peers *peers;
    int listener;
    int stop_event, gone_event;
    pthread_t acceptor;
    struct peer_caller *callers; /* the newest first */
};

static bool admit(struct peer_caller *caller, struct peer_channel *channel)
{
    autotlscontext struct tls_context *context = NULL;
    enum standing stranger = STANDING_STRANGER;
    struct error err;
    if (!peers_context(caller->server->peers, &context, &err)) {
        log_error("%s", err.text);
        return false;
    }
    return tls_accept_mutual(channel->fd, context, &channel->tls, wait_for(PEER_HANDSHAKE_MS),
                             &err) &&
           atomic_compare_exchange_strong(&caller->standing, &stranger, STANDING_MEMBER);
}

static void *serve(void *argument)
{
    struct peer_caller *caller = argument;
    struct peer_channel channel = {.fd = caller->fd};
    if (admit(caller, &channel))
        while (peer_answer(caller->server->control, &channel))
            continue;
    peer_channel_free(&channel);
    caller->standing = STANDING_GONE;
    event_raise(caller->server->gone_event);
    return NULL;
}

static void join_callers(struct peer_server *server, bool all)
{
    event_clear(server->gone_event);
    for (struct peer_caller **link = &server->callers; *link;) {
        struct peer_caller *caller = *link;
        if (!all && caller->standing != STANDING_GONE) {
            link = &caller->next;
            continue;
        }
        pthread_join(caller->thread, NULL);
        fd_drop(&caller->fd);
        *link = caller->next;
        free(caller);
    }
}

static bool make_room(struct peer_server *server)
{
    size_t count = 0, strangers = 0;
    for (struct peer_caller *caller = server->callers; caller; caller = caller->next) {
        enum standing stranger = STANDING_STRANGER;
        count++;
        if (caller->standing == STANDING_STRANGER && ++strangers >= STRANGERS_MAX &&
            atomic_compare_exchange_strong(&caller->standing, &stranger, STANDING_EVICTED))
            shutdown(caller->fd, SHUT_RDWR);
    }
    return count < CALLERS_MAX;
}

static bool accept_caller(struct peer_server *server, struct error *err)
{
    autoclose int fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return errno == EAGAIN || errno == EINTR || errno == ECONNABORTED ||
               fail_errno(err, "accept a member's connection");
    if (!make_room(server))
        return true;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    autofree struct peer_caller *caller = must_alloc(sizeof(*caller));
    caller->server = server;
    caller->fd = fd;
    caller->next = server->callers;
    if (!peer_start_thread(&caller->thread, serve, caller, err))
        return false;
    fd_move(&fd);
    server->callers = pointer_move((void *)&caller);
    return true;
}

static void *run_acceptor(void *argument)
{
    struct peer_server *server = argument;
    const struct wait until_stop = wait_until_canceled(server->stop_event);
    struct error err = {0};
    for (bool failing = false; err.kind != ERR_CANCELED;) {
        struct pollfd fds[] = {{server->listener, POLLIN}, {server->gone_event, POLLIN}};
        bool ok = wait_any(fds, COUNT_OF(fds), until_stop, &err);
        if (ok && fds[1].revents)
            join_callers(server, false);
        ok = ok && (!fds[0].revents || accept_caller(server, &err));
        if (!ok && err.kind != ERR_CANCELED && !failing)
            log_warning("%s", err.text);
        failing = !ok && wait_sleep(ACCEPT_RETRY_MS, until_stop, &err);
    }
    /* Every wait of theirs watches the socket. */
    for (struct peer_caller *caller = server->callers; caller; caller = caller->next)
        shutdown(caller->fd, SHUT_RDWR);
    join_callers(server, true);
    return NULL;
}

static void server_free(struct peer_server *server)
{
    fd_drop(&server->stop_event);
    fd_drop(&server->gone_event);
    free(server);
}

bool peer_server_start(struct control *control, struct peers *peers, struct peer_server **out,
                       struct error *err)
{
    struct peer_server *server = must_alloc(sizeof(*server));
    *server = (struct peer_server){control, peers, control->cluster->peer_listener,
                                   .stop_event = -1, .gone_event = -1};
    if (!event_open(&server->stop_event, err) || !event_open(&server->gone_event, err) ||
        !peer_start_thread(&server->acceptor, run_acceptor, server, err)) {
        server_free(server);
        return false;
    }
    *out = server;
    return true;
}

void peer_server_stop(struct peer_server *server)
{
    if (!server)
        return;
    event_raise(server->stop_event);
    pthread_join(server->acceptor, NULL);
    server_free(server);
}
