/* From a request to its handler: request id, CORS, authentication, and only then route and role. */
#include "api/native/call.h"
#include "api/native/recipe.h"
#include "base/text.h"

#define SANDBOX SANDBOX_PATH
#define PROCESS SANDBOX "/processes/{process_id}"
#define SECRETS "/v1/credential-references"
#define SECRET SECRETS "/{reference}"
#define NEEDS_KEY .needs_key = true

/* Every path also works below /api. */
static const struct route public_routes[] = {
    {"GET", "/healthz", NULL, get_probe},
    {"GET", "/readyz", NULL, get_probe},
    {"GET", "/openapi.json", NULL, get_openapi},
    {"GET", "/openapi-m1.json", NULL, get_supported_openapi},
    {"GET", "/llms.txt", NULL, get_guide},
    {"POST", "/auth/v1/sessions", NULL, log_in},
    {0},
};

static const struct route routes[] = {
    {"POST", "/v1/sandboxes", NULL, create_sandbox, NEEDS_KEY},
    {"GET", "/v1/sandboxes", NULL, list_sandboxes},
    {"GET", SANDBOX, NULL, get_sandbox},
    {"DELETE", SANDBOX, NULL, delete_sandbox, NEEDS_KEY},
    {"DELETE", "/v1/sandboxes", NULL, delete_sandboxes},
    {"POST", SANDBOX, "pause", change_sandbox, NEEDS_KEY},
    {"POST", SANDBOX, "suspend", change_sandbox, NEEDS_KEY},
    {"POST", SANDBOX, "wake", change_sandbox, NEEDS_KEY},
    {"POST", SANDBOX, "resume", change_sandbox, NEEDS_KEY},
    {"POST", SANDBOX, "restore", change_sandbox, NEEDS_KEY},
    {"POST", SANDBOX, "start", change_sandbox, NEEDS_KEY},
    {"POST", SANDBOX, "stop", change_sandbox, NEEDS_KEY},
    {"POST", SANDBOX, "kill", change_sandbox, NEEDS_KEY},
    {"POST", SANDBOX, "set_timeout", set_timeout, NEEDS_KEY},
    {"POST", SANDBOX, "fork", fork_sandbox, NEEDS_KEY},
    {"POST", SANDBOX, "checkpoint", checkpoint_sandbox, NEEDS_KEY},
    {"POST", SANDBOX, "rollback", roll_back_sandbox, NEEDS_KEY},
    {"POST", SANDBOX, "enable_snapshots", enable_snapshots, NEEDS_KEY},
    {"POST", SANDBOX, "disable_snapshots", disable_snapshots, NEEDS_KEY},
    {"GET", SANDBOX "/snapshots", NULL, list_snapshots},
    {"GET", SANDBOX "/snapshots/{snapshot}", NULL, get_snapshot},
    {"DELETE", SANDBOX "/snapshots/{snapshot}", NULL, delete_snapshot},
    {"GET", "/v1/snapshots", NULL, list_snapshots},
    {"GET", "/v1/snapshots/{snapshot_id}", NULL, get_snapshot},
    {"DELETE", "/v1/snapshots/{snapshot_id}", NULL, delete_snapshot},
    {"GET", SANDBOX "/lifecycle-events", NULL, get_lifecycle_events},
    {"POST", SANDBOX "/commands", NULL, create_command, NEEDS_KEY},
    {"POST", SANDBOX "/exec", NULL, exec_command},
    {"GET", SANDBOX "/processes", NULL, list_processes, READS_GUEST},
    {"GET", PROCESS, NULL, get_process, READS_GUEST},
    {"GET", PROCESS "/output", NULL, get_process_output, READS_GUEST},
    {"POST", PROCESS, "signal", signal_process},
    {"POST", PROCESS, "kill", kill_process},
    {"PATCH", SANDBOX, NULL, update_sandbox, NEEDS_KEY},
    {"GET", SANDBOX "/network-policy", NULL, get_network_policy},
    {"GET", SANDBOX "/network-policy/suggestion", NULL, get_policy_suggestion},
    {"GET", SANDBOX "/network-log", NULL, get_network_log},
    {"GET", "/v1/egress-profiles", NULL, list_egress_profiles},
    {"POST", SECRETS, NULL, create_secret},
    {"GET", SECRETS, NULL, list_secrets},
    {"GET", SECRET, NULL, get_secret},
    {"PUT", SECRET, NULL, rotate_secret},
    {"DELETE", SECRET, NULL, delete_secret},
    {"GET", "/v1/operations/{operation_id}", NULL, get_operation},
    {"GET", "/v1/operations/{operation_id}/events", NULL, get_operation_events},
    {"GET", SANDBOX "/stats", NULL, get_stats},
    {"GET", SANDBOX "/metrics-stream", NULL, stream_metrics},
    {"PUT", "/v1/pools", NULL, set_pool, .role = ROLE_OPERATOR},
    {"GET", "/v1/pools", NULL, list_pools},
    {"GET", "/v1/info", NULL, get_info},
    {"GET", "/metrics", NULL, get_metrics, .role = ROLE_OPERATOR},
    {"GET", "/openapi-full.json", NULL, get_openapi},
    {0},
};

