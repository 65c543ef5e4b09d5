/*
 * HTTP/1.1, one exchange at a time. Within an exchange both directions move at once, so an origin
 * can answer 100 Continue, refuse an upload early, or stream while it still reads.
 */
#include "base/text.h"
#include "gateway/proxy/fields.h"
#include "gateway/proxy/request.h"
#include "gateway/proxy/response.h"
#include "gateway/proxy/websocket.h"
#include "http/parser.h"

enum {
    /* For a quiet origin, once the guest has stopped sending or already has its response. */
    WINDING_DOWN_MS = 60 * 1000
};

enum stage {
    STAGE_WAITING, /* no final response has been passed on, so ours can take its place */
    STAGE_BODY,
    STAGE_ANSWERED,
    STAGE_UPGRADED,
    STAGE_ABANDONED,
};

struct exchange {
    struct proxy *proxy;
    struct http_parser *requests, *responses;
    const struct http_head *request; /* NULL if it could not be read */
    bool websocket;
    bool uploaded;
    bool origin_reused, origin_spoke;
    bool keep_origin, keep_guest;
    enum stage stage;
    int status;
    struct response response;
    struct slice body;  /* parsed, in the origin's inbox, and not yet passed on */
    bool chunked;       /* towards the guest */
    enum ending ending; /* of the guest's connection, if that is not kept */
};

static void exchange_free(struct exchange *exchange)
{
    http_parser_free(exchange->requests);
    http_parser_free(exchange->responses);
    response_free(&exchange->response);
}

static bool asks_for_head(const struct exchange *exchange)
{
    return exchange->request && text_equal(exchange->request->method, "HEAD");
}

static void abandon(struct exchange *exchange, enum ending ending)
{
    exchange->stage = STAGE_ABANDONED;
    exchange->keep_guest = false;
    exchange->ending = ending;
}

static void put_head(struct exchange *exchange, int status, const struct http_headers *headers)
{
    struct buf *out = &exchange->proxy->guest.outbox;
    http_put_status_line(out, status);
    http_put_headers(out, headers);
    http_put_end(out);
}

static void refuse(struct exchange *exchange, const struct refusal *refusal)
{
    if (exchange->stage != STAGE_WAITING) {
        abandon(exchange, exchange->stage == STAGE_ANSWERED ? exchange->ending : ENDING_BROKEN);
        return;
    }
    autoheaders struct http_headers headers = {0};
    refusal_headers(refusal, &headers);
    http_headers_set(&headers, "Connection", "close");
    put_head(exchange, refusal->status, &headers);
    if (!asks_for_head(exchange))
        buf_append_text(&exchange->proxy->guest.outbox, refusal->text);
    abandon(exchange, ENDING_CLEAN);
}

static void refuse_request(struct exchange *exchange, const struct error *problem)
{
    struct refusal refusal;
    refuse_malformed(exchange->proxy, problem, &refusal);
    refuse(exchange, &refusal);
}

static bool await_request(struct exchange *exchange, int64_t patience_ms, struct error *err)
{
    struct proxy *proxy = exchange->proxy;
    struct peer *guest = &proxy->guest, *origin = &proxy->origin;
    struct wait wait = wait_within(proxy->wait, patience_ms);
    for (bool just_polled = false;;) {
        bool moved = peer_send(guest);
        if (moved)
            wait = wait_within(proxy->wait, patience_ms);
        moved |= peer_receive(guest);
        /* An origin that closes or speaks out of turn is not asked again. */
        if (guest->unread.size && !just_polled)
            peer_expect(origin);
        peer_receive(origin);
        if (origin->unread.size || origin->ending)
            proxy_hang_up(proxy);
        struct http_part part = {HTTP_PART_NONE};
        /* Bytes left from before are progress too: only once they are used is more awaited. */
        moved |= guest->unread.size && peer_has_room(guest);
        if (peer_has_room(guest) && !http_parse(exchange->requests, &guest->unread, &part, err)) {
            refuse_request(exchange, err);
            return false;
        }
        if (part.type == HTTP_PART_HEAD)
            return true;
        if (peer_exhausted(guest) || guest->deaf ||
            (!moved && !peers_wait(guest, origin, wait, err)))
            return false;
        just_polled = !moved;
    }
}

