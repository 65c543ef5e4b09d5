/*
 * Both directions move at once, and neither is read unless the other end has room. The port's bytes
 * go through the strict parser of src/http, and the client gets what is written from its results.
 */
#include "api/data/port_relay.h"

#include "base/clock.h"
#include "base/text.h"
#include "gateway/proxy/fields.h"
#include "gateway/proxy/peer.h"
#include "wire/tunnel.h"

enum {
    HANDSHAKE_MS = 15 * 1000,
    /* Without a byte either way. Event streams and long computations are quiet for a reason. */
    QUIET_MS = 24 * HOUR_MS,
    /* For what a client sent last, frames or the rest of an upload, to reach the port. */
    LAST_WORDS_MS = 5 * 1000,
    INTERIM_RESPONSES_MAX = 16,
};

/* A cache must not give the response to a request that differs in these. The port cannot say so. */
static const char *const deciding_headers[] = {"E2b-Sandbox-Id", "E2b-Sandbox-Port",
                                               TRAFFIC_TOKEN_HEADER, E2B_TRAFFIC_TOKEN_HEADER};

enum stage {
    STAGE_WAITING, /* the client has had nothing, so our answer can take the port's place */
    STAGE_BODY,
    STAGE_UPGRADED,
    STAGE_ANSWERED, /* in these two, the client's outbox holds the last that it will get */
    STAGE_BROKEN,
};

struct run {
    const struct port_relay *relay;
    struct http_exchange *exchange;
    struct peer port;
    struct peer client; /* from STAGE_BODY on; a request's body is read through the exchange */
    struct http_parser *responses;
    enum stage stage;
    bool uploaded, upload_awaited;
    bool chunked; /* towards the client */
    int status;
    size_t interim_count;
    struct wait wait;
};

static void run_free(struct run *run)
{
    peer_free(&run->port);
    peer_free(&run->client);
    http_parser_free(run->responses);
}

static bool blame_port(struct error *err)
{
    err->kind = ERR_PROTOCOL;
    return fail_wrap(err, "the port gave no valid HTTP response");
}

static void put_body(struct buf *out, bool chunked, struct slice piece)
{
    if (chunked)
        http_put_chunk(out, piece);
    else
        buf_append(out, piece.data, piece.size);
}

static bool upload(struct run *run, bool *moved, struct error *err)
{
    bool chunked = run->exchange->head->chunked;
    run->upload_awaited = false;
    while (!run->uploaded && !run->upload_awaited && peer_has_room(&run->port)) {
        struct slice piece = {0};
        if (!exchange_poll_piece(run->exchange, &piece, &run->uploaded, err)) {
            err->kind = ERR_INVALID;
            return false;
        }
        put_body(&run->port.outbox, chunked, piece);
        if (run->uploaded && chunked)
            http_put_last_chunk(&run->port.outbox, NULL);
        run->upload_awaited = !run->uploaded && !piece.size;
        *moved |= !run->upload_awaited;
    }
    return true;
}

/*
 * Any origin may read a session's response, because no browser sends its token unasked. A cache
 * would give it to a page without the token, unless it is told where that was.
 */
static void add_session_headers(struct http_exchange *exchange, const struct http_headers *given)
{
    exchange_add_header(exchange, "Vary", "Authorization, Sec-WebSocket-Protocol");
    if (http_header(given, "Access-Control-Allow-Origin"))
        return;
    exchange_add_header(exchange, "Access-Control-Allow-Origin", "*");
    exchange_add_header(exchange, "Access-Control-Expose-Headers", "*");
}

/* The date is ours, and the port's other addresses lead nowhere from outside. */
static void add_port_headers(struct run *run, const struct http_head *head)
{
    autoheaders struct http_headers headers = {0};
    fields_copy(&head->headers, &headers);
    http_headers_remove(&headers, "Date");
    http_headers_remove(&headers, "Alt-Svc");
    for (size_t i = 0; i < headers.count; i++)
        exchange_add_header(run->exchange, headers.item[i].name, headers.item[i].value);
    for (size_t i = 0; i < COUNT_OF(deciding_headers); i++)
        if (exchange_header(run->exchange, deciding_headers[i]))
            exchange_add_header(run->exchange, "Vary", deciding_headers[i]);
    if (run->relay->request.by_session)
        add_session_headers(run->exchange, &headers);
}

static void take_client(struct run *run, const struct stream *stream, struct slice unread)
{
    run->client = peer_on(stream->fd, NULL, unread);
    run->client.socket = *stream;
}