static const struct route *const public_tables[] = {public_routes, NULL};
static const struct route *const tables[] = {
    routes,       file_routes, change_routes, session_routes, port_routes, template_routes,
    build_routes, org_routes,  login_routes,  node_routes,    NULL};

/* What a table has for a request's path. */
struct match {
    const struct route *route; /* if the method and the action fit too */
    const char *captures[ROUTE_MAX_CAPTURES];
    char *before_action;         /* owns the last capture of a route that has an action */
    struct buf methods, actions; /* as lists for people */
};

static void match_free(struct match *match)
{
    free(match->before_action);
    buf_free(&match->methods);
    buf_free(&match->actions);
}

static bool path_fits(const struct url *url, const struct route *route,
                      const char *captures[ROUTE_MAX_CAPTURES])
{
    bool below_api = url->segment_count && text_equal(url->segment[0], "api");
    return url_matches(url, below_api, route->path, captures);
}

static bool names_action(const struct url *url, const char *action)
{
    const char *colon = strrchr(url->segment[url->segment_count - 1], ':');
    return action && colon && text_equal(colon + 1, action);
}

/* Walks every route of some tables. */
struct route_walk {
    const struct route *const *table;
    size_t index;
};

static const struct route *next_route(struct route_walk *walk)
{
    while (*walk->table && !(*walk->table)[walk->index].method)
        *walk = (struct route_walk){walk->table + 1};
    return *walk->table ? &(*walk->table)[walk->index++] : NULL;
}

/* The action came along with the last capture. */
static void cut_action(struct match *match)
{
    size_t count = 0;
    for (const char *at = match->route->path; *at; at++)
        count += *at == '{';
    if (!count)
        return;
    const char *capture = match->captures[count - 1];
    match->before_action =
        must_strndup(capture, strlen(capture) - strlen(match->route->action) - 1);
    match->captures[count - 1] = match->before_action;
}

static void find_route(const struct http_exchange *exchange, const struct route *const *among,
                       struct match *out)
{
    const struct url *url = &exchange->url;
    const char *method = text_equal(exchange->method, "HEAD") ? "GET" : exchange->method;
    const char *captures[ROUTE_MAX_CAPTURES] = {0};
    const struct route *route = NULL;
    /* After any other colon comes part of an id. */
    bool has_action = false;
    for (struct route_walk walk = {among}; (route = next_route(&walk));)
        has_action |= path_fits(url, route, captures) && names_action(url, route->action);

    for (struct route_walk walk = {among}; !out->route && (route = next_route(&walk));) {
        if (!path_fits(url, route, out->captures))
            continue;
        bool same_method = text_equal(route->method, method);
        bool same_action = has_action ? names_action(url, route->action) : !route->action;
        if (same_method && same_action)
            out->route = route;
        else if (same_action)
            buf_printf(&out->methods, "%s%s", out->methods.size ? ", " : "", route->method);
        else if (same_method && !has_action)
            buf_printf(&out->actions, "%s:%s", out->actions.size ? ", " : "", route->action);
    }
    if (out->route && out->route->action)
        cut_action(out);
}

