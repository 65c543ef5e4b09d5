/* One thread accepts connections, and alone starts, lists and joins the workers that serve them. */
#include "http/server.h"

#include "base/log.h"
#include "http/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum {
    MAX_REFUSING_WORKERS = 64, /* past the limit; with no room here either, we just close */
    ACCEPT_RETRY_MS = 100,
    KEEP_ALIVE_IDLE_SECONDS = 60,
    KEEP_ALIVE_INTERVAL_SECONDS = 10,
};

struct worker {
    struct http_connection connection;
    pthread_t thread;
    int finished_fd;
    atomic_bool finished;
    bool counted; /* against the connection limit */
    struct worker *next;
};

struct http_server {
    struct http_service service;
    int listener;
    int stop_fd;
    int finished_fd; /* raised by each worker that ends */
    pthread_t acceptor;
    struct worker *workers; /* newest first */
    size_t worker_count, counted_workers;
};

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    connection_serve(&worker->connection);
    worker->finished = true;
    event_raise(worker->finished_fd);
    return NULL;
}

static void join_finished(struct http_server *server)
{
    event_clear(server->finished_fd);
    for (struct worker **link = &server->workers; *link;) {
        struct worker *worker = *link;
        if (!worker->finished) {
            link = &worker->next;
            continue;
        }
        pthread_join(worker->thread, NULL);
        fd_drop(&worker->connection.stream.fd);
        server->worker_count--;
        server->counted_workers -= worker->counted;
        *link = worker->next;
        free(worker);
    }
}

static bool evict_oldest_idle(struct http_server *server)
{
    struct worker *oldest = NULL;
    for (struct worker *worker = server->workers; worker; worker = worker->next)
        if (worker->connection.state == CONNECTION_IDLE)
            oldest = worker;
    enum connection_state idle = CONNECTION_IDLE;
    if (!oldest ||
        !atomic_compare_exchange_strong(&oldest->connection.state, &idle, CONNECTION_EVICTED))
        return false;
    shutdown(oldest->connection.stream.fd, SHUT_RDWR);
    oldest->counted = false;
    server->counted_workers--;
    return true;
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
    size_t limit = server->service.max_connections;
    if (server->worker_count >= limit + MAX_REFUSING_WORKERS)
        return true;
    tune_socket(fd);

    autofree struct worker *worker = must_alloc(sizeof(*worker));
    worker->counted = server->counted_workers < limit || evict_oldest_idle(server);
    worker->finished_fd = server->finished_fd;
    worker->next = server->workers;
    worker->connection.service = &server->service;
    worker->connection.stop_fd = server->stop_fd;
    worker->connection.over_limit = !worker->counted;
    worker->connection.stream = stream_on_socket(fd);
    if (!start_thread(&worker->thread, run_worker, worker, err))
        return false;
    fd_move(&fd);
    server->worker_count++;
    server->counted_workers += worker->counted;
    server->workers = pointer_move(&worker);
    return true;
}

static void end_workers(struct http_server *server)
{
    struct error err = {0};
    struct wait grace = wait_for(HTTP_STOP_GRACE_MS);
    while (server->workers && wait_fd(server->finished_fd, POLLIN, grace, &err))
        join_finished(server);
    for (struct worker *worker = server->workers; worker; worker = worker->next)
        shutdown(worker->connection.stream.fd, SHUT_RDWR);
    while (server->workers && wait_fd(server->finished_fd, POLLIN, wait_until_canceled(-1), &err))
        join_finished(server);
}

static void *run_acceptor(void *argument)
{
    struct http_server *server = argument;
    struct wait until_stop = wait_until_canceled(server->stop_fd);
    struct error err = {0};
    for (bool failing = false; err.kind != ERR_CANCELED;) {
        struct pollfd fds[] = {{server->listener, POLLIN}, {server->finished_fd, POLLIN}};
        bool ok = wait_any(fds, COUNT_OF(fds), until_stop, &err);
        if (ok && fds[1].revents)
            join_finished(server);
        if (ok && fds[0].revents)
            ok = accept_connection(server, &err);
        /* Descriptors or threads have run out: say so once, and let some come free. */
        if (!ok && err.kind != ERR_CANCELED && !failing)
            log_warning("%s", err.text);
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