static bool pass_upgrade(struct run *run, const struct http_head *head, struct error *err)
{
    if (!asks_for_websocket(run->exchange->head) ||
        !http_header_lists(&head->headers, "Upgrade", "websocket"))
        return fail(err, ERR_PROTOCOL, "it switches to a protocol that was not asked for");
    add_port_headers(run, head);
    /* A browser gives up unless the answer names one of the protocols that it offered. */
    struct slice token = sole_token_protocol(run->exchange->head);
    if (run->relay->request.by_session && token.size &&
        !http_header(&head->headers, "Sec-WebSocket-Protocol")) {
        autofree char *name = must_strndup((const char *)token.data, token.size);
        exchange_add_header(run->exchange, "Sec-WebSocket-Protocol", name);
    }
    struct stream *stream = NULL;
    struct slice unread = {0};
    run->stage = STAGE_UPGRADED;
    if (!exchange_switch_protocol(run->exchange, "websocket", &stream, &unread, err))
        return false;
    take_client(run, stream, unread);
    return true;
}

static void pass_final_head(struct run *run, const struct http_head *head)
{
    const struct http_head *request = run->exchange->head;
    bool has_body =
        !text_equal(request->method, "HEAD") && head->status != 204 && head->status != 304;
    bool sized = head->status != 204 && http_header(&head->headers, "Content-Length");
    /* Also where the port's body ends with its connection: only so can a break be told apart. */
    run->chunked = has_body && !sized && !request->version_1_0;
    run->status = head->status;
    run->stage = STAGE_BODY;

    struct buf *out = &run->client.outbox;
    add_port_headers(run, head);
    take_client(run, exchange_stream(run->exchange), (struct slice){0});
    exchange_begin_relay(run->exchange, head->status, out);
    if (sized)
        http_put_length(out, head->content_length);
    if (run->chunked)
        http_put_header(out, "Transfer-Encoding", "chunked");
    http_put_end(out);
}

static bool pass_head(struct run *run, struct error *err)
{
    const struct http_head *head = http_parser_head(run->responses);
    if (head->status < 100)
        return fail(err, ERR_PROTOCOL, "its status is malformed");
    if (head->status == 101)
        return pass_upgrade(run, head, err);
    if (head->status < 200)
        return ++run->interim_count <= INTERIM_RESPONSES_MAX ||
               fail(err, ERR_PROTOCOL, "it sent over %d interim responses", INTERIM_RESPONSES_MAX);
    pass_final_head(run, head);
    return true;
}

static void pass_end(struct run *run)
{
    autoheaders struct http_headers trailers = {0};
    fields_copy(http_parser_trailers(run->responses), &trailers);
    if (run->chunked)
        http_put_last_chunk(&run->client.outbox, &trailers);
    run->stage = STAGE_ANSWERED;
}

static bool next_part(struct run *run, struct http_part *out, struct error *err)
{
    struct peer *port = &run->port;
    if (!http_parse(run->responses, &port->unread, out, err))
        return false;
    if (out->type != HTTP_PART_NONE || !port->ending)
        return true;
    if (port->ending == ENDING_BROKEN || !tunnel_ended_cleanly(port->socket.fd))
        return fail(err, ERR_CLOSED, "the connection broke");
    return http_parse_end(run->responses, out, err);
}

static bool download(struct run *run, bool *moved, struct error *err)
{
    while (run->stage <= STAGE_BODY && peer_has_room(&run->client)) {
        struct http_part part = {HTTP_PART_NONE};
        *moved |= run->port.unread.size > 0;
        if (!next_part(run, &part, err) || (part.type == HTTP_PART_HEAD && !pass_head(run, err)))
            return blame_port(err);
        if (part.type == HTTP_PART_NONE)
            break;
        *moved = true;
        if (part.type == HTTP_PART_BODY)
            put_body(&run->client.outbox, run->chunked, part.body);
        if (part.type == HTTP_PART_END && run->stage == STAGE_BODY)
            pass_end(run);
    }
    return true;
}

static bool carry(struct peer *from, struct peer *to)
{
    if (!from->unread.size || !peer_has_room(to))
        return false;
    put_body(&to->outbox, false, from->unread);
    from->unread.size = 0;
    return true;
}

/* Frames pass unread. Their own closing handshake tells an end from a break. */
static bool carry_frames(struct run *run)
{
    bool moved = peer_receive(&run->client);
    moved |= carry(&run->client, &run->port);
    moved |= carry(&run->port, &run->client);
    if (peer_exhausted(&run->client))
        moved |= peer_finish(&run->port);
    if (peer_exhausted(&run->port))
        run->stage = STAGE_ANSWERED;
    return moved;
}

static bool step(struct run *run, bool *moved, struct error *err)
{
    *moved = peer_receive(&run->port);
    if (!upload(run, moved, err))
        return false;
    if (!download(run, moved, err)) {
        if (!run->client.connected)
            return false;
        run->stage = STAGE_BROKEN;
    }
    if (run->stage == STAGE_UPGRADED)
        *moved |= carry_frames(run);
    *moved |= peer_send(&run->port);
    *moved |= peer_send(&run->client);
    return !run->client.deaf || fail(err, ERR_CLOSED, "the client has gone");
}

