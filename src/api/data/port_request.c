#include "api/data/port_request.h"

#include "base/text.h"
#include "control/session.h"
#include "gateway/proxy/fields.h"
#include "http/url.h"

#include <openssl/crypto.h>

#define PROTOCOL_HEADER "Sec-WebSocket-Protocol"

enum {
    SESSION_PREFIX_SEGMENTS = 4
};

static const char *const withheld_names[] = {
    /* Meant for us. */
    "airlock-traffic-token",
    "e2b-traffic-access-token",
    "e2b-sandbox-id",
    "e2b-sandbox-port",
    "expect",
    /* A server believes these to come from its proxy. */
    "airlock-environment",
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-prefix",
    "x-forwarded-proto",
    "x-real-ip",
};

size_t session_prefix_size(const char *path)
{
    size_t size = 0;
    for (int i = 0; i < SESSION_PREFIX_SEGMENTS && path[size] == '/'; i++)
        size += 1 + strcspn(path + size + 1, "/?#");
    return size;
}

bool asks_for_websocket(const struct http_head *head)
{
    return head->upgrade && !head->version_1_0 && text_equal(head->method, "GET") &&
           !head->chunked && !head->content_length &&
           http_header_lists(&head->headers, "Upgrade", "websocket");
}

static bool is_attach_token(struct slice item)
{
    return text_starts((const char *)item.data, ATTACH_TOKEN_PREFIX);
}

struct slice sole_token_protocol(const struct http_head *head)
{
    struct http_items items = {&head->headers, PROTOCOL_HEADER};
    struct slice token = {0};
    while (http_next_item(&items, &token))
        if (!is_attach_token(token))
            return (struct slice){0};
    return token;
}

static void put_other_protocols(struct buf *out, const struct http_headers *headers)
{
    autobuf struct buf list = {0};
    struct http_items items = {headers, PROTOCOL_HEADER};
    for (struct slice item; http_next_item(&items, &item);)
        if (!is_attach_token(item))
            buf_printf(&list, "%s%.*s", list.size ? ", " : "", (int)item.size, item.data);
    if (list.size)
        http_put_header(out, PROTOCOL_HEADER, buf_text(&list));
}

static bool is_withheld(const struct port_request *request, const struct http_header *header)
{
    for (size_t i = 0; i < COUNT_OF(withheld_names); i++)
        if (field_reads_as(header->name, withheld_names[i]))
            return true;
    /* These names are in common use, so the value decides. */
    if (field_reads_as(header->name, "x-access-token"))
        return strlen(header->value) == strlen(request->agent_token) &&
               CRYPTO_memcmp(header->value, request->agent_token, strlen(header->value)) == 0;
    if (field_reads_as(header->name, "authorization"))
        return request->by_session && strstr(header->value, " " ATTACH_TOKEN_PREFIX);
    return request->by_session && field_reads_as(header->name, "sec-websocket-protocol");
}

static void put_client_headers(struct buf *out, const struct port_request *request)
{
    autoheaders struct http_headers headers = {0};
    fields_copy(&request->head->headers, &headers);
    for (size_t i = 0; i < headers.count; i++)
        if (!is_withheld(request, &headers.item[i]))
            http_put_header(out, headers.item[i].name, headers.item[i].value);
    if (request->by_session)
        put_other_protocols(out, &headers);
}

/* A connection carries one request, so nothing in a body can pass for a second one. */
static void put_framing(struct buf *out, const struct http_head *head)
{
    if (head->chunked)
        http_put_header(out, "Transfer-Encoding", "chunked");
    else if (http_header(&head->headers, "Content-Length"))
        http_put_length(out, head->content_length);
    bool upgrades = asks_for_websocket(head);
    if (upgrades)
        http_put_header(out, "Upgrade", "websocket");
    http_put_header(out, "Connection", upgrades ? "Upgrade" : "close");
}

void port_request_put(struct buf *out, const struct port_request *request)
{
    const struct http_head *head = request->head;
    const char *path = url_without_origin(head->target);
    autofree char *prefix = must_strndup(path, request->by_session ? session_prefix_size(path) : 0);
    path += strlen(prefix);
    autofree char *target = must_format("%s%s", *path == '/' ? "" : "/", path);
    const char *given_host = http_header(&head->headers, "Host");
    const char *host = request->host ? request->host : given_host;

    http_put_request_line(out, head->method, target);
    http_put_header(out, "Host", host ? host : "localhost");
    put_client_headers(out, request);
    http_put_header(out, "X-Forwarded-For", request->client_address);
    http_put_header(out, "X-Forwarded-Proto", request->scheme);
    if (given_host)
        http_put_header(out, "X-Forwarded-Host", given_host);
    if (*prefix)
        http_put_header(out, "X-Forwarded-Prefix", prefix);
    if (request->environment)
        http_put_header(out, ENVIRONMENT_HEADER, request->environment);
    put_framing(out, head);
    http_put_end(out);
}
