#include "http/exchange.h"

#include "base/reader.h"
#include "base/text.h"
#include "http/connection.h"

#include <strings.h>
#include <sys/socket.h>
#include <time.h>

enum {
    /* A body that the handler left is read and dropped, to keep the connection, within these. */
    SKIP_BODY_MAX_SIZE = 64 * KIB,
    SKIP_BODY_MS = 250,
    WRITE_STEP = 64 * KIB,
};

const char *exchange_header(const struct http_exchange *exchange, const char *name)
{
    return http_header(&exchange->head->headers, name);
}

const char *exchange_bearer(const struct http_exchange *exchange)
{
    const char *value = exchange_header(exchange, "Authorization");
    if (!value || strncasecmp(value, "Bearer ", strlen("Bearer ")) != 0)
        return NULL;
    value += strlen("Bearer ");
    return value + strspn(value, " ");
}

struct wait exchange_wait(const struct http_exchange *exchange)
{
    struct wait wait = wait_until_canceled(exchange->connection->stop_fd);
    wait.client_fd = exchange->connection->stream.fd;
    return wait;
}

int exchange_socket(struct http_exchange *exchange)
{
    return exchange->connection->stream.fd;
}

bool exchange_server_stopping(const struct http_exchange *exchange)
{
    struct error err = {0};
    return wait_fd(exchange->connection->stop_fd, POLLIN, wait_for(0), &err);
}

/* Not cancelled by a stop, so that a handler can say goodbye; the server cuts the socket later. */
static bool send_bytes(struct http_exchange *exchange, struct slice bytes, struct error *err)
{
    bool streaming = exchange->response == RESPONSE_STREAMING;
    int64_t stall_ms = streaming ? HTTP_STREAM_STALL_MS : HTTP_WRITE_STALL_MS;
    const struct wait wait = wait_for(HTTP_STREAM_STALL_MS);
    bool sent = true;
    /* In steps, so that a client which keeps reading does not count as one that stalls. */
    for (struct reader rest = rd_start(bytes); sent && rest.left;) {
        size_t step = streaming ? rest.left : MIN_OF(rest.left, (size_t)WRITE_STEP);
        if (!streaming)
            connection_await_client(exchange->connection);
        sent = stream_write_all(&exchange->connection->stream, rd_take(&rest, step), stall_ms, wait,
                                err);
    }
    if (connection_resume(exchange->connection, err) && sent)
        return true;
    exchange->response = RESPONSE_BROKEN;
    return false;
}

static bool awaits_invitation(const struct http_exchange *exchange)
{
    return !exchange->body_invited && !exchange->head->version_1_0 &&
           exchange_header(exchange, "Expect");
}

static bool invite_body(struct http_exchange *exchange, struct error *err)
{
    if (!exchange->connection->reader.in_body || exchange->response != RESPONSE_NONE ||
        !awaits_invitation(exchange))
        return true;
    exchange->body_invited = true;
    return send_bytes(exchange, text_slice("HTTP/1.1 100 Continue\r\n\r\n"), err);
}

static struct wait body_wait(const struct http_exchange *exchange, int64_t timeout_ms)
{
    return wait_within(wait_until_canceled(exchange->connection->stop_fd), timeout_ms);
}

static bool body_failed(struct http_exchange *exchange, struct error *err)
{
    exchange->reusable = false;
    return fail_wrap(err, "read the request");
}

static bool read_whole_body(struct http_exchange *exchange, size_t max_size, int64_t timeout_ms,
                            struct buf *out, struct error *err)
{
    struct http_connection *connection = exchange->connection;
    connection_await_client(connection);
    bool arrived = http_read_whole_body(&connection->reader, max_size, out,
                                        body_wait(exchange, timeout_ms), err);
    return connection_resume(connection, err) && arrived;
}

bool exchange_read_body(struct http_exchange *exchange, size_t max_size, struct buf *out,
                        struct error *err)
{
    if (exchange->head->content_length > max_size)
        return fail(err, ERR_LIMIT, "the body is larger than %zu bytes", max_size);
    return (invite_body(exchange, err) &&
            read_whole_body(exchange, max_size, HTTP_WHOLE_BODY_MS, out, err)) ||
           body_failed(exchange, err);
}