/* Without ALPN, the guest may be speaking another protocol, or waiting for its server to. */
static bool await_first_request(struct exchange *exchange)
{
    struct proxy *proxy = exchange->proxy;
    bool doubtful = proxy->guest.tls && tls_protocol(proxy->guest.tls) == TLS_UNNAMED;
    struct error err = {0};
    if (await_request(exchange, doubtful ? PROXY_HANDSHAKE_MS : PROXY_IDLE_MS, &err))
        return true;
    if (doubtful && (err.kind == ERR_TIMEOUT || err.kind == ERR_PROTOCOL))
        proxy_log_refusal(proxy, "only HTTP passes under interception; for another protocol, put "
                                 "the host in tls_interception_exemptions");
    return false;
}

static bool has_body(const struct http_head *request)
{
    return request->chunked || request->content_length;
}

/* A server that ignores a body where it expects none would take it for the next request. */
static bool body_is_unusual(const struct http_head *request)
{
    return has_body(request) && !text_equal(request->method, "POST") &&
           !text_equal(request->method, "PUT") && !text_equal(request->method, "PATCH");
}

static bool asks_for_websocket(const struct http_head *request)
{
    return request->upgrade && !request->version_1_0 && text_equal(request->method, "GET") &&
           !has_body(request) && http_header_lists(&request->headers, "Upgrade", "websocket");
}

static void put_request(struct exchange *exchange, const struct forward *forward)
{
    struct buf *out = &exchange->proxy->origin.outbox;
    const struct http_head *request = exchange->request;
    http_put_request_line(out, request->method, forward->target);
    http_put_header(out, "Host", forward->authority);
    http_put_headers(out, &forward->headers);
    if (request->chunked)
        http_put_header(out, "Transfer-Encoding", "chunked");
    if (exchange->websocket) {
        http_put_header(out, "Upgrade", "websocket");
        http_put_header(out, "Connection", "Upgrade");
    } else if (!exchange->keep_origin) {
        http_put_header(out, "Connection", "close");
    }
    http_put_end(out);
}

static bool start(struct exchange *exchange)
{
    const struct http_head *head = exchange->request = http_parser_head(exchange->requests);
    const struct request request = {
        .method = head->method, .target = head->target, .headers = &head->headers};
    autoforward struct forward forward = {0};
    struct refusal refusal;
    if (!request_admit(exchange->proxy, &request, &forward, &refusal)) {
        refuse(exchange, &refusal);
        return false;
    }
    exchange->origin_reused &= !forward.redialled;
    exchange->websocket = asks_for_websocket(head);
    exchange->keep_guest = head->keep_alive && !head->version_1_0;
    exchange->keep_origin = exchange->keep_guest && !body_is_unusual(head);
    exchange->response = (struct response){exchange->proxy, forward.masked};
    if (asks_for_head(exchange))
        http_parser_expect_no_body(exchange->responses);
    put_request(exchange, &forward);
    return true;
}

static void put_body(struct buf *out, bool chunked, struct slice piece)
{
    if (chunked)
        http_put_chunk(out, piece);
    else
        buf_append(out, piece.data, piece.size);
}

/* Each of these two takes one step, and says whether it could. */
static bool upload(struct exchange *exchange)
{
    struct peer *guest = &exchange->proxy->guest, *origin = &exchange->proxy->origin;
    if (exchange->uploaded || exchange->stage == STAGE_ABANDONED || !peer_has_room(origin))
        return false;
    struct http_part part = {HTTP_PART_NONE};
    struct error err = {0};
    bool had_input = guest->unread.size;
    if (!http_parse(exchange->requests, &guest->unread, &part, &err)) {
        refuse_request(exchange, &err);
        return true;
    }
    put_body(&origin->outbox, exchange->request->chunked, part.body);
    exchange->uploaded = part.type == HTTP_PART_END;
    if (exchange->uploaded && exchange->request->chunked) {
        autoheaders struct http_headers trailers = {0};
        fields_copy(http_parser_trailers(exchange->requests), &trailers);
        http_put_last_chunk(&origin->outbox, &trailers);
    }
    return had_input || part.type != HTTP_PART_NONE;
}