static bool reject_unrouted(struct call *call, const struct match *match)
{
    const struct url *url = &call->exchange->url;
    if (!match->methods.size && url->segment_count &&
        text_starts(url->segment[url->segment_count - 1], "files:"))
        return reject(&call->problem, STATUS_BAD_REQUEST,
                      "no such file operation; /openapi.json lists them");
    if (match->actions.size)
        return reject(&call->problem, STATUS_BAD_REQUEST, "the path must end in one of %s",
                      buf_text(&match->actions));
    if (!match->methods.size)
        return reject(&call->problem, STATUS_NOT_FOUND, "no such route; /openapi.json lists them");
    exchange_add_header(call->exchange, "Allow", buf_text(&match->methods));
    return reject(&call->problem, STATUS_BAD_METHOD, "this route takes %s",
                  buf_text(&match->methods));
}

static bool take_id(struct call *call, const char *text, const char *prefix, char out[ID_SIZE])
{
    /* A UUID's digits have no case. */
    text_copy(out, ID_SIZE, text);
    for (char *at = out + strnlen(out, strlen(prefix)); *at; at++)
        if (*at >= 'A' && *at <= 'F')
            *at = (char)(*at - 'A' + 'a');
    return id_valid(out, prefix) ||
           reject(&call->problem, STATUS_BAD_REQUEST, "the id in the path must be %s%sa UUID",
                  prefix, prefix[0] ? " and " : "");
}

static bool take_name(struct call *call, const char *text, char *out, size_t size, const char *what)
{
    return (utf8_valid(text_slice(text)) && text_copy(out, size, text)) ||
           reject(&call->problem, STATUS_BAD_REQUEST, "the path must have %s", what);
}

static bool take_port(struct call *call, const char *text)
{
    uint64_t port = 0;
    call->port = text_to_number(text, UINT16_MAX, &port) ? (uint16_t)port : 0;
    return call->port || reject(&call->problem, STATUS_BAD_REQUEST, "a port is from 1 to 65535");
}

static bool take_org(struct call *call, const char *text)
{
    struct deed *deed = &call->guard.deed;
    if (!control_find_org(call->control, &deed->who, text, &call->org, &call->problem.why.error))
        return false;
    /* An organisation sees in its own log what an operator did to it. */
    text_copy(deed->entry.org_id, ID_SIZE, call->org.id);
    return true;
}

static bool take_capture(struct call *call, const char *placeholder, const char *text)
{
    if (text_starts(placeholder, "{sandbox_id}"))
        return take_id(call, text, SANDBOX_ID_PREFIX, call->sandbox_id);
    if (text_starts(placeholder, "{operation_id}"))
        return take_id(call, text, OPERATION_ID_PREFIX, call->operation_id);
    if (text_starts(placeholder, "{snapshot_id}") ||
        (text_starts(placeholder, "{snapshot}") && text_starts(text, CHECKPOINT_ID_PREFIX)))
        return take_id(call, text, CHECKPOINT_ID_PREFIX, call->snapshot_reference);
    if (text_starts(placeholder, "{snapshot}"))
        return take_name(call, text, call->snapshot_reference, sizeof(call->snapshot_reference),
                         "a snapshot's id or name");
    if (text_starts(placeholder, "{node}"))
        return take_name(call, text, call->node_reference, sizeof(call->node_reference),
                         "a node's id or name");
    if (text_starts(placeholder, "{org}"))
        return take_org(call, text);
    if (text_starts(placeholder, "{user}"))
        return take_name(call, text, call->user_reference, sizeof(call->user_reference),
                         "a user's id or e-mail address");
    if (text_starts(placeholder, "{key_id}"))
        return take_id(call, text, KEY_ID_PREFIX, call->key_id);
    if (text_starts(placeholder, "{port}"))
        return take_port(call, text);
    if (text_starts(placeholder, "{session_id}"))
        return take_name(call, text, call->session_id, ID_SIZE, "a session's id");
    if (text_starts(placeholder, "{template}"))
        return take_name(call, text, call->template_name, sizeof(call->template_name),
                         "a template's name");
    if (text_starts(placeholder, "{template_reference}"))
        return take_name(call, text, call->template_reference, sizeof(call->template_reference),
                         "a template's reference");
    if (text_starts(placeholder, "{tag}"))
        return take_name(call, text, call->tag, sizeof(call->tag), "a tag");
    if (text_starts(placeholder, "{job_id}"))
        return take_id(call, text, "", call->build_id);
    if (text_starts(placeholder, "{sha256}"))
        return parse_blob_digest(text, call->digest) ||
               reject(&call->problem, STATUS_BAD_REQUEST, "the path must end in 64 hex digits");
    if (text_starts(placeholder, "{reference}"))
        return take_name(call, text, call->secret_reference, sizeof(call->secret_reference),
                         "a secret's id or name");
    return (text[0] && text_copy(call->process_id, PROCESS_ID_SIZE, text)) ||
           reject(&call->problem, STATUS_BAD_REQUEST, "a process id has 1 to %d bytes",
                  PROCESS_ID_SIZE - 1);
}

