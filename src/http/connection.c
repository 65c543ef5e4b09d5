#include "http/connection.h"

#include "base/clock.h"
#include "base/io.h"

#include <strings.h>
#include <sys/socket.h>

/* The values of `yields_at_ms` that never come. */
#define BUSY INT64_MAX
#define EVICTED (INT64_MAX - 1)

enum {
    CROWDED_WAIT_MS = 500, /* for a client, when there is no room for all */
    LINGER_MS = 5 * 1000,
    LINGER_MAX_SIZE = 64 * MIB,
    TLS_HANDSHAKE_RECORD = 22,
};

void connection_init(struct http_connection *connection, const struct http_service *service, int fd,
                     int stop_fd, bool over_limit)
{
    *connection =
        (struct http_connection){service, stop_fd, over_limit, BUSY, stream_on_socket(fd)};
}

/* False once it has been evicted. */
static bool yield_from(struct http_connection *connection, int64_t at_ms)
{
    int64_t before = connection->yields_at_ms;
    return before != EVICTED &&
           atomic_compare_exchange_strong(&connection->yields_at_ms, &before, at_ms);
}

void connection_await_client(struct http_connection *connection)
{
    yield_from(connection, clock_steady_ms() + CROWDED_WAIT_MS);
}

bool connection_resume(struct http_connection *connection, struct error *err)
{
    return yield_from(connection, BUSY) || fail(err, ERR_CLOSED, "the connection had to make way");
}

bool connection_evict(struct http_connection *connection, int64_t yields_at_ms)
{
    if (!atomic_compare_exchange_strong(&connection->yields_at_ms, &yields_at_ms, EVICTED))
        return false;
    shutdown(connection->stream.fd, SHUT_RDWR);
    return true;
}

static struct wait until_stop(const struct http_connection *connection, int64_t timeout_ms)
{
    return wait_within(wait_until_canceled(connection->stop_fd), timeout_ms);
}

static void refuse(struct http_exchange *exchange, int status, const char *message)
{
    const struct http_service *service = exchange->connection->service;
    exchange->reusable = false;
    if (status == 503)
        exchange_add_header(exchange, "Retry-After", "1");
    service->refuse(service->context, exchange, status, message);
}

static void refuse_bad_head(struct http_exchange *exchange, const struct error *problem)
{
    if (problem->kind == ERR_TIMEOUT)
        refuse(exchange, 408, "the request's headers did not arrive in time");
    else if (problem->kind == ERR_LIMIT)
        refuse(exchange, 431, problem->text);
    else if (problem->kind == ERR_UNSUPPORTED)
        refuse(exchange, 501, problem->text);
    else if (problem->kind == ERR_PROTOCOL)
        refuse(exchange, 400, problem->text);
}

static struct wait head_wait(const struct http_connection *connection)
{
    return until_stop(connection,
                      connection->over_limit ? CROWDED_WAIT_MS : connection->service->head_ms);
}

static void answer(struct http_exchange *exchange)
{
    struct http_connection *connection = exchange->connection;
    const struct http_service *service = connection->service;
    struct error err = {0};
    connection_await_client(connection);
    bool has_head =
        http_read_head(&connection->reader, &exchange->head, head_wait(connection), &err);
    if (!connection_resume(connection, &err))
        return;
    if (has_head) {
        exchange->method = exchange->head->method;
        exchange->reusable = exchange->head->keep_alive;
    }
    const char *expectation = exchange_header(exchange, "Expect");

    if (connection->over_limit)
        refuse(exchange, 503, "the server has too many connections");
    else if (service->certificates && !connection->tls)
        refuse(exchange, 400, "this port serves TLS: use https:// instead of http://");
    else if (!has_head)
        refuse_bad_head(exchange, &err);
    else if (!url_parse(exchange->head->target, &exchange->url, &err) &&
             !(service->takes_raw_url && service->takes_raw_url(service->context, exchange)))
        refuse(exchange, 400, err.text);
    else if (expectation && strcasecmp(expectation, "100-continue") != 0)
        refuse(exchange, 417, "the only supported expectation is 100-continue");
    else
        service->handle(service->context, exchange);

    if (has_head && exchange->response == RESPONSE_NONE)
        refuse(exchange, 500, "the request was not answered");
}

/* Closing with unread input resets the connection, and the client may then lose our response. */
static void linger(struct http_connection *connection)
{
    struct wait wait = until_stop(connection, connection->over_limit ? CROWDED_WAIT_MS : LINGER_MS);
    int fd = connection->stream.fd;
    struct error err = {0};
    uint8_t ignored[16 * KIB];
    connection_await_client(connection);
    if (connection->tls)
        tls_finish(connection->tls, wait);
    shutdown(fd, SHUT_WR);
    for (size_t total = 0, got = 1; got && total < LINGER_MAX_SIZE; total += got)
        if (!io_read_some(fd, ignored, sizeof(ignored), &got, wait, &err))
            return;
}

/* True if the connection can take another request. */
static bool serve_request(struct http_connection *connection)
{
    static const struct http_head no_head = {.method = ""};
    struct http_exchange exchange = {.method = "", .head = &no_head, .connection = connection};
    answer(&exchange);
    url_free(&exchange.url);
    buf_free(&exchange.response_headers);
    if (exchange.response == RESPONSE_COMPLETE && !exchange.reusable)
        linger(connection);
    return exchange.response == RESPONSE_COMPLETE && exchange.reusable;
}

static bool await_request(struct http_connection *connection)
{
    if (connection->reader.unread.size || (connection->tls && tls_has_unread(connection->tls)))
        return true;
    struct error err = {0};
    return yield_from(connection, clock_steady_ms()) &&
           wait_fd(connection->stream.fd, POLLIN, until_stop(connection, HTTP_IDLE_MS), &err);
}

/* A client that speaks no TLS is let through, to be told so. */
static bool shake_hands(struct http_connection *connection)
{
    struct wait wait = head_wait(connection);
    struct error err = {0};
    uint8_t first = 0;
    connection_await_client(connection);
    if (!wait_fd(connection->stream.fd, POLLIN, wait, &err) ||
        recv(connection->stream.fd, &first, sizeof(first), MSG_PEEK) <= 0)
        return false;
    if (first != TLS_HANDSHAKE_RECORD)
        return true;
    connection->tls = tls_server_on(connection->stream.fd, (struct slice){0});
    connection->stream.op = tls_stream(connection->tls)->op;
    connection->stream.context = tls_stream(connection->tls)->context;
    return tls_accept_by_name(connection->tls, connection->service->certificates, TLS_HTTP1, wait,
                              &err);
}

void connection_serve(struct http_connection *connection)
{
    connection->reader = http_reader_on(&connection->stream, HTTP_REQUESTS);
    if (!connection->service->certificates || shake_hands(connection))
        while (serve_request(connection) && await_request(connection))
            continue;
    tls_drop(&connection->tls);
    http_reader_free(&connection->reader);
}
