#include "api/envd/rpc.h"

#include "api/respond.h"
#include "base/base64.h"
#include "base/clock.h"
#include "base/text.h"
#include "control/refusal.h"
#include "control/watch.h"

#include <strings.h>

#define UNARY_TYPE "application/json"
#define STREAM_TYPE "application/connect+json"
#define TIMEOUT_MAX_MS UINT64_C(9999999999) /* the protocol allows ten digits */

enum {
    BATCH_SIZE = 128 * KIB,
    BATCH_EVENTS = 256,
    LIST_HELD_MAX_SIZE = 4 * MIB, /* once a part has left, a failure can only cut the reply off */
    KEEPALIVE_DEFAULT_S = 50,
    KEEPALIVE_MAX_S = 24 * 60 * 60,
    CLIENT_SILENCE_MAX_MS = 60 * 60 * 1000,
    /* A link breaks a moment before the controller has recorded why. */
    EXPLANATION_WAIT_MS = 1000,
};

static bool deadline_passed(const struct rpc *rpc)
{
    return clock_steady_ms() >= rpc->call->wait.deadline_ms;
}

bool rpc_visit(struct rpc *rpc, struct visit *out)
{
    return rpc->streams ? envd_visit_stream(rpc->call, out) : envd_visit(rpc->call, out);
}

static bool flush(struct rpc *rpc, struct error *err)
{
    struct http_exchange *exchange = rpc->call->exchange;
    struct slice bytes = buf_slice(&rpc->outbox);
    bool sent = rpc->head_sent
                    ? exchange_write(exchange, bytes, err)
                    : exchange_begin_stream(exchange, 200, rpc->streams ? STREAM_TYPE : UNARY_TYPE,
                                            bytes, err);
    buf_clear(&rpc->outbox);
    rpc->head_sent = true;
    rpc->sent_at_ms = clock_steady_ms();
    return sent;
}

static void send_last(struct rpc *rpc)
{
    struct slice bytes = rpc->outbox.size ? buf_slice(&rpc->outbox) : text_slice("{}");
    if (rpc->head_sent)
        exchange_end_stream(rpc->call->exchange, bytes);
    else
        exchange_respond(rpc->call->exchange, 200, rpc->streams ? STREAM_TYPE : UNARY_TYPE, bytes);
}

static void put_envelope(struct rpc *rpc, uint8_t flags, json_t *message)
{
    json_auto_t *taken = message;
    size_t start = envelope_begin(&rpc->outbox, flags);
    json_append(&rpc->outbox, taken);
    envelope_end(&rpc->outbox, start);
}

void rpc_put(struct rpc *rpc, json_t *message)
{
    json_auto_t *taken = message;
    if (rpc->streams)
        put_envelope(rpc, ENVELOPE_DATA, json_incref(taken));
    else
        json_append(&rpc->outbox, taken);
}

void rpc_begin_list(struct rpc *rpc, const char *name)
{
    buf_printf(&rpc->outbox, "{\"%s\":[", name);
}

void rpc_put_item(struct rpc *rpc, json_t *item)
{
    if (rpc->item_count++)
        buf_append_text(&rpc->outbox, ",");
    rpc_put(rpc, item);
    /* A client that has left ends the listing through the call's wait. */
    struct error left;
    if (rpc->outbox.size >= LIST_HELD_MAX_SIZE)
        IGNORE(flush(rpc, &left));
}

void rpc_end_list(struct rpc *rpc)
{
    buf_append_text(&rpc->outbox, "]}");
}

static void send_failure(struct rpc *rpc)
{
    struct envd_call *call = rpc->call;
    struct error *err = rpc_error(rpc);
    if (envd_sandbox_gone(call)) {
        /* Clients tell of a killed sandbox only if its stream is cut off, with no tidy end. */
        if (!rpc->head_sent)
            envd_respond_with_failure(call);
        else if (rpc->streams && rpc->outbox.size)
            IGNORE(flush(rpc, err));
        return;
    }
    if (err->kind == ERR_TIMEOUT && deadline_passed(rpc))
        error_set(err, ERR_TIMEOUT, "the call's deadline has passed");
    else if (err->kind == ERR_CANCELED && exchange_server_stopping(call->exchange))
        error_set(err, ERR_CANCELED, "the server is stopping; the sandbox's commands run on");

    const struct envd_failure failure = envd_failure_of(call);
    json_t *error = json_pack("{ss ss}", "code", failure.code, "message", err->text);
    if (rpc->streams) {
        put_envelope(rpc, ENVELOPE_END, json_pack("{so}", "error", error));
        send_last(rpc);
    } else {
        respond_json(call->exchange, failure.status, error);
    }
}

