/* HTTP/2: each of the guest's streams that is admitted is joined to one of the origin's. */
#include "base/text.h"
#include "gateway/proxy/fields.h"
#include "gateway/proxy/h2.h"
#include "gateway/proxy/request.h"
#include "gateway/proxy/response.h"

enum {
    /* A call that the guest has reset counts until the origin has been told. */
    MAX_CALLS = 2 * H2_MAX_STREAMS,
    STREAM_BACKLOG = 32 * KIB,
};

enum stage {
    STAGE_ARRIVING,
    STAGE_WAITING, /* no final response has been passed on, so ours can take its place */
    STAGE_BODY,
    STAGE_ANSWERED,
    STAGE_BROKEN, /* the guest gets what has been passed on, and then a reset */
};

struct call {
    struct call *next;
    struct h2_stream guest, origin;
    enum stage stage;
    bool asks_for_head;
    uint32_t error_code; /* if broken */
    struct response response;
};

struct relay {
    struct proxy *proxy;
    struct h2 guest, origin;
    struct call *calls; /* oldest first */
    size_t call_count;
    bool closing; /* the guest was told to open no more streams */
};

static struct h2_stream *accept_call(void *context)
{
    struct relay *relay = context;
    if (relay->call_count == MAX_CALLS)
        return NULL;
    struct call **link = &relay->calls;
    while (*link)
        link = &(*link)->next;
    *link = must_alloc(sizeof(**link));
    relay->call_count++;
    return &(*link)->guest;
}

static void remove_call(struct relay *relay, struct call **link)
{
    struct call *call = *link;
    *link = call->next;
    relay->call_count--;
    h2_stream_free(&call->guest);
    h2_stream_free(&call->origin);
    response_free(&call->response);
    free(call);
}

static void break_off(struct call *call, uint32_t error_code)
{
    if (call->stage != STAGE_BODY)
        h2_reset(&call->guest, error_code);
    h2_reset(&call->origin, NGHTTP2_CANCEL);
    call->stage = STAGE_BROKEN;
    call->error_code = error_code;
}

static void refuse(struct call *call, const struct refusal *refusal)
{
    autoheaders struct http_headers headers = {0};
    refusal_headers(refusal, &headers);
    h2_respond(&call->guest, refusal->status, &headers, !call->asks_for_head);
    buf_append_text(&call->guest.outbox, refusal->text);
    call->guest.complete = true;
    call->stage = STAGE_ANSWERED;
    h2_reset(&call->origin, NGHTTP2_CANCEL);
}

static void fail_call(struct call *call, const struct error *problem)
{
    struct refusal refusal;
    refuse_response(problem, &refusal);
    if (call->stage == STAGE_WAITING)
        refuse(call, &refusal);
    else
        break_off(call, NGHTTP2_INTERNAL_ERROR);
}

static bool admit(struct relay *relay, const struct call *call, struct forward *forward,
                  struct refusal *refusal)
{
    const struct http_headers *head = &call->guest.head;
    const char *path = http_header(head, ":path");
    if (call->guest.oversized) {
        refuse_malformed(relay->proxy, &(struct error){ERR_LIMIT, 0, "the headers are too long"},
                         refusal);
        return false;
    }
    const struct request request = {.method = http_header(head, ":method"),
                                    .target = path ? path : "",
                                    .authority = http_header(head, ":authority"),
                                    .headers = head,
                                    .origin_busy = relay->origin.streams != NULL};
    bool admitted = request_admit(relay->proxy, &request, forward, refusal);
    if (forward->redialled)
        h2_stop(&relay->origin);
    if (forward->redialled && admitted)
        h2_start(&relay->origin, &relay->proxy->origin, NULL, NULL);
    return admitted;
}

static void start(struct relay *relay, struct call *call)
{
    char *method = (char *)http_header(&call->guest.head, ":method");
    autoforward struct forward forward = {0};
    struct refusal refusal;
    call->asks_for_head = method && text_equal(method, "HEAD");
    if (!admit(relay, call, &forward, &refusal)) {
        refuse(call, &refusal);
        return;
    }
    struct http_header pseudo[] = {{":method", method},
                                   {":scheme", proxy_is_tls(relay->proxy) ? "https" : "http"},
                                   {":authority", forward.authority},
                                   {":path", forward.target}};
    h2_request(&relay->origin, &call->origin, &(struct http_headers){pseudo, COUNT_OF(pseudo)},
               &forward.headers, forward.secret_count, !call->guest.bodiless);
    call->response = (struct response){relay->proxy, forward.masked};
    call->stage = STAGE_WAITING;
}

/* Each of these two takes one step, and says whether it could. */
static bool upload(struct call *call)
{
    struct h2_stream *from = &call->guest, *to = &call->origin;
    struct slice unread = h2_unread(from);
    if (!to->connection || to->reset) {
        h2_consume(from, unread.size);
        return unread.size > 0;
    }
    if (unread.size && to->outbox.size < STREAM_BACKLOG) {
        size_t size = MIN_OF(unread.size, STREAM_BACKLOG);
        buf_append(&to->outbox, unread.data, size);
        h2_consume(from, size);
        return true;
    }
    if (unread.size || !from->ended || to->complete)
        return false;
    fields_copy(&from->trailers, &to->last_fields);
    to->complete = true;
    return true;
}

/* nghttp2 has checked that there are three digits. */
static int status_of(const struct http_headers *head)
{
    return (int)strtol(http_header(head, ":status"), NULL, 10);
}

static void pass_interims(struct call *call)
{
    for (size_t i = 0; i < call->origin.interim_count; i++) {
        autoheaders struct http_headers from = call->origin.interim[i], to = {0};
        response_fields(&call->response, &from, &to);
        h2_respond(&call->guest, status_of(&from), &to, false);
    }
    call->origin.interim_count = 0;
}

