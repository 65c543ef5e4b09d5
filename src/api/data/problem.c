#include "api/data/problem.h"

#include "api/render.h"
#include "api/respond.h"
#include "base/log.h"
#include "base/text.h"
#include "control/ports.h"

#define STREAM_ERROR "backend_stream_error"

struct translation {
    enum error_kind kind; /* ERR_NONE matches any */
    const char *reason;   /* NULL matches any */
    int status;
    const char *code;
    bool retryable;
    const char *websocket_code;
};

/* The first match wins. */
static const struct translation translations[] = {
    {ERR_DENIED, REASON_BAD_TOKEN, 401, "unauthorized", false, "unauthenticated"},
    {ERR_DENIED, REASON_WRONG_SESSION, 403, "forbidden", false, "forbidden"},
    {ERR_NOT_FOUND, REASON_NO_SESSION, 404, "not_found", false, "session_not_found"},
    {ERR_CONFLICT, REASON_ALREADY_ATTACHED, 409, "conflict", true, "session_already_attached"},
    {ERR_LIMIT, REASON_TOO_MANY_STREAMS, 429, "rate_limited", true, "too_many_attached_streams"},
    {ERR_LIMIT, REASON_VCPU_QUOTA, 429, "quota_exceeded", false, STREAM_ERROR},
    {ERR_LIMIT, REASON_MEMORY_QUOTA, 429, "quota_exceeded", false, STREAM_ERROR},
    {ERR_TIMEOUT, REASON_NOT_READY, 503, "not_ready", true, "session_not_ready"},
    {ERR_CLOSED, REASON_PORT_CLOSED, 502, "upstream_error", true, STREAM_ERROR},
    {ERR_PRECONDITION, NULL, 412, "failed_precondition", false, STREAM_ERROR},
    {ERR_INVALID, NULL, 400, "invalid_request", false, STREAM_ERROR},
    {ERR_NO_SPACE, NULL, 400, "invalid_request", false, STREAM_ERROR},
    {ERR_DENIED, NULL, 403, "forbidden", false, STREAM_ERROR},
    {ERR_NOT_FOUND, NULL, 404, "not_found", false, STREAM_ERROR},
    {ERR_CONFLICT, NULL, 409, "conflict", false, STREAM_ERROR},
    {ERR_LIMIT, NULL, 429, "rate_limited", true, STREAM_ERROR},
    {ERR_PROTOCOL, NULL, 502, "upstream_error", false, STREAM_ERROR},
    {ERR_UNSUPPORTED, NULL, 502, "upstream_error", false, STREAM_ERROR},
    {ERR_TIMEOUT, NULL, 503, "stream_unavailable", true, STREAM_ERROR},
    {ERR_CLOSED, NULL, 503, "stream_unavailable", true, STREAM_ERROR},
    {ERR_CANCELED, NULL, 503, "service_unavailable", true, STREAM_ERROR},
    {ERR_CAPACITY, NULL, 503, "service_unavailable", true, STREAM_ERROR},
    {ERR_UNAVAILABLE, NULL, 503, "service_unavailable", true, STREAM_ERROR},
    {ERR_NONE, NULL, 500, "internal", true, "internal"},
};

static const struct translation *translate(const struct refusal *why)
{
    const struct translation *row = translations;
    while (row->kind &&
           (row->kind != why->error.kind || (row->reason && !text_equal(row->reason, why->reason))))
        row++;
    if (!row->kind)
        log_error("data plane: %s", why->error.text);
    return row;
}

json_t *problem_event(const char *code, const char *message, bool retryable)
{
    return json_pack("{s:s,s:o,s:b}", "code", code, "message",
                     json_repaired_string(text_slice(message)), "retryable", retryable);
}

void problem_add_detail(json_t *problem, const char *key, const char *value)
{
    if (!json_object_get(problem, "details"))
        json_object_set_new(problem, "details", json_array());
    json_array_append_new(json_object_get(problem, "details"),
                          json_pack("{s:s,s:s}", "key", key, "value", value));
}

static json_t *describe(const struct refusal *why, const char *sandbox_id, const char *code,
                        bool retryable)
{
    json_t *problem = problem_event(code, why->error.text, retryable);
    json_auto_t *details = render_details(why, sandbox_id);
    if (json_array_size(details))
        json_object_set(problem, "details", details);
    return problem;
}

json_t *problem_refusal_event(const struct refusal *why, const char *sandbox_id, bool websocket)
{
    const struct translation *row = translate(why);
    json_t *problem =
        describe(why, sandbox_id, websocket ? row->websocket_code : STREAM_ERROR, row->retryable);
    problem_add_detail(problem, "cause", row->code);
    return problem;
}

/* Takes `problem`. */
static void respond(struct http_exchange *exchange, int status, json_t *problem)
{
    if (status == 401)
        exchange_add_header(exchange, "WWW-Authenticate", "Bearer");
    respond_json(exchange, status, json_pack("{s:o}", "error", problem));
}

void problem_respond(struct http_exchange *exchange, int status, const char *code,
                     const char *message)
{
    respond(exchange, status, problem_event(code, message, status == 500 || status == 503));
}

void problem_respond_refusal(struct http_exchange *exchange, const struct refusal *why,
                             const char *sandbox_id)
{
    const struct translation *row = translate(why);
    if (row->status == 503)
        exchange_add_header(exchange, "Retry-After", "2");
    respond(exchange, row->status, describe(why, sandbox_id, row->code, row->retryable));
}
