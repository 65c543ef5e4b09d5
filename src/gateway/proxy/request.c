#include "gateway/proxy/request.h"

#include "base/text.h"
#include "gateway/proxy/credentials.h"
#include "gateway/proxy/fields.h"

#include <strings.h>

void forward_free(struct forward *forward)
{
    free(forward->authority);
    free(forward->target);
    http_headers_free(&forward->headers);
    *forward = (struct forward){0};
}

/* Splits an absolute URI, and leaves any other target whole. */
static void read_target(const struct proxy *proxy, const struct request *request,
                        struct forward *out)
{
    const char *scheme = proxy_is_tls(proxy) ? "https://" : "http://";
    const char *rest = request->target;
    if (strncasecmp(rest, scheme, strlen(scheme)) == 0) {
        rest += strlen(scheme);
        size_t size = strcspn(rest, "/?#");
        out->authority = must_strndup(rest, size);
        out->target = must_format("%s%s", rest[size] == '/' ? "" : "/", rest + size);
        return;
    }
    const char *authority =
        request->authority ? request->authority : http_header(request->headers, "Host");
    out->authority = authority ? must_strdup(authority) : NULL;
    out->target = must_strdup(rest);
}

static bool same_authority(const char *a, const char *b, uint16_t default_port)
{
    struct host host_a, host_b;
    uint16_t port_a = 0, port_b = 0;
    return host_parse_authority(text_slice(a), &host_a, &port_a) &&
           host_parse_authority(text_slice(b), &host_b, &port_b) &&
           text_equal(host_a.text, host_b.text) &&
           (port_a ? port_a : default_port) == (port_b ? port_b : default_port);
}

/* Why the origin could read this request in another way than we do; or NULL. */
static const char *ambiguity(const struct proxy *proxy, const struct request *request,
                             const struct forward *forward)
{
    const char *host = http_header(request->headers, "Host");
    if (http_header_count(request->headers, "Host") > 1 ||
        (host && forward->authority &&
         !same_authority(host, forward->authority, proxy->flow->port)))
        return "the request's authority and its Host header differ";
    if (forward->target[0] != '/' &&
        !(text_equal(forward->target, "*") && text_equal(request->method, "OPTIONS")))
        return "the request's target is neither a path nor a URL of this connection's scheme";
    for (const char *at = forward->target; *at; at++)
        if ((uint8_t)*at <= ' ' || *at == 0x7f || *at == '#')
            return "the request's target holds white space or a fragment";
    return NULL;
}

/* Leaves `*value` NULL if there is no such header. False if there are two that disagree. */
static bool find_override(const struct http_headers *headers, const char *const names[],
                          const char **value)
{
    for (size_t i = 0; i < headers->count; i++)
        for (const char *const *name = names; *name; name++) {
            if (!field_reads_as(headers->item[i].name, *name))
                continue;
            if (*value && !text_equal(*value, headers->item[i].value))
                return false;
            *value = headers->item[i].value;
        }
    return true;
}

static bool gets_as_much(struct flow *flow, struct flow_request other, const struct ruling *ruling)
{
    autoruling struct ruling second = {0};
    flow_judge(flow, &other, &second);
    for (size_t i = 0; i < ruling->credential_count; i++) {
        const char *wanted = ruling->credential[i].binding->reference_id;
        bool found = false;
        for (size_t j = 0; j < second.credential_count; j++)
            found |= text_equal(second.credential[j].binding->reference_id, wanted);
        if (!found)
            return false;
    }
    return second.allowed && (second.header_rule || !ruling->header_rule);
}

/* Many servers take the method or the path from a header, so each reading must pass. */
static bool overrides_pass(struct flow *flow, const struct request *request,
                           const struct forward *forward, const struct ruling *ruling)
{
    static const char *const for_method[] = {"x-http-method-override", "x-http-method",
                                             "x-method-override", NULL};
    static const char *const for_path[] = {"x-original-url", "x-rewrite-url", NULL};
    const char *methods[2] = {request->method}, *paths[2] = {forward->target};
    if (!find_override(request->headers, for_method, &methods[1]) ||
        !find_override(request->headers, for_path, &paths[1]))
        return false;
    for (size_t i = 0; i < COUNT_OF(methods) && methods[i]; i++)
        for (size_t j = 0; j < COUNT_OF(paths) && paths[j]; j++) {
            const struct flow_request other = {methods[i], forward->authority, paths[j]};
            if ((i || j) && !gets_as_much(flow, other, ruling))
                return false;
        }
    return true;
}

/* The name that was judged, not the guest's spelling, which a server might not recognise. */
static void rewrite_authority(const struct proxy *proxy, const struct host *host,
                              struct forward *forward)
{
    struct host spelled;
    uint16_t port = 0;
    uint16_t usual = proxy_is_tls(proxy) ? PORT_HTTPS : PORT_HTTP;
    if (!forward->authority ||
        !host_parse_authority(text_slice(forward->authority), &spelled, &port))
        port = proxy->flow->port == usual ? 0 : proxy->flow->port;
    autobuf struct buf text = {0};
    buf_printf(&text, strchr(host->text, ':') ? "[%s]" : "%s", host->text);
    if (port)
        buf_printf(&text, ":%u", port);
    free(forward->authority);
    forward->authority = must_strdup(buf_text(&text));
}

