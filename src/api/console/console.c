#include "api/console/console.h"

#include "api/address.h"
#include "api/console/assets.h"
#include "api/console/policy.h"
#include "api/problem.h"
#include "api/respond.h"
#include "base/digest.h"
#include "base/text.h"

#define HOME "/console/"

enum {
    STATUS_FOUND = 302,
    STATUS_UNCHANGED = 304,
};

static const char *media_type_of(const char *path)
{
    static const struct {
        const char *ending, *type;
    } types[] = {
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".svg", "image/svg+xml"},
        {".png", "image/png"},
        {".txt", TEXT_MEDIA_TYPE},
    };
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < COUNT_OF(types); i++)
        if (text_equal(ending, types[i].ending))
            return types[i].type;
    return "application/octet-stream";
}

/* The path is compared undecoded, so that each file has one address. */
static const struct asset *find_asset(const char *path)
{
    for (const struct asset *asset = console_assets; asset->path; asset++)
        if (text_equal(asset->path, path[0] ? path : "index.html"))
            return asset;
    return NULL;
}

static void add_guards(const struct native *native, struct http_exchange *exchange)
{
    autobuf struct buf policy = {0};
    console_policy(
        &policy, &(struct data_plane){native->settings->data_url, exchange_is_secure(exchange),
                                      exchange_header(exchange, "Host"), native->data_plane_port});
    exchange_add_header(exchange, "Content-Security-Policy", buf_text(&policy));
    exchange_add_header(exchange, "Referrer-Policy", "no-referrer");
    exchange_add_header(exchange, "Cross-Origin-Opener-Policy", "same-origin");
    exchange_add_header(exchange, "Cross-Origin-Resource-Policy", "same-origin");
    exchange_add_header(exchange, "Cache-Control", "no-cache");
}

/* A proxy that compresses makes the tag weak, by a prefix. */
static bool client_has(const struct http_exchange *exchange, const char *tag)
{
    struct http_items items = {&exchange->head->headers, "If-None-Match"};
    for (struct slice item; http_next_item(&items, &item);)
        if (memmem(item.data, item.size, tag, strlen(tag)) || (item.size == 1 && *item.data == '*'))
            return true;
    return false;
}

static void send_asset(struct http_exchange *exchange, const struct asset *asset)
{
    const struct slice bytes = {asset->start, (size_t)(asset->end - asset->start)};
    char digest[DIGEST_SIZE];
    digest_bytes(digest, bytes);
    autofree char *tag = must_format("\"%s\"", digest);
    exchange_add_header(exchange, "ETag", tag);
    if (client_has(exchange, tag))
        exchange_respond(exchange, STATUS_UNCHANGED, NULL, (struct slice){0});
    else
        exchange_respond(exchange, STATUS_OK, media_type_of(asset->path), bytes);
}

static void serve(struct http_exchange *exchange, const char *path)
{
    const struct asset *asset = text_starts(path, HOME) ? find_asset(path + strlen(HOME)) : NULL;
    if (asset) {
        send_asset(exchange, asset);
    } else if (text_starts(path, HOME)) {
        exchange_respond(exchange, STATUS_NOT_FOUND, TEXT_MEDIA_TYPE,
                         text_slice("the console has no such file"));
    } else {
        exchange_add_header(exchange, "Location", HOME);
        exchange_respond(exchange, STATUS_FOUND, NULL, (struct slice){0});
    }
}

/* To the API's clients, the root stays a route that does not exist. */
static bool is_from_browser(const struct http_exchange *exchange)
{
    return http_header_lists(&exchange->head->headers, "Accept", "text/html") &&
           !exchange_header(exchange, "Authorization");
}

bool console_answer(const struct native *native, struct http_exchange *exchange)
{
    if (!text_equal(exchange->method, "GET") && !text_equal(exchange->method, "HEAD"))
        return false;
    const char *target = url_without_origin(exchange->head->target);
    autofree char *path = must_strndup(target, strcspn(target, "?"));
    if (!text_starts(path, HOME) && !text_equal(path, "/console") &&
        !(text_equal(path, "/") && is_from_browser(exchange)))
        return false;
    /* Behind a proxy, a guest's name may be one origin for both listeners. */
    struct guest_address guest;
    if (guest_address_of(&exchange->head->headers, native->settings->domain, &guest))
        return false;
    add_guards(native, exchange);
    serve(exchange, path);
    return true;
}
