#include "api/native/call.h"

#include "api/render.h"
#include "base/log.h"
#include "base/text.h"
#include "control/vault.h"

#include <ctype.h>
#include <strings.h>

#define KEY_HEADER "Idempotency-Key"

enum {
    BODY_MAX_SIZE = 2 * MIB,
    KEY_MAX_SIZE = 1024,
    RETRY_AFTER_SECONDS = 2,
    PREFERRED_WAIT_MAX_SECONDS = 300,
};

static bool is_json_type(const char *type)
{
    size_t size = type ? strcspn(type, "; \t") : 0;
    return size == strlen(JSON_MEDIA_TYPE) && strncasecmp(type, JSON_MEDIA_TYPE, size) == 0;
}

bool call_body_failed(struct call *call)
{
    call->problem.status = status_of_unread_body(call->problem.why.error.kind);
    return false;
}

static bool read_json(struct call *call, size_t max_size, bool optional, json_t **out)
{
    struct problem *problem = &call->problem;
    autowipe struct buf body = {0};
    if (!exchange_read_body(call->exchange, max_size, &body, &problem->why.error))
        return call_body_failed(call);
    if (body.size == 0 && optional)
        return (*out = json_object()) != NULL;
    if (body.size == 0)
        return reject(problem, STATUS_BAD_REQUEST, "this request needs a JSON body");
    if (!is_json_type(exchange_header(call->exchange, "Content-Type")))
        return reject(problem, STATUS_BAD_MEDIA_TYPE, "Content-Type must be " JSON_MEDIA_TYPE);
    return json_parse(buf_slice(&body), out, &problem->why.error);
}

bool call_read_json(struct call *call, json_t **out)
{
    return read_json(call, BODY_MAX_SIZE, false, out);
}

bool call_read_large_json(struct call *call, size_t max_size, json_t **out)
{
    return read_json(call, max_size, false, out);
}

/* The parser quotes the text at which it stopped, so only the place is kept. */
bool call_read_confidential_json(struct call *call, size_t max_size, json_t **out)
{
    if (read_json(call, max_size ? max_size : BODY_MAX_SIZE, false, out))
        return true;
    char *text = call->problem.why.error.text;
    if (!call->problem.status)
        text[strcspn(text, ":")] = '\0';
    return false;
}

bool call_read_optional_json(struct call *call, json_t **out)
{
    return read_json(call, BODY_MAX_SIZE, true, out);
}

bool call_query_number(struct call *call, const char *key, uint64_t max, uint64_t *out)
{
    const char *text = url_query(&call->exchange->url, key);
    return !text || text_to_number(text, max, out) ||
           reject_field(&call->problem, STATUS_BAD_REQUEST, key,
                        "%s must be an integer from 0 to %llu", key, (unsigned long long)max);
}

bool call_query_flag(struct call *call, const char *key, bool *out)
{
    const char *text = url_query(&call->exchange->url, key);
    *out = text && text_equal(text, "true");
    return !text || *out || text_equal(text, "false") ||
           reject_field(&call->problem, STATUS_BAD_REQUEST, key, "%s must be true or false", key);
}

static bool is_key(const char *key)
{
    for (const char *at = key; *at; at++)
        if (*at != '\t' && !isprint((unsigned char)*at))
            return false;
    return key[0] && strlen(key) <= KEY_MAX_SIZE;
}

bool call_check_key(struct call *call)
{
    const char *key = exchange_header(call->exchange, KEY_HEADER);
    return !call->route->needs_key || (key && is_key(key)) ||
           reject(&call->problem, STATUS_BAD_REQUEST,
                  "this request needs an " KEY_HEADER
                  " header of 1 to %d printable ASCII characters, such as a new UUID",
                  KEY_MAX_SIZE);
}

