/* One thread accepts connections, and alone starts, lists and joins the workers that serve them. */
#include "http/server.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "http/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/queue.h>
#include <sys/socket.h>

enum {
    MAX_REFUSING_WORKERS = 64, /* past the limit; with no room here either, we just close */
    MAX_EVICTED_WORKERS = 64,  /* they end as soon as they run, and new connections wait for that */
    SPARE_DESCRIPTORS_DIVISOR = 8,
    RESERVED_DESCRIPTORS_DIVISOR = 32, /* for refusals, and for the work that is under way */
    ACCEPT_RETRY_MS = 100,
    KEEP_ALIVE_IDLE_SECONDS = 60,
    KEEP_ALIVE_INTERVAL_SECONDS = 10,
};

enum standing {
    ADMITTED, /* counts against the connection limit */
    REFUSING,
    EVICTED,
    STANDING_COUNT,
};

struct worker {
    struct http_connection connection;
    struct http_server *server;
    pthread_t thread;
    enum standing standing;
    LIST_ENTRY(worker) link;
    struct worker *next_finished;
};

struct http_server {
    struct http_service service;
    int listener;
    int stop_fd;
    pthread_t acceptor;
    LIST_HEAD(, worker) workers;
    size_t count[STANDING_COUNT];
    struct worker *_Atomic finished; /* each worker that ends adds itself, and raises the event */
    int finished_fd;
};

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    struct http_server *server = worker->server;
    connection_serve(&worker->connection);
    while (!atomic_compare_exchange_weak(&server->finished, &worker->next_finished, worker))
        continue;
    event_raise(server->finished_fd);
    return NULL;
}

static void join_finished(struct http_server *server)
{
    event_clear(server->finished_fd);
    for (struct worker *next = atomic_exchange(&server->finished, NULL); next;) {
        autofree struct worker *worker = next;
        next = worker->next_finished;
        pthread_join(worker->thread, NULL);
        fd_drop(&worker->connection.stream.fd);
        server->count[worker->standing]--;
        LIST_REMOVE(worker, link);
    }
}

/* Ends the connection whose client has kept it waiting for longest. */
static bool make_room(struct http_server *server)
{
    struct worker *chosen = NULL;
    int64_t earliest_ms = clock_steady_ms();
    for (struct worker *each = LIST_FIRST(&server->workers); each; each = LIST_NEXT(each, link)) {
        int64_t yields_at_ms = each->connection.yields_at_ms;
        if (each->standing == ADMITTED && yields_at_ms <= earliest_ms) {
            chosen = each;
            earliest_ms = yields_at_ms;
        }
    }
    if (!chosen || !connection_evict(&chosen->connection, earliest_ms))
        return false;
    chosen->standing = EVICTED;
    server->count[ADMITTED]--;
    server->count[EVICTED]++;
    return true;
}

/* For a process that is short of descriptors or threads, which it can be before a listener is full.
 */
static void make_much_room(struct http_server *server)
{
    while (server->count[EVICTED] < MAX_EVICTED_WORKERS && make_room(server))
        continue;
}

/* Keep-alive probes find clients that vanished while a stream was quiet. */
static void tune_socket(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEP_ALIVE_IDLE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEP_ALIVE_INTERVAL_SECONDS}, sizeof(int));
}

static bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *err)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, HTTP_THREAD_STACK_SIZE);
    int problem = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    errno = problem;
    return !problem || fail_errno(err, "start a thread");
}

static bool accept_connection(struct http_server *server, struct error *err)
{
    autoclose int fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return errno == EAGAIN || errno == EINTR || errno == ECONNABORTED ||
               fail_errno(err, "accept a connection");
    if (fd_is_among_the_last(fd, SPARE_DESCRIPTORS_DIVISOR))
        make_much_room(server);
    bool admitted =
        !fd_is_among_the_last(fd, RESERVED_DESCRIPTORS_DIVISOR) &&
        (server->count[ADMITTED] < server->service.max_connections || make_room(server));
    if (!admitted && server->count[REFUSING] == MAX_REFUSING_WORKERS)
        return true;
    tune_socket(fd);

    autofree struct worker *worker = must_alloc(sizeof(*worker));
    worker->server = server;
    worker->standing = admitted ? ADMITTED : REFUSING;
    connection_init(&worker->connection, &server->service, fd, server->stop_fd, !admitted);
    if (!start_thread(&worker->thread, run_worker, worker, err))
        return false;
    fd_move(&fd);
    server->count[worker->standing]++;
    LIST_INSERT_HEAD(&server->workers, worker, link);
    pointer_move(&worker);
    return true;
}

static void join_all(struct http_server *server, struct wait wait)
{
    struct error err = {0};
    while (!LIST_EMPTY(&server->workers) && wait_fd(server->finished_fd, POLLIN, wait, &err))
        join_finished(server);
}

static void end_workers(struct http_server *server)
{
    join_all(server, wait_for(HTTP_STOP_GRACE_MS));
    for (struct worker *each = LIST_FIRST(&server->workers); each; each = LIST_NEXT(each, link))
        shutdown(each->connection.stream.fd, SHUT_RDWR);
    join_all(server, wait_until_canceled(-1));
}

static void *run_acceptor(void *argument)
{
    struct http_server *server = argument;
    struct wait until_stop = wait_until_canceled(server->stop_fd);
    struct error err = {0};
    for (bool failing = false; err.kind != ERR_CANCELED;) {
        int listener = server->count[EVICTED] < MAX_EVICTED_WORKERS ? server->listener : -1;
        struct pollfd fds[] = {{listener, POLLIN}, {server->finished_fd, POLLIN}};
        bool ok = wait_any(fds, COUNT_OF(fds), until_stop, &err);
        if (ok && fds[1].revents)
            join_finished(server);
        if (ok && fds[0].revents)
            ok = accept_connection(server, &err);
        /* Descriptors or threads have run out: say so once, and let some come free. */
        if (!ok && err.kind != ERR_CANCELED) {
            if (!failing)
                log_warning("%s", err.text);
            make_much_room(server);
        }
        failing = !ok && wait_sleep(ACCEPT_RETRY_MS, until_stop, &err);
    }
    end_workers(server);
    return NULL;
}

static void server_free(struct http_server *server)
{
    fd_drop(&server->stop_fd);
    fd_drop(&server->finished_fd);
    free(server);
}

bool http_server_start(int listener, const struct http_service *service, struct http_server **out,
                       struct error *err)
{
    struct http_server *server = must_alloc(sizeof(*server));
    *server = (struct http_server){*service, listener, .stop_fd = -1, .finished_fd = -1};
    if (!service->max_connections)
        server->service.max_connections = HTTP_DEFAULT_MAX_CONNECTIONS;
    if (!service->head_ms)
        server->service.head_ms = HTTP_DEFAULT_HEAD_MS;
    if (!event_open(&server->stop_fd, err) || !event_open(&server->finished_fd, err) ||
        !start_thread(&server->acceptor, run_acceptor, server, err)) {
        server_free(server);
        return false;
    }
    *out = server;
    return true;
}

void http_server_stop(struct http_server *server)
{
    if (!server)
        return;
    event_raise(server->stop_fd);
    pthread_join(server->acceptor, NULL);
    server_free(server);
}
