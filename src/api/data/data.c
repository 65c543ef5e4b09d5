/* The data plane's routes, and where a request may carry its attach token. */
#include "api/data/data.h"

#include "api/data/ports.h"
#include "api/data/problem.h"
#include "api/data/transports.h"
#include "api/respond.h"
#include "base/text.h"
#include "http/websocket.h"

enum {
    PROXY_PATH_SEGMENTS = 4
};

struct route {
    const char *pattern;
    void (*serve)(struct control *control, struct http_exchange *exchange, const char *session_id);
    bool serves_head;
};

/* A browser can set no other header on a WebSocket. Free the result; may be NULL. */
static char *token_among_protocols(const struct http_exchange *exchange)
{
    struct http_items items = {&exchange->head->headers, "Sec-WebSocket-Protocol"};
    for (struct slice item; http_next_item(&items, &item);)
        if (text_starts((const char *)item.data, ATTACH_TOKEN_PREFIX))
            return must_strndup((const char *)item.data, item.size);
    return NULL;
}

/* A guest's own application may well take a `token` in its URLs. */
static bool has_token_in_query(const struct url *url, bool proxied)
{
    static const char *const keys[] = {"token", "access_token", "data_plane_token"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *value = url_query(url, keys[i]);
        if (value && (!proxied || text_starts(value, ATTACH_TOKEN_PREFIX)))
            return true;
    }
    return false;
}

/* These checks answer the exchange when they fail. */
static bool check_target(struct http_exchange *exchange, const char *session_id, bool proxied)
{
    const char *fault = NULL;
    if (has_token_in_query(&exchange->url, proxied))
        fault = "URLs end up in logs: send the token in the Authorization header";
    else if (!session_id_valid(session_id))
        fault = "this is not the id of a session";
    if (fault)
        problem_respond(exchange, 400, "invalid_request", fault);
    return !fault;
}

static bool check_half_close(struct http_exchange *exchange)
{
    const char *value = url_query(&exchange->url, "half_close");
    if (!value || text_equal(value, "true") || text_equal(value, "false"))
        return true;
    problem_respond(exchange, 400, "invalid_request", "half_close must be true or false");
    return false;
}

static bool check_token(struct control *control, struct http_exchange *exchange,
                        const char *session_id, const char *protocol_token, struct session *out)
{
    const char *bearer = exchange_bearer(exchange);
    /* Beside an attach token among the protocols, another kind is for the guest's server. */
    bool is_ours = bearer && (!protocol_token || text_starts(bearer, ATTACH_TOKEN_PREFIX));
    const char *token = is_ours ? bearer : protocol_token;
    struct refusal why = {0};
    if (!token)
        problem_respond(exchange, 401, "unauthorized", "the session's attach token is missing");
    else if (control_authenticate_session(control, session_id, token, out, &why))
        return true;
    else
        problem_respond_refusal(exchange, &why, NULL);
    return false;
}

static void serve_events(struct control *control, struct http_exchange *exchange,
                         const char *session_id)
{
    autofree char *protocol_token = token_among_protocols(exchange);
    autosession struct session session = {0};
    if (!check_target(exchange, session_id, false) ||
        !check_token(control, exchange, session_id, protocol_token, &session))
        return;
    if (session_has_events(session.kind))
        events_serve(control, exchange, &session);
    else
        problem_respond(exchange, 400, "invalid_request",
                        "only process and file watch sessions have an event stream");
}

static void serve_attach(struct control *control, struct http_exchange *exchange,
                         const char *session_id)
{
    autofree char *protocol_token = token_among_protocols(exchange);
    autosession struct session session = {0};
    struct error err = {0};
    bool has_token = protocol_token || exchange_bearer(exchange);
    if (!check_target(exchange, session_id, false) || !check_half_close(exchange) ||
        (has_token && !check_token(control, exchange, session_id, protocol_token, &session)))
        return;
    /* A browser gives up unless the answer names one of the protocols that it offered. */
    if (websocket_check_request(exchange, &err))
        attach_serve(control, exchange, session_id, has_token ? &session : NULL, protocol_token);
    else
        problem_respond(exchange, 400, "invalid_request", err.text);
}

static void serve_proxy(struct control *control, struct http_exchange *exchange,
                        const char *session_id)
{
    autofree char *protocol_token = token_among_protocols(exchange);
    autosession struct session session = {0};
    autohold struct session_hold hold = {0};
    struct refusal why = {0};
    /* A browser's preflight has no token. All else is for the guest's server to allow. */
    if (!protocol_token && !exchange_bearer(exchange) && exchange_allow_any_origin(exchange))
        return;
    if (!check_target(exchange, session_id, true) ||
        !check_token(control, exchange, session_id, protocol_token, &session))
        return;
    if (!session_has_port(session.kind)) {
        problem_respond(exchange, 400, "invalid_request",
                        "only port and protocol sessions have a proxy");
    } else if (!control_hold_session(control, &session, exchange_socket(exchange), &hold, &why)) {
        problem_respond_refusal(exchange, &why, session.sandbox_id);
    } else {
        control_note_session_open(control, &session);
        port_serve_session(control, exchange, &session, session_target_of(&session).port);
    }
}

static void serve_health(struct control *control, struct http_exchange *exchange,
                         const char *session_id)
{
    (void)control;
    (void)session_id;
    exchange_respond(exchange, 200, TEXT_MEDIA_TYPE, text_slice("ok"));
}

/* HEAD is not for sessions, where it would start the process. */
static const struct route routes[] = {
    {"/v1/sessions/{id}/events", serve_events, false},
    {"/v1/sessions/{id}/attach", serve_attach, false},
    {"/healthz", serve_health, true},
    {"/readyz", serve_health, true},
};

static bool is_below_proxy(const struct url *url, const char *captures[ROUTE_MAX_CAPTURES])
{
    struct url start = *url;
    start.segment_count = MIN_OF(url->segment_count, PROXY_PATH_SEGMENTS);
    return url_matches(&start, 0, "/v1/sessions/{id}/proxy", captures);
}

static void handle(void *context, struct http_exchange *exchange)
{
    const char *captures[ROUTE_MAX_CAPTURES] = {0};
    if (is_below_proxy(&exchange->url, captures)) {
        serve_proxy(context, exchange, captures[0]);
        return;
    }
    if (exchange_allow_any_origin(exchange))
        return;
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (!url_matches(&exchange->url, 0, route->pattern, captures))
            continue;
        if (text_equal(exchange->method, "GET") ||
            (route->serves_head && text_equal(exchange->method, "HEAD"))) {
            route->serve(context, exchange, captures[0]);
        } else {
            exchange_add_header(exchange, "Allow", route->serves_head ? "GET, HEAD" : "GET");
            problem_respond(exchange, 405, "invalid_request", "this route takes GET");
        }
        return;
    }
    problem_respond(exchange, 404, "not_found",
                    "no such route on the data plane; the management API has its own port");
}

static void refuse(void *context, struct http_exchange *exchange, int status, const char *message)
{
    (void)context;
    const char *code = "invalid_request";
    if (status == 500 || status == 503)
        code = status == 500 ? "internal" : "service_unavailable";
    exchange_add_header(exchange, "Access-Control-Allow-Origin", "*");
    problem_respond(exchange, status, code, message);
}

struct http_service data_service(struct control *control)
{
    return (struct http_service){.handle = handle, .refuse = refuse, .context = control};
}