static bool take_captures(struct call *call, const char *path, const char *const *captures)
{
    for (const char *at = strchr(path, '{'); at; at = strchr(at + 1, '{'), captures++)
        if (!take_capture(call, at, *captures))
            return false;
    return true;
}

static bool authenticate(struct call *call)
{
    const char *token = exchange_bearer(call->exchange);
    if (!token)
        return reject(&call->problem, STATUS_UNAUTHORIZED,
                      "send \"Authorization: Bearer <token>\"; `airlock env` prints a token");
    if (!guard_identify(&call->guard, token, &call->problem))
        return false;
    call->caller = call->guard.deed.who.caller;
    return true;
}

static bool admit(struct call *call, const struct match *match)
{
    const struct route *route = match->route;
    const struct guarded_route guarded = {
        route->method, route->path,       route->action,
        route->role,   route->only_reads, route->personal || route->role == ROLE_OPERATOR};
    return guard_admit(&call->guard, &guarded, match->captures, &call->problem);
}

static bool dispatch(struct call *call)
{
    __attribute__((cleanup(match_free))) struct match match = {0};
    find_route(call->exchange, public_tables, &match);
    const bool is_public = match.route || match.methods.size;
    if (!is_public) {
        if (!authenticate(call))
            return false;
        find_route(call->exchange, tables, &match);
    }
    if (!match.route)
        return reject_unrouted(call, &match);
    call->route = match.route;
    return (is_public || admit(call, &match)) &&
           take_captures(call, match.route->path, match.captures) && call_check_key(call) &&
           match.route->handle(call);
}

/* False if that has already answered the request. */
static bool begin_call(struct call *call, const struct native *native,
                       struct http_exchange *exchange)
{
    *call = (struct call){.native = native, .control = native->control, .exchange = exchange};
    guard_open(&call->guard, call->control, exchange);
    call->request_id = call->guard.deed.entry.request_id;
    return !exchange_allow_any_origin(exchange);
}

static void handle(void *native, struct http_exchange *exchange)
{
    struct call call;
    if (begin_call(&call, native, exchange) && !dispatch(&call))
        call_respond_with_problem(&call);
    guard_close(&call.guard);
}

static void answer_refusal(void *native, struct http_exchange *exchange, int status,
                           const char *message)
{
    struct call call;
    if (begin_call(&call, native, exchange)) {
        call.problem.status = status;
        error_set(&call.problem.why.error, ERR_INVALID, "%s", message);
        call_respond_with_problem(&call);
    }
    guard_close(&call.guard);
}

struct http_service native_service(struct native *native)
{
    return (struct http_service){.handle = handle, .refuse = answer_refusal, .context = native};
}