bool rpc_finish(struct rpc *rpc, bool succeeded)
{
    if (rpc->answered)
        return succeeded;
    rpc->answered = true;
    if (!succeeded) {
        send_failure(rpc);
        return false;
    }
    if (rpc->streams)
        put_envelope(rpc, ENVELOPE_END, json_object());
    send_last(rpc);
    return true;
}

/* False. Gives the sandbox's state as the cause, if that changes soon. */
static bool explain_break(struct rpc *rpc, struct watch *watch)
{
    struct error *err = rpc_error(rpc);
    struct wait patience = wait_within(rpc->call->wait, EXPLANATION_WAIT_MS);
    struct error waited;
    do {
        if (!envd_check_running(rpc->call))
            return false;
    } while (err->kind == ERR_CLOSED && watch_wait(watch, patience, &waited));
    if (err->kind == ERR_SYSTEM)
        err->kind = ERR_CLOSED;
    return err->kind == ERR_CLOSED && fail_wrap(err, "listen to the sandbox's agent");
}

/* `*more` if it stopped before the source had run dry. */
static bool gather(struct rpc *rpc, struct rpc_source *source, bool *more)
{
    const struct error *err = rpc_error(rpc);
    *more = false;
    for (size_t count = 0; !source->ended; count++) {
        *more = count == BATCH_EVENTS || rpc->outbox.size >= BATCH_SIZE;
        if (*more)
            break;
        /* With `sys` set, it is the link that timed out and not our poll. */
        if (!source->advance(rpc, source))
            return (err->kind == ERR_TIMEOUT && !err->sys) || explain_break(rpc, source->watch);
    }
    return true;
}

static bool await_news(struct rpc *rpc, const struct rpc_source *source, bool more)
{
    struct error *err = rpc_error(rpc);
    int64_t until_ms = rpc->sent_at_ms + rpc->keepalive_ms;
    if (source->due_at_ms)
        until_ms = MIN_OF(until_ms, source->due_at_ms);
    struct pollfd fds[] = {{source->fd, POLLIN}, {source->watch->event, POLLIN}};
    struct wait wait = wait_within(rpc->call->wait, more ? 0 : until_ms - clock_steady_ms());
    if (!wait_any(fds, COUNT_OF(fds), wait, err) && err->kind != ERR_TIMEOUT)
        return false;
    if (deadline_passed(rpc))
        return fail(err, ERR_TIMEOUT, "timed out");
    /* What the guest has already said comes ahead of any news of its sandbox. */
    if (!fds[1].revents || fds[0].revents || more)
        return true;
    event_clear(source->watch->event);
    return envd_check_running(rpc->call);
}

/* Nothing is read from the guest while a write waits, so a slow client slows the process. */
bool rpc_relay(struct rpc *rpc, struct rpc_source *source)
{
    json_decref(pointer_move((void *)&rpc->request));
    buf_free(&rpc->inbox);
    for (bool more = false; gather(rpc, source, &more);) {
        if (source->ended)
            return true;
        if (!rpc->outbox.size && clock_steady_ms() >= rpc->sent_at_ms + rpc->keepalive_ms) {
            size_t start = envelope_begin(&rpc->outbox, ENVELOPE_DATA);
            buf_append_text(&rpc->outbox, source->keepalive);
            envelope_end(&rpc->outbox, start);
        }
        if ((rpc->outbox.size && !flush(rpc, rpc_error(rpc))) || !await_news(rpc, source, more))
            break;
    }
    return false;
}