static bool is_over(const struct run *run)
{
    const struct peer *port = &run->port;
    if (run->stage < STAGE_ANSWERED || run->client.outbox.size)
        return false;
    /* A port that accepts an upload early still gets the rest of it. */
    return run->stage == STAGE_BROKEN || (run->uploaded && !port->outbox.size) ||
           run->status >= 300 || port->deaf || port->ending || port->unread.size;
}

static struct pollfd interest(int fd, bool awaited, const struct buf *outbox)
{
    short events = (short)((awaited ? POLLIN : 0) | (outbox->size ? POLLOUT : 0));
    return (struct pollfd){events ? fd : -1, events};
}

static bool is_allowed(const struct port_relay *relay, struct refusal *why)
{
    event_clear(relay->visit->changed_fd);
    return !relay->still_allowed || relay->still_allowed(relay->context, why);
}

static bool give_up_waiting(const struct run *run, struct error *err)
{
    if (err->kind != ERR_TIMEOUT)
        return false;
    if (run->upload_awaited)
        return fail(err, ERR_INVALID, "the request's body did not arrive in time");
    return fail(err, ERR_TIMEOUT, "the port gave no response in time");
}

static int64_t patience_ms(const struct run *run)
{
    if (run->client.outbox.size)
        return HTTP_STREAM_STALL_MS;
    return run->upload_awaited && run->stage != STAGE_BODY ? HTTP_BODY_STALL_MS : QUIET_MS;
}

static struct wait last_words(const struct run *run)
{
    return wait_within(wait_until_canceled(exchange_stop_fd(run->exchange)), LAST_WORDS_MS);
}

/* After a step that `moved`, this only looks: a busy relay has to notice a stop or a change too. */
static bool await_progress(struct run *run, bool moved, struct refusal *why)
{
    struct error *err = &why->error;
    bool client_awaited = run->stage == STAGE_UPGRADED ? run->client.awaited : run->upload_awaited;
    struct pollfd fds[] = {
        {run->relay->visit->changed_fd, POLLIN},
        interest(run->port.socket.fd, run->port.awaited, &run->port.outbox),
        interest(exchange_stream(run->exchange)->fd, client_awaited, &run->client.outbox),
    };
    if (wait_any(fds, COUNT_OF(fds), wait_within(run->wait, moved ? 0 : patience_ms(run)), err))
        return !fds[0].revents || is_allowed(run->relay, why);
    if (err->kind == ERR_CANCELED &&
        (run->stage == STAGE_UPGRADED || run->stage == STAGE_ANSWERED) &&
        !exchange_server_stopping(run->exchange)) {
        run->wait = last_words(run);
        return true;
    }
    return (moved && err->kind == ERR_TIMEOUT) || give_up_waiting(run, err);
}

static bool pump(struct run *run, struct refusal *why)
{
    for (bool moved = false; step(run, &moved, &why->error);) {
        if (is_over(run))
            return true;
        if (clock_steady_ms() > run->wait.deadline_ms || !await_progress(run, moved, why))
            return false;
    }
    return false;
}

/* The tunnel leads to this sandbox and no other, so its certificate has nothing to prove. */
static bool start_tls(struct run *run, struct error *err)
{
    autotlscontext struct tls_context *context = tls_unverifying_context();
    if (tls_connect(run->port.socket.fd, context, "localhost", TLS_HTTP1, &run->port.tls,
                    wait_within(run->wait, HANDSHAKE_MS), err))
        return true;
    err->kind = ERR_PROTOCOL;
    return fail_wrap(err, "the port is listed as speaking HTTPS, but its handshake failed");
}

static bool upload_may_be_under_way(const struct run *run)
{
    const struct http_head *request = run->exchange->head;
    return (request->chunked || request->content_length) && run->uploaded && run->status < 300 &&
           !run->port.ending;
}

bool port_relay_run(const struct port_relay *relay, struct refusal *why)
{
    struct http_exchange *exchange = relay->exchange;
    __attribute__((cleanup(run_free))) struct run run = {
        .relay = relay,
        .exchange = exchange,
        .port = peer_on(relay->visit->link.fd, NULL, (struct slice){0}),
        .responses = http_parser_new(HTTP_RESPONSES),
        .wait = exchange_wait(exchange),
    };
    if (text_equal(exchange->method, "HEAD"))
        http_parser_expect_no_body(run.responses);
    port_request_put(&run.port.outbox, &relay->request);

    bool ended = is_allowed(relay, why) && (!relay->speaks_tls || start_tls(&run, &why->error)) &&
                 pump(&run, why);
    bool answered = run.stage == STAGE_ANSWERED && !run.client.outbox.size && !run.client.deaf;
    if (ended && answered && upload_may_be_under_way(&run))
        tunnel_finish(run.port.socket.fd, last_words(&run));
    if (run.stage != STAGE_WAITING)
        exchange_end_relay(exchange, answered);
    return run.stage != STAGE_WAITING;
}
