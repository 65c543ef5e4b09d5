#include "api/envd/envd.h"

#include "api/download.h"
#include "api/envd/rpc.h"
#include "api/envd/signature.h"
#include "api/envd/upload.h"
#include "api/respond.h"
#include "base/text.h"
#include "control/entry.h"

static const struct {
    const char *name;
    const struct rpc_method *methods;
} services[] = {
    {"process.Process", process_methods},
    {"filesystem.Filesystem", filesystem_methods},
};

static bool path_is(const struct http_exchange *exchange, const char *path)
{
    const char *captures[ROUTE_MAX_CAPTURES];
    return url_matches(&exchange->url, 0, path, captures);
}

/* NULL unless the path begins with a service's name. */
static const struct rpc_method *find_service(const struct url *url)
{
    for (size_t i = 0; url->segment_count == 2 && i < COUNT_OF(services); i++)
        if (text_equal(url->segment[0], services[i].name))
            return services[i].methods;
    return NULL;
}

static const struct rpc_method *find_method(const struct url *url)
{
    for (const struct rpc_method *method = find_service(url); method && method->name; method++)
        if (text_equal(url->segment[1], method->name))
            return method;
    return NULL;
}

bool envd_claims(const struct http_exchange *exchange)
{
    return path_is(exchange, "/files") || path_is(exchange, "/health") ||
           find_service(&exchange->url);
}

/* After `Sandbox.connect`, Python's 2.21 sends the token and no other sign of the sandbox. */
static struct guest_address address_in_token(const struct http_exchange *exchange)
{
    struct guest_address address = {.port = ENVD_PORT};
    const char *token = exchange_header(exchange, "X-Access-Token");
    char digits[ENTRY_TOKEN_ID_DIGITS + 1];
    text_copy(digits, sizeof(digits), token ? token : "");
    if (id_expand(digits, SANDBOX_ID_PREFIX, address.sandbox_id))
        id_compact(address.sandbox_id, address.given_id);
    return address;
}

/* Answers the exchange if the method is not in `allowed`, as "GET, HEAD". */
static bool check_method(struct envd_call *call, const char *allowed)
{
    const struct http_headers list = {&(struct http_header){"Allow", (char *)allowed}, 1};
    if (http_header_lists(&list, "Allow", call->exchange->method))
        return true;
    exchange_add_header(call->exchange, "Allow", allowed);
    envd_respond_plainly(call, 405, "this route does not take that method");
    return false;
}

static void serve_health(struct envd_call *call)
{
    if (envd_check_running(call))
        exchange_respond(call->exchange, 204, NULL, (struct slice){0});
    else
        envd_respond_with_failure(call);
}

static bool check_right_to_file(struct envd_call *call, const char *operation)
{
    if (url_query(&call->exchange->url, "signature") &&
        !exchange_header(call->exchange, "X-Access-Token"))
        return envd_check_signature(call, operation);
    return envd_authenticate(call);
}

static bool download(struct envd_call *call, const char *path)
{
    autovisit struct visit visit = {0};
    if (!envd_visit_stream(call, &visit))
        return false;
    const struct file_place place = envd_place(call, &visit, path);
    return download_respond(call->exchange, &visit, &place, false, "application/octet-stream",
                            &call->why);
}

static void serve_files(struct envd_call *call)
{
    const struct url *url = &call->exchange->url;
    const char *path = url_query(url, "path");
    const char *user = url_query(url, "username");
    bool writes = text_equal(call->exchange->method, "POST");
    call->user = user && *user ? user : NULL;
    if (!check_right_to_file(call, writes ? "write" : "read") ||
        !(writes ? envd_upload : download)(call, path ? path : ""))
        envd_respond_with_failure(call);
}

void envd_serve(const struct api_settings *settings, struct http_exchange *exchange,
                const struct guest_address *address)
{
    if (exchange_allow_any_origin(exchange))
        return;
    /* Much of what leaves here is a guest's, and one origin may serve every sandbox. */
    exchange_add_header(exchange, "X-Content-Type-Options", "nosniff");
    exchange_add_header(exchange, "Cache-Control", "no-store");
    struct envd_call call = {.control = settings->control,
                             .exchange = exchange,
                             .address = address ? *address : address_in_token(exchange),
                             .wait = exchange_wait(exchange)};
    const struct rpc_method *method = find_method(&exchange->url);
    if (method) {
        if (check_method(&call, "POST"))
            rpc_serve(&call, method);
    } else if (path_is(exchange, "/files")) {
        if (check_method(&call, "GET, HEAD, POST"))
            serve_files(&call);
    } else if (path_is(exchange, "/health")) {
        if (check_method(&call, "GET, HEAD"))
            serve_health(&call);
    } else {
        json_t *code =
            find_service(&exchange->url) ? json_string("unimplemented") : json_integer(501);
        respond_json(exchange, 501,
                     json_pack("{so ss}", "code", code, "message",
                               "this route of envd is not supported by Airlock"));
    }
}