static bool pass_interim(struct exchange *exchange, const struct http_head *head, struct error *err)
{
    autoheaders struct http_headers headers = {0};
    response_fields(&exchange->response, &head->headers, &headers);
    if (head->status == 101) {
        if (!exchange->websocket || !http_header_lists(&head->headers, "Upgrade", "websocket"))
            return fail(err, ERR_PROTOCOL, "it switches to a protocol that was not asked for");
        http_headers_set(&headers, "Upgrade", "websocket");
        http_headers_set(&headers, "Connection", "Upgrade");
        exchange->stage = STAGE_UPGRADED;
    }
    if (!exchange->request->version_1_0)
        put_head(exchange, head->status, &headers);
    return true;
}

static bool pass_head(struct exchange *exchange, struct error *err)
{
    const struct http_head *head = http_parser_head(exchange->responses);
    exchange->status = head->status;
    if (head->status < 100)
        return fail(err, ERR_PROTOCOL, "its status is malformed");
    if (head->status < 200)
        return pass_interim(exchange, head, err);

    bool body = !asks_for_head(exchange) && head->status != 204 && head->status != 304;
    autoheaders struct http_headers headers = {0};
    if (!response_begin(&exchange->response, body, &head->headers, &headers, err))
        return false;
    /* A body that ends with the connection still does: the guest then judges how that ended. */
    bool unsized = body && !http_header(&headers, "Content-Length");
    exchange->chunked =
        unsized && !exchange->request->version_1_0 && (head->chunked || exchange->response.decoder);
    exchange->keep_origin &= head->keep_alive;
    exchange->keep_guest &= head->keep_alive && exchange->uploaded;
    if (exchange->chunked)
        http_headers_set(&headers, "Transfer-Encoding", "chunked");
    if (!exchange->keep_guest)
        http_headers_set(&headers, "Connection", "close");
    put_head(exchange, head->status, &headers);
    exchange->stage = STAGE_BODY;
    return true;
}

static bool pass_body(struct exchange *exchange, struct error *err)
{
    struct buf *out = &exchange->proxy->guest.outbox;
    autobuf struct buf chunk = {0};
    if (!response_body(&exchange->response, &exchange->body, exchange->chunked ? &chunk : out, err))
        return false;
    http_put_chunk(out, buf_slice(&chunk));
    return true;
}

static bool pass_end(struct exchange *exchange, struct error *err)
{
    struct buf *out = &exchange->proxy->guest.outbox;
    autobuf struct buf piece = {0};
    autoheaders struct http_headers trailers = {0};
    if (!response_end(&exchange->response, &piece, err))
        return false;
    put_body(out, exchange->chunked, buf_slice(&piece));
    response_fields(&exchange->response, http_parser_trailers(exchange->responses), &trailers);
    if (exchange->chunked)
        http_put_last_chunk(out, &trailers);
    exchange->stage = STAGE_ANSWERED;
    return true;
}

static bool next_part(struct exchange *exchange, struct http_part *out, struct error *err)
{
    struct peer *origin = &exchange->proxy->origin;
    exchange->origin_spoke |= origin->unread.size > 0;
    if (!http_parse(exchange->responses, &origin->unread, out, err))
        return false;
    if (out->type != HTTP_PART_NONE || !origin->ending)
        return true;
    if (origin->ending == ENDING_BROKEN)
        return fail(err, ERR_CLOSED, "the connection was reset");
    exchange->ending = origin->ending;
    return http_parse_end(exchange->responses, out, err);
}

