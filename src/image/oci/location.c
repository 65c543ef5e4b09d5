#include "image/oci/location.h"

#include "base/text.h"

#include <curl/curl.h>

enum {
    HTTP_PORT = 80,
    HTTPS_PORT = 443,
};

static void url_drop(CURLU **url)
{
    curl_url_cleanup(*url);
}

static char *part_of(CURLU *url, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    curl_url_get(url, part, &text, flags);
    char *copy = must_strdup(text ? text : "");
    curl_free(text);
    return copy;
}

static bool take_origin(CURLU *url, struct origin *out, struct error *err)
{
    autofree char *scheme = part_of(url, CURLUPART_SCHEME, 0);
    autofree char *host = part_of(url, CURLUPART_HOST, 0);
    autofree char *port = part_of(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    autofree char *authority = must_format("%s:%s", host, port);
    out->secure = text_equal(scheme, "https");
    if (!out->secure && !text_equal(scheme, "http"))
        return fail(err, ERR_PROTOCOL, "its URL is neither HTTP nor HTTPS");
    if (!host_parse_authority(text_slice(authority), &out->host, &out->port) || !out->port)
        return fail(err, ERR_PROTOCOL, "its URL has no valid host and port");
    text_copy(out->name, sizeof(out->name),
              out->port == (out->secure ? HTTPS_PORT : HTTP_PORT) ? host : authority);
    return true;
}

bool location_move(struct location *location, const char *url, struct error *err)
{
    __attribute__((cleanup(url_drop))) CURLU *parsed = curl_url();
    CURLUcode problem = location->url ? curl_url_set(parsed, CURLUPART_URL, location->url, 0) : 0;
    if (problem || (problem = curl_url_set(parsed, CURLUPART_URL, url, CURLU_DISALLOW_USER)))
        return fail(err, ERR_PROTOCOL, "its URL cannot be used: %s", curl_url_strerror(problem));
    struct origin origin;
    autofree char *whole = part_of(parsed, CURLUPART_URL, 0);
    if (strlen(whole) > LOCATION_MAX_SIZE)
        return fail(err, ERR_LIMIT, "its URL is longer than %d bytes", LOCATION_MAX_SIZE);
    if (!take_origin(parsed, &origin, err))
        return false;
    free(location->url);
    *location = (struct location){pointer_move(&whole), origin};
    return true;
}

void location_free(struct location *location)
{
    free(pointer_move(&location->url));
}

bool origin_equal(const struct origin *a, const struct origin *b)
{
    return a->secure == b->secure && a->port == b->port && text_equal(a->host.text, b->host.text);
}