bool exchange_read_piece(struct http_exchange *exchange, struct slice *out, struct error *err)
{
    return (invite_body(exchange, err) &&
            http_read_body(&exchange->connection->reader, out,
                           body_wait(exchange, HTTP_BODY_STALL_MS), err)) ||
           body_failed(exchange, err);
}

static void skip_body(struct http_exchange *exchange)
{
    autobuf struct buf ignored = {0};
    struct error err = {0};
    if (exchange->reusable && !awaits_invitation(exchange) &&
        exchange->head->content_length <= SKIP_BODY_MAX_SIZE)
        exchange->reusable =
            read_whole_body(exchange, SKIP_BODY_MAX_SIZE, SKIP_BODY_MS, &ignored, &err);
}

void exchange_add_header(struct http_exchange *exchange, const char *name, const char *value)
{
    http_put_header(&exchange->response_headers, name, value);
}

bool exchange_allow_any_origin(struct http_exchange *exchange)
{
    exchange_add_header(exchange, "Access-Control-Allow-Origin", "*");
    const char *method = exchange_header(exchange, "Access-Control-Request-Method");
    if (!method || !text_equal(exchange->method, "OPTIONS")) {
        exchange_add_header(exchange, "Access-Control-Expose-Headers", "*");
        return false;
    }
    /* Named back, because a browser does not let "*" stand for Authorization. */
    const char *headers = exchange_header(exchange, "Access-Control-Request-Headers");
    if (headers)
        exchange_add_header(exchange, "Access-Control-Allow-Headers", headers);
    exchange_add_header(exchange, "Access-Control-Allow-Methods", method);
    exchange_add_header(exchange, "Access-Control-Max-Age", "7200");
    exchange_respond(exchange, 204, NULL, (struct slice){0});
    return true;
}

static void put_date(struct buf *out)
{
    char date[64];
    struct tm parts;
    time_t now = time(NULL);
    if (gmtime_r(&now, &parts) && strftime(date, sizeof(date), "%a, %d %b %Y %T GMT", &parts))
        http_put_header(out, "Date", date);
}

/* All of the head but its framing and its end. */
static void put_head(struct buf *out, struct http_exchange *exchange, int status,
                     const char *content_type)
{
    if (exchange->connection->reader.in_body || exchange_server_stopping(exchange))
        exchange->reusable = false;
    exchange->status = status;
    if (exchange->on_status)
        exchange->on_status(exchange->on_status_context, status);
    http_put_status_line(out, status);
    put_date(out);
    if (content_type)
        http_put_header(out, "Content-Type", content_type);
    buf_append(out, exchange->response_headers.data, exchange->response_headers.size);
    if (!exchange->reusable)
        http_put_header(out, "Connection", "close");
    else if (exchange->head->version_1_0)
        http_put_header(out, "Connection", "keep-alive");
}

void exchange_respond(struct http_exchange *exchange, int status, const char *content_type,
                      struct slice body)
{
    if (exchange->response != RESPONSE_NONE)
        return;
    skip_body(exchange);
    autobuf struct buf message = {0};
    bool has_body = status != 204 && status != 304;
    put_head(&message, exchange, status, content_type);
    if (has_body)
        http_put_length(&message, body.size);
    http_put_end(&message);
    if (has_body && !text_equal(exchange->method, "HEAD"))
        buf_append(&message, body.data, body.size);
    struct error err = {0};
    if (send_bytes(exchange, buf_slice(&message), &err))
        exchange->response = RESPONSE_COMPLETE;
}

/* HTTP/1.0 has no chunks, so there only the end of the connection can end such a body. */
static void put_unsized_head(struct buf *out, struct http_exchange *exchange, int status,
                             const char *content_type)
{
    if (exchange->head->version_1_0)
        exchange->reusable = false;
    put_head(out, exchange, status, content_type);
    exchange->response = RESPONSE_STREAMING;
}

static void put_stream_data(struct buf *out, const struct http_exchange *exchange,
                            struct slice data, bool last)
{
    if (text_equal(exchange->method, "HEAD"))
        return;
    if (exchange->head->version_1_0) {
        buf_append(out, data.data, data.size);
        return;
    }
    http_put_chunk(out, data);
    if (last)
        http_put_last_chunk(out, NULL);
}