static bool pass_part(struct exchange *exchange, struct http_part part, struct error *err)
{
    exchange->body = part.body;
    if (part.type == HTTP_PART_HEAD)
        return pass_head(exchange, err);
    return part.type != HTTP_PART_END || exchange->stage != STAGE_BODY || pass_end(exchange, err);
}

static bool download(struct exchange *exchange)
{
    struct proxy *proxy = exchange->proxy;
    if (exchange->stage > STAGE_BODY || !peer_has_room(&proxy->guest))
        return false;
    struct error err = {0};
    struct http_part part = {HTTP_PART_NONE};
    bool had_input = proxy->origin.unread.size;
    if (exchange->body.size || exchange->response.backlog) {
        if (pass_body(exchange, &err))
            return true;
    } else if (next_part(exchange, &part, &err) && pass_part(exchange, part, &err)) {
        return had_input || part.type != HTTP_PART_NONE;
    }
    struct refusal refusal;
    refuse_response(&err, &refusal);
    /* A kept connection may close just as it is used. Clients know that, and try again. */
    if (exchange->origin_reused && !exchange->origin_spoke)
        abandon(exchange, ENDING_CLEAN);
    else
        refuse(exchange, &refusal);
    return true;
}

static bool is_over(const struct exchange *exchange)
{
    const struct peer *origin = &exchange->proxy->origin;
    if (exchange->stage != STAGE_ANSWERED)
        return exchange->stage > STAGE_ANSWERED;
    /* An origin that accepts an upload early still gets the rest of it. */
    return (exchange->uploaded && !origin->outbox.size) || exchange->status >= 300 ||
           origin->deaf || origin->ending || origin->unread.size;
}

static bool step(struct exchange *exchange)
{
    struct peer *guest = &exchange->proxy->guest, *origin = &exchange->proxy->origin;
    bool moved = peer_receive(guest);
    while (upload(exchange))
        moved = true;
    moved |= peer_send(origin);
    if (!exchange->body.size)
        moved |= peer_receive(origin);
    while (download(exchange))
        moved = true;
    moved |= peer_send(guest);
    if (guest->deaf || guest->ending == ENDING_BROKEN)
        abandon(exchange, ENDING_BROKEN);
    /* A guest that has stopped sending may be gone or may be listening: the origin decides. */
    if (peer_exhausted(guest) && !moved)
        moved = peer_finish(origin);
    return moved;
}

static void relay(struct exchange *exchange)
{
    struct proxy *proxy = exchange->proxy;
    struct peer *origin = &proxy->origin;
    while (!is_over(exchange)) {
        if (step(exchange) || is_over(exchange))
            continue;
        struct error err = {0};
        bool winding_down =
            exchange->stage == STAGE_ANSWERED || (origin->finished && !proxy->guest.outbox.size);
        struct wait wait = winding_down ? wait_within(proxy->wait, WINDING_DOWN_MS) : proxy->wait;
        if (!peers_wait(&proxy->guest, origin, wait, &err))
            abandon(exchange, exchange->stage == STAGE_ANSWERED ? exchange->ending : ENDING_BROKEN);
    }
    if (exchange->stage != STAGE_UPGRADED &&
        (!exchange->keep_origin || origin->outbox.size || origin->deaf || origin->finished))
        proxy_hang_up(proxy);
}

enum ending http1_serve(struct proxy *proxy)
{
    for (bool first = true;; first = false) {
        __attribute__((cleanup(exchange_free))) struct exchange exchange = {
            .proxy = proxy,
            .requests = http_parser_new(HTTP_REQUESTS),
            .responses = http_parser_new(HTTP_RESPONSES),
            .origin_reused = !first,
            .ending = ENDING_CLEAN,
        };
        struct error err = {0};
        bool asked =
            first ? await_first_request(&exchange) : await_request(&exchange, PROXY_IDLE_MS, &err);
        if (!asked || !start(&exchange))
            return ENDING_CLEAN;
        relay(&exchange);
        if (exchange.stage == STAGE_UPGRADED)
            return websocket_serve(proxy, exchange.response.masked);
        if (!exchange.keep_guest)
            return exchange.ending;
    }
}