static bool pass_head(struct call *call, struct error *err)
{
    int status = status_of(&call->origin.head);
    bool bodiless = call->origin.bodiless;
    bool content = !bodiless && !call->asks_for_head && status != 204 && status != 304;
    autoheaders struct http_headers headers = {0};
    if (status < 200)
        return fail(err, ERR_PROTOCOL, "its status is malformed");
    if (!response_begin(&call->response, content, &call->origin.head, &headers, err))
        return false;
    h2_respond(&call->guest, status, &headers, !bodiless);
    call->stage = bodiless ? STAGE_ANSWERED : STAGE_BODY;
    return true;
}

static bool pass_body(struct call *call, struct error *err)
{
    struct slice unread = h2_unread(&call->origin), rest = unread;
    if (!response_body(&call->response, &rest, &call->guest.outbox, err))
        return false;
    h2_consume(&call->origin, unread.size - rest.size);
    return true;
}

static bool pass_end(struct call *call, struct error *err)
{
    if (!response_end(&call->response, &call->guest.outbox, err))
        return false;
    response_fields(&call->response, &call->origin.trailers, &call->guest.last_fields);
    call->guest.complete = true;
    call->stage = STAGE_ANSWERED;
    return true;
}

/* The origin's stream closed before its response had ended. */
static bool pass_reset(struct call *call, struct error *err)
{
    if (call->origin.lost)
        return fail(err, ERR_CLOSED, "the connection was closed");
    break_off(call, call->origin.error_code ? call->origin.error_code : NGHTTP2_INTERNAL_ERROR);
    return true;
}

static bool download(struct call *call)
{
    const struct h2_stream *from = &call->origin;
    struct error err = {0};
    bool ok = true;
    if ((call->stage != STAGE_WAITING && call->stage != STAGE_BODY) ||
        call->guest.outbox.size >= STREAM_BACKLOG)
        return false;
    if (from->interim_count)
        pass_interims(call);
    else if (call->stage == STAGE_WAITING && from->has_head)
        ok = pass_head(call, &err);
    else if (h2_unread(from).size || call->response.backlog)
        ok = pass_body(call, &err);
    else if (from->ended)
        ok = pass_end(call, &err);
    else if (from->closed)
        ok = pass_reset(call, &err);
    else
        return false;
    if (!ok)
        fail_call(call, &err);
    return true;
}

/* A reset overtakes whatever is queued, so one for the guest waits until that has been sent. */
static void carry_resets(struct call *call)
{
    struct h2_stream *guest = &call->guest, *origin = &call->origin;
    if (guest->closed && (guest->error_code || !guest->ended || !guest->sent_end))
        h2_reset(origin, guest->error_code ? guest->error_code : NGHTTP2_CANCEL);
    if (call->stage == STAGE_BROKEN && guest->sent_head && !guest->outbox.size)
        h2_reset(guest, call->error_code);
    /* The origin has answered, and wants no more of the request. */
    if (origin->closed && !origin->reset && guest->sent_end)
        h2_reset(guest, NGHTTP2_NO_ERROR);
}

static bool advance(struct relay *relay, struct call *call)
{
    bool moved = false;
    if (call->stage == STAGE_ARRIVING && call->guest.has_head && !call->guest.closed) {
        start(relay, call);
        moved = true;
    }
    carry_resets(call);
    while (upload(call) || (!call->guest.closed && download(call)))
        moved = true;
    return moved;
}

static void watch_origin(struct relay *relay)
{
    struct h2 *origin = &relay->origin;
    if (!origin->session)
        return;
    if (h2_is_over(origin) || (origin->going_away && !origin->streams)) {
        h2_stop(origin);
        proxy_hang_up(relay->proxy);
    } else if (origin->going_away && !relay->closing) {
        /* We have one origin at a time, so new requests need a new connection to us. */
        h2_go_away(&relay->guest);
        relay->closing = true;
    }
}

static bool step(struct relay *relay)
{
    bool moved = h2_receive(&relay->guest);
    moved |= h2_receive(&relay->origin);
    watch_origin(relay);
    for (struct call **link = &relay->calls; *link;) {
        moved |= advance(relay, *link);
        if ((*link)->guest.closed && !(*link)->origin.connection)
            remove_call(relay, link);
        else
            link = &(*link)->next;
    }
    moved |= h2_send(&relay->origin);
    moved |= h2_send(&relay->guest);
    return moved || (relay->origin.session && h2_is_over(&relay->origin));
}

enum ending http2_serve(struct proxy *proxy)
{
    struct relay relay = {.proxy = proxy};
    h2_start(&relay.guest, &proxy->guest, accept_call, &relay);
    if (proxy->origin.connected)
        h2_start(&relay.origin, &proxy->origin, NULL, NULL);
    struct error err = {0};
    for (bool going = true; going;) {
        bool moved = step(&relay);
        struct wait wait = relay.call_count ? proxy->wait : wait_within(proxy->wait, PROXY_IDLE_MS);
        going = !h2_is_over(&relay.guest) && !proxy->guest.deaf &&
                (moved || peers_wait(&proxy->guest, &proxy->origin, wait, &err));
    }
    if (err.kind == ERR_TIMEOUT) {
        h2_go_away(&relay.guest);
        h2_send(&relay.guest);
    }
    bool unfinished = relay.guest.streams && proxy->guest.ending != ENDING_CLEAN;
    h2_stop(&relay.guest);
    h2_stop(&relay.origin);
    while (relay.calls)
        remove_call(&relay, &relay.calls);
    return unfinished ? ENDING_UNSIGNED : ENDING_CLEAN;
}