/* Asks for a response that can be read in little memory. A part of a gzip stream cannot be read. */
static void ask_for_legible(struct http_headers *headers)
{
    bool gzip =
        http_header_lists(headers, "Accept-Encoding", "gzip") && !http_header(headers, "Range");
    if (http_header(headers, "Accept-Encoding"))
        http_headers_set(headers, "Accept-Encoding", gzip ? "gzip" : "identity");
    if (http_header(headers, "grpc-accept-encoding"))
        http_headers_set(headers, "grpc-accept-encoding", "identity");
    http_headers_remove(headers, "connect-accept-encoding");
    http_headers_remove(headers, "Sec-WebSocket-Extensions");
}

static bool write_headers(const struct request *request, const struct ruling *ruling,
                          struct forward *out, struct error *err)
{
    const char *length = http_header(request->headers, "Content-Length");
    fields_copy(request->headers, &out->headers);
    if (length)
        http_headers_set(&out->headers, "Content-Length", length);
    if (http_header_lists(request->headers, "TE", "trailers"))
        http_headers_set(&out->headers, "TE", "trailers");
    out->masked = ruling->masked || ruling->credential_count;
    if (out->masked)
        ask_for_legible(&out->headers);
    out->secret_count =
        ruling->credential_count + json_array_size(json_object_get(ruling->header_rule, "headers"));
    return credentials_inject(ruling, out->target, &out->headers, err);
}

static bool route(struct proxy *proxy, const struct request *request, struct ruling *ruling,
                  struct forward *out, struct refusal *refusal)
{
    if (proxy->origin.connected && !ruling->redial)
        return true;
    if (request->origin_busy) {
        *refusal = (struct refusal){421, "Airlock: this connection leads to another host.\n"};
        return false;
    }
    struct error err = {0};
    out->redialled = true;
    if (proxy_dial(proxy, proxy->protocol, &err))
        return true;
    if (err.kind == ERR_DENIED || err.kind == ERR_PRECONDITION)
        flow_refuse(proxy->flow, ruling, "%s", err.text);
    if (err.kind != ERR_DENIED) {
        refusal->status = err.kind == ERR_TIMEOUT ? 504 : 502;
        text_format(refusal->text, sizeof(refusal->text), "Airlock could not reach %s: %s\n%s",
                    out->authority, err.text,
                    err.kind == ERR_PRECONDITION
                        ? "To trust a private authority, start the server with --upstream-ca.\n"
                        : "");
    }
    return false;
}

static bool prepare(struct proxy *proxy, const struct request *request, struct ruling *ruling,
                    struct forward *out, struct refusal *refusal)
{
    struct error err = {0};
    const char *problem = ambiguity(proxy, request, out);
    if (!problem && !overrides_pass(proxy->flow, request, out, ruling))
        problem = "a header overrides the method or path with one that the rules do not cover";
    if (problem || !write_headers(request, ruling, out, &err)) {
        flow_refuse(proxy->flow, ruling, "%s", problem ? problem : err.text);
        return false;
    }
    rewrite_authority(proxy, &ruling->host, out);
    return route(proxy, request, ruling, out, refusal);
}

bool request_admit(struct proxy *proxy, const struct request *request, struct forward *out,
                   struct refusal *refusal)
{
    read_target(proxy, request, out);
    autofree char *as_sent = out->authority ? must_strdup(out->authority) : NULL;
    const struct flow_request asked = {request->method, as_sent, out->target};
    autoruling struct ruling ruling = {0};
    refusal->status = 0;
    flow_judge(proxy->flow, &asked, &ruling);
    bool admitted = ruling.allowed && prepare(proxy, request, &ruling, out, refusal);
    if (!admitted) {
        ruling.credential_count = 0;
        ruling.header_rule = NULL;
    }
    if (!admitted && !refusal->status) {
        refusal->status = 403;
        text_copy(refusal->text, sizeof(refusal->text), ruling.advice);
    }
    flow_log(proxy->flow, &asked, &ruling);
    return admitted;
}

void refuse_malformed(struct proxy *proxy, const struct error *problem, struct refusal *out)
{
    proxy_log_refusal(proxy, problem->text);
    out->status = problem->kind == ERR_LIMIT ? 431 : 400;
    text_format(out->text, sizeof(out->text), "Airlock refused this request: %s\n", problem->text);
}

void refuse_response(const struct error *problem, struct refusal *out)
{
    out->status = 502;
    text_format(out->text, sizeof(out->text), "Airlock could not pass on the response: %s\n",
                problem->text);
}

void refusal_headers(const struct refusal *refusal, struct http_headers *out)
{
    autofree char *length = must_format("%zu", strlen(refusal->text));
    http_headers_set(out, "Content-Type", "text/plain; charset=utf-8");
    http_headers_set(out, "Content-Length", length);
    http_headers_set(out, "Cache-Control", "no-store");
    http_headers_set(out, "X-Content-Type-Options", "nosniff");
}