struct request_key call_key(const struct call *call, const json_t *request)
{
    const struct route *route = call->route;
    autofree char *scoped =
        must_format("%s %s:%s\n%s", route->method, route->path, route->action ? route->action : "",
                    exchange_header(call->exchange, KEY_HEADER));
    autofree char *canonical = request ? json_dumps(request, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    autofree char *asked = must_format("%s\n%s", call->sandbox_id, canonical ? canonical : "");
    struct request_key key;
    digest_bytes(key.key, text_slice(scoped));
    digest_bytes(key.request, text_slice(asked));
    return key;
}

/* RFC 7240: wait = seconds, with optional spaces, quotes and parameters. Otherwise -1. */
static int64_t parse_wait(struct slice preference)
{
    static const char name[] = "wait";
    autofree char *text = must_strndup((const char *)preference.data, preference.size);
    if (strncasecmp(text, name, strlen(name)) != 0)
        return -1;
    const char *at = text + strlen(name);
    at += strspn(at, " \t");
    if (*at++ != '=')
        return -1;
    at += strspn(at, " \t\"");
    int64_t seconds = isdigit((unsigned char)*at) ? 0 : -1;
    for (; isdigit((unsigned char)*at); at++)
        seconds = MIN_OF(seconds * 10 + (*at - '0'), PREFERRED_WAIT_MAX_SECONDS);
    at += strspn(at, " \t\"");
    return !*at || *at == ';' ? seconds : -1;
}

int64_t call_preferred_wait_ms(struct call *call)
{
    struct http_items preferences = {.headers = &call->exchange->head->headers, .name = "Prefer"};
    struct slice preference;
    while (http_next_item(&preferences, &preference)) {
        int64_t seconds = parse_wait(preference);
        if (seconds < 0)
            continue;
        autofree char *applied = must_format("wait=%lld", (long long)seconds);
        exchange_add_header(call->exchange, "Preference-Applied", applied);
        return seconds * 1000;
    }
    return -1;
}

struct wait call_wait(const struct call *call)
{
    return exchange_wait(call->exchange);
}

struct wait call_patience(const struct call *call, int64_t wait_ms)
{
    return wait_ms > 0 ? wait_within(call_wait(call), wait_ms) : wait_for(0);
}

struct submission call_submission(struct call *call, json_t *request)
{
    json_auto_t *described = request;
    int64_t wait_ms = call_preferred_wait_ms(call);
    call->shows_end = wait_ms >= 0;
    return (struct submission){call_key(call, described), call_patience(call, wait_ms)};
}

bool call_respond(struct call *call, int status, json_t *body)
{
    guard_note_result(&call->guard, body);
    respond_json(call->exchange, status, body);
    return true;
}

bool call_respond_ok(struct call *call)
{
    return call_respond(call, STATUS_OK, json_pack("{sb}", "ok", true));
}

bool call_respond_with_nothing(struct call *call)
{
    exchange_respond(call->exchange, STATUS_NO_CONTENT, NULL, (struct slice){0});
    return true;
}

struct deed *call_deed(struct call *call, int status)
{
    call->guard.deed.entry.status = status;
    return &call->guard.deed;
}

json_t *call_render_problem(const struct call *call)
{
    const struct refusal *why = &call->problem.why;
    const struct verdict verdict = problem_verdict(&call->problem);
    const char *message = why->error.text;
    if (why->error.kind == ERR_CANCELED && exchange_server_stopping(call->exchange))
        message = "the server is stopping";
    json_t *details = render_details(why, call->sandbox_id[0] ? call->sandbox_id : NULL);
    if (call->problem.resource)
        json_array_append_new(
            details, json_pack("{ss ss}", "key", "resource", "value", call->problem.resource));
    return json_pack("{ss so ss sb so}", "code", verdict.code, "message",
                     json_repaired_string(text_slice(message)), "request_id", call->request_id,
                     "retryable", verdict.retryable, "details", details);
}

void call_respond_with_problem(struct call *call)
{
    const struct verdict verdict = problem_verdict(&call->problem);
    autofree char *retry_after =
        must_format("%d", call->retry_after_s ? call->retry_after_s : RETRY_AFTER_SECONDS);
    if (verdict.status == STATUS_INTERNAL)
        log_error("request %s: %s", call->request_id, call->problem.why.error.text);
    else if (verdict.retryable)
        exchange_add_header(call->exchange, "Retry-After", retry_after);
    else if (verdict.status == STATUS_UNAUTHORIZED)
        exchange_add_header(call->exchange, "WWW-Authenticate", "Bearer");
    call_respond(call, verdict.status, call_render_problem(call));
}