bool exchange_begin_stream(struct http_exchange *exchange, int status, const char *content_type,
                           struct slice first, struct error *err)
{
    if (exchange->response != RESPONSE_NONE)
        return fail(err, ERR_CONFLICT, "the request has been answered");
    autobuf struct buf message = {0};
    put_unsized_head(&message, exchange, status, content_type);
    if (!exchange->head->version_1_0)
        http_put_header(&message, "Transfer-Encoding", "chunked");
    http_put_end(&message);
    put_stream_data(&message, exchange, first, false);
    return send_bytes(exchange, buf_slice(&message), err);
}

bool exchange_begin_sized_stream(struct http_exchange *exchange, int status,
                                 const char *content_type, uint64_t size, struct error *err)
{
    if (exchange->response != RESPONSE_NONE)
        return fail(err, ERR_CONFLICT, "the request has been answered");
    autobuf struct buf head = {0};
    put_head(&head, exchange, status, content_type);
    http_put_length(&head, size);
    http_put_end(&head);
    exchange->sized = true;
    exchange->response = RESPONSE_STREAMING;
    return send_bytes(exchange, buf_slice(&head), err);
}

static bool send_stream_data(struct http_exchange *exchange, struct slice data, bool last,
                             struct error *err)
{
    if (exchange->response != RESPONSE_STREAMING)
        return fail(err, ERR_CLOSED, "the stream has ended");
    if (exchange->sized)
        return text_equal(exchange->method, "HEAD") || send_bytes(exchange, data, err);
    autobuf struct buf message = {0};
    put_stream_data(&message, exchange, data, last);
    return send_bytes(exchange, buf_slice(&message), err);
}

bool exchange_write(struct http_exchange *exchange, struct slice data, struct error *err)
{
    return send_stream_data(exchange, data, false, err);
}

void exchange_end_stream(struct http_exchange *exchange, struct slice last)
{
    struct error err = {0};
    if (send_stream_data(exchange, last, true, &err))
        exchange->response = RESPONSE_COMPLETE;
}

bool exchange_switch_protocol(struct http_exchange *exchange, const char *protocol,
                              struct stream **stream, struct slice *unread, struct error *err)
{
    struct http_connection *connection = exchange->connection;
    if (exchange->response != RESPONSE_NONE || connection->reader.in_body)
        return fail(err, ERR_CONFLICT, "the connection is not free to change its protocol");
    autobuf struct buf message = {0};
    http_put_status_line(&message, 101);
    http_put_header(&message, "Connection", "Upgrade");
    http_put_header(&message, "Upgrade", protocol);
    buf_append(&message, exchange->response_headers.data, exchange->response_headers.size);
    http_put_end(&message);
    exchange->reusable = false;
    exchange->response = RESPONSE_COMPLETE;
    *stream = &connection->stream;
    *unread = connection->reader.unread;
    return send_bytes(exchange, buf_slice(&message), err);
}

struct stream *exchange_stream(struct http_exchange *exchange)
{
    return &exchange->connection->stream;
}

bool exchange_is_secure(const struct http_exchange *exchange)
{
    return exchange->connection->tls != NULL;
}

int exchange_stop_fd(const struct http_exchange *exchange)
{
    return exchange->connection->stop_fd;
}

bool exchange_poll_piece(struct http_exchange *exchange, struct slice *out, bool *ended,
                         struct error *err)
{
    struct http_reader *reader = &exchange->connection->reader;
    *out = (struct slice){0};
    bool ok = invite_body(exchange, err) && (http_read_body(reader, out, wait_for(0), err) ||
                                             (err->kind == ERR_TIMEOUT && !err->sys));
    *ended = !reader->in_body;
    return ok || body_failed(exchange, err);
}

void exchange_begin_relay(struct http_exchange *exchange, int status, struct buf *head)
{
    put_unsized_head(head, exchange, status, NULL);
}

void exchange_end_relay(struct http_exchange *exchange, bool complete)
{
    exchange->response = complete ? RESPONSE_COMPLETE : RESPONSE_BROKEN;
    /* Without chunks, only a reset differs from an end. */
    const struct linger at_once = {.l_onoff = 1};
    if (!complete && exchange->head->version_1_0)
        setsockopt(exchange->connection->stream.fd, SOL_SOCKET, SO_LINGER, &at_once,
                   sizeof(at_once));
}
