/* From a request to its handler: CORS, authentication, and only then the route. */
#include "api/address.h"
#include "api/e2b/build_files.h"
#include "api/e2b/e2b.h"
#include "base/text.h"

static const struct e2b_route *const tables[] = {
    e2b_list_routes, /* ahead of what would take /sandboxes/metrics for a sandbox */
    e2b_tag_routes,  /* and /templates/tags for a template */
    e2b_create_routes, e2b_lifecycle_routes,  e2b_snapshot_routes, e2b_template_routes,
    e2b_metric_routes, e2b_log_routes,        e2b_network_routes,  e2b_secret_routes,
    e2b_build_routes,  e2b_build_list_routes, e2b_file_routes,
};

/* The first segments of E2B's paths, after any version. */
static const struct area {
    const char *segment;
    const char *lacking; /* what a path is part of that has no route; NULL if it is a mistake */
} areas[] = {
    {"health"},
    {"sandboxes"},
    {"snapshots"},
    {"secrets"},
    {"templates", "this route for templates"},
    {"default-templates", "listing default templates"},
    {"volumes", "a volume"},
    {"volumecontent", "a volume"},
    {"teams", "managing teams"},
    {"api-keys", "managing API keys"},
    {"access-tokens", "managing access tokens"},
    {"events", "E2B's API for events and webhooks"},
    {"nodes", "managing nodes"},
    {"admin", "E2B's API for administrators"},
    {"unstable", "E2B's unstable API"},
};

static const struct area *area_of(const struct url *url)
{
    size_t at = url->segment_count > 1 &&
                (text_equal(url->segment[0], "v2") || text_equal(url->segment[0], "v3"));
    for (size_t i = 0; at < url->segment_count && i < COUNT_OF(areas); i++)
        if (text_equal(url->segment[at], areas[i].segment))
            return &areas[i];
    return NULL;
}

bool e2b_claims(const struct http_exchange *exchange)
{
    const struct url *url = &exchange->url;
    bool native_admin = url->segment_count > 1 && text_equal(url->segment[0], "admin") &&
                        text_equal(url->segment[1], "api");
    return !native_admin && area_of(url) != NULL;
}

static bool authenticate(struct e2b_call *call)
{
    const char *key = exchange_header(call->exchange, "X-API-Key");
    if (!key || !key[0])
        key = exchange_bearer(call->exchange);
    if (key && guard_identify(&call->guard, key, &call->problem)) {
        call->caller = call->guard.deed.who.caller;
        return true;
    }
    return (!key || call->problem.status == STATUS_UNAUTHORIZED) &&
           reject(&call->problem, STATUS_UNAUTHORIZED, "%s; `airlock env` prints an E2B_API_KEY",
                  key ? "this server does not know the API key, or it has expired or been revoked"
                      : "X-API-Key is missing");
}

static bool take_id(struct e2b_call *call, const char *text, const char *what, const char *prefix,
                    char out[ID_SIZE])
{
    return id_expand(text, prefix, out) ||
           reject(&call->problem, STATUS_NOT_FOUND, "%s %.64s was not found", what, text);
}

static bool take_captures(struct e2b_call *call, const char *path, const char *const *captures)
{
    for (const char *at = strchr(path, '{'); at; at = strchr(at + 1, '{'), captures++) {
        if (!utf8_valid(text_slice(*captures)))
            return reject(&call->problem, STATUS_BAD_REQUEST, "the path is not UTF-8");
        if (text_starts(at, "{sandbox}")) {
            if (!take_id(call, *captures, "sandbox", SANDBOX_ID_PREFIX, call->sandbox_id))
                return false;
        } else if (text_starts(at, "{build}")) {
            if (!take_id(call, *captures, "build", "", call->build_id))
                return false;
        } else {
            *(text_starts(at, "{hash}") ? &call->hash : &call->name) = *captures;
        }
    }
    return true;
}

static bool reject_unrouted(struct e2b_call *call, const struct buf *methods)
{
    const struct area *area = area_of(&call->exchange->url);
    if (area && area->lacking)
        return reject_unsupported(&call->problem, area->lacking);
    if (!methods->size)
        return reject_unsupported(&call->problem, "this route");
    exchange_add_header(call->exchange, "Allow", buf_text(methods));
    return reject(&call->problem, STATUS_BAD_METHOD, "this route takes %s", buf_text(methods));
}

static bool serve_route(struct e2b_call *call, const struct e2b_route *route,
                        const char *const *captures)
{
    const struct guarded_route guarded = {route->method, route->path, .role = route->role};
    return guard_admit(&call->guard, &guarded, captures, &call->problem) &&
           take_captures(call, route->path, captures) && route->handle(call);
}

static bool dispatch(struct e2b_call *call)
{
    const struct http_exchange *exchange = call->exchange;
    const char *method = text_equal(exchange->method, "HEAD") ? "GET" : exchange->method;
    const char *captures[ROUTE_MAX_CAPTURES] = {0};
    autobuf struct buf methods = {0};
    if (text_equal(method, "GET") && url_matches(&exchange->url, 0, "/health", captures))
        return e2b_respond(call, STATUS_NO_CONTENT, NULL);
    const struct e2b_route *upload = &e2b_upload_route;
    if (text_equal(method, upload->method) &&
        url_matches(&exchange->url, 0, upload->path, captures))
        return take_captures(call, upload->path, captures) && upload->handle(call);
    if (!authenticate(call))
        return false;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct e2b_route *route = tables[i]; route->method; route++) {
            if (!url_matches(&exchange->url, 0, route->path, captures))
                continue;
            if (text_equal(route->method, method))
                return serve_route(call, route, captures);
            buf_printf(&methods, "%s%s", methods.size ? ", " : "", route->method);
        }
    }
    return reject_unrouted(call, &methods);
}

void e2b_serve(const struct api_settings *settings, struct http_exchange *exchange)
{
    struct e2b_call call = {
        .settings = settings, .control = settings->control, .exchange = exchange};
    guard_open(&call.guard, call.control, exchange);
    if (!exchange_allow_any_origin(exchange) && !dispatch(&call))
        e2b_respond_with_problem(&call);
    guard_close(&call.guard);
}