bool rpc_receive(struct rpc *rpc)
{
    struct error *err = rpc_error(rpc);
    /* Only a stream that has said what it is for may then be silent for long. */
    int64_t give_up_at_ms = clock_steady_ms() + (rpc->request ? CLIENT_SILENCE_MAX_MS : 0);
    json_decref(pointer_move((void *)&rpc->request));
    for (buf_reserve(&rpc->inbox, 0);;) {
        struct slice rest = {rpc->inbox.data + rpc->inbox_start,
                             rpc->inbox.size - rpc->inbox_start};
        if (!envelope_take(&rest, &rpc->request, err))
            return false;
        rpc->inbox_start = rpc->inbox.size - rest.size;
        if (rpc->request)
            return true;
        buf_consume(&rpc->inbox, rpc->inbox_start);
        rpc->inbox_start = 0;

        struct slice piece;
        while (!exchange_read_piece(rpc->call->exchange, &piece, err))
            if (err->kind != ERR_TIMEOUT || err->sys || deadline_passed(rpc) ||
                clock_steady_ms() >= give_up_at_ms)
                return envd_blame_client(rpc->call);
        if (!piece.size)
            return !rpc->inbox.size || fail(err, ERR_INVALID, "the request ends inside a message");
        buf_append(&rpc->inbox, piece.data, piece.size);
    }
}

static bool read_request(struct rpc *rpc)
{
    struct error *err = rpc_error(rpc);
    if (rpc->streams)
        return rpc_receive(rpc) &&
               (rpc->request || fail(err, ERR_INVALID, "the request holds no message"));
    autobuf struct buf body = {0};
    if (!exchange_read_body(rpc->call->exchange, MESSAGE_MAX_SIZE, &body, err))
        return envd_blame_client(rpc->call);
    return message_parse(buf_slice(&body), &rpc->request, err);
}

static bool read_number_header(struct rpc *rpc, const char *name, uint64_t max, uint64_t *out)
{
    const char *text = exchange_header(rpc->call->exchange, name);
    return !text || text_to_number(text, max, out) ||
           fail(rpc_error(rpc), ERR_INVALID, "%s must be a whole number up to %llu", name,
                (unsigned long long)max);
}

static bool read_times(struct rpc *rpc)
{
    uint64_t timeout_ms = 0, keepalive_s = 0;
    if (!read_number_header(rpc, "Connect-Timeout-Ms", TIMEOUT_MAX_MS, &timeout_ms) ||
        !read_number_header(rpc, "Keepalive-Ping-Interval", KEEPALIVE_MAX_S, &keepalive_s))
        return false;
    if (timeout_ms)
        rpc->call->wait = wait_within(rpc->call->wait, (int64_t)timeout_ms);
    rpc->keepalive_ms = (int64_t)(keepalive_s ? keepalive_s : KEEPALIVE_DEFAULT_S) * 1000;
    return true;
}

/* "Authorization: Basic" names the user, and has no password. `storage` then holds the name. */
static bool read_user(struct envd_call *call, struct buf *storage)
{
    const char *value = exchange_header(call->exchange, "Authorization");
    if (!value || strncasecmp(value, "Basic ", strlen("Basic ")) != 0)
        return true;
    value += strlen("Basic ");
    if (!base64_decode(storage, http_trimmed(value, strlen(value))) ||
        strlen(buf_text(storage)) != storage->size)
        return refuse(&call->why, ERR_DENIED, REASON_BAD_TOKEN,
                      "Authorization must be Basic and the base64 of \"<user>:\"");
    size_t size = strcspn(buf_text(storage), ":");
    if (size) {
        storage->data[size] = '\0';
        call->user = buf_text(storage);
    }
    return true;
}

static bool is_plain_json(const struct http_exchange *exchange, const char *wanted_type)
{
    const char *type = exchange_header(exchange, "Content-Type");
    const char *coding = exchange_header(exchange, "Content-Encoding");
    return type && strcspn(type, "; \t") == strlen(wanted_type) &&
           strncasecmp(type, wanted_type, strlen(wanted_type)) == 0 &&
           (!coding || strcasecmp(coding, "identity") == 0);
}

void rpc_serve(struct envd_call *call, const struct rpc_method *method)
{
    struct rpc rpc = {.call = call};
    const char *type = method->streams ? STREAM_TYPE : UNARY_TYPE;
    autobuf struct buf user = {0};
    if (!envd_authenticate(call) || !read_user(call, &user)) {
        send_failure(&rpc);
    } else if (!is_plain_json(call->exchange, type)) {
        respond_json(call->exchange, 415,
                     json_pack("{ss so}", "code", "unimplemented", "message",
                               json_sprintf("%s takes %s, uncompressed", method->name, type)));
    } else {
        rpc.streams = method->streams;
        rpc_finish(&rpc, read_times(&rpc) && read_request(&rpc) && method->handle(&rpc));
    }
    json_decref(rpc.request);
    buf_free(&rpc.inbox);
    buf_free(&rpc.outbox);
}
