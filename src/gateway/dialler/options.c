#include "base/text.h"
#include "gateway/dialler/dialler.h"
#include "http/url.h"

enum {
    DNS_PORT = 53,
    PROXY_PORT = 80,
};

bool dialler_add_resolver(struct dialler_options *options, const char *text, struct error *err)
{
    if (options->resolver_count == DIALLER_MAX_RESOLVERS)
        return fail(err, ERR_LIMIT, "there may be at most %d resolvers", DIALLER_MAX_RESOLVERS);
    struct host host = {0};
    uint16_t port = 0;
    if (!address_parse(text, &host.address) &&
        !(host_parse_authority(text_slice(text), &host, &port) && host.is_address))
        return fail(err, ERR_INVALID, "%s is not an address, such as 192.0.2.53 or 192.0.2.53:5353",
                    text);
    options->resolver[options->resolver_count].address = host.address;
    options->resolver[options->resolver_count++].port = port ? port : DNS_PORT;
    return true;
}

bool dialler_allow_private(struct dialler_options *options, const char *text, struct error *err)
{
    if (options->allow_private_count == DIALLER_MAX_PRIVATE)
        return fail(err, ERR_LIMIT, "there may be at most %d private ranges", DIALLER_MAX_PRIVATE);
    if (!cidr_parse(text, &options->allow_private[options->allow_private_count]))
        return fail(err, ERR_INVALID, "%s is not a range, such as 10.1.0.0/16", text);
    options->allow_private_count++;
    return true;
}

static bool set_login(struct dialler_options *options, const char *encoded, int size)
{
    autofree char *path = must_format("/%.*s", size, encoded);
    autourl struct url url = {0};
    struct error ignored;
    return !strpbrk(path + 1, "/?#") && url_parse(path, &url, &ignored) && url.segment_count == 1 &&
           text_format(options->proxy_login, sizeof(options->proxy_login), "%s%s", url.segment[0],
                       strchr(path, ':') ? "" : ":");
}

/* The URL is never quoted, as it may hold a password. */
bool dialler_set_proxy(struct dialler_options *options, const char *url, struct error *err)
{
    static const char scheme[] = "http://";
    if (strncasecmp(url, scheme, strlen(scheme)) != 0)
        return fail(err, ERR_INVALID, "the proxy's URL must start with %s", scheme);
    const char *start = url + strlen(scheme);
    const char *at = strrchr(start, '@');
    options->proxy_login[0] = 0;
    if (at && !set_login(options, start, (int)(at - start)))
        return fail(err, ERR_INVALID,
                    "the proxy's user and password must be percent-encoded, and under %d bytes",
                    DIALLER_LOGIN_SIZE);
    struct slice authority = text_slice(at ? at + 1 : start);
    if (authority.size && authority.data[authority.size - 1] == '/')
        authority.size--;
    uint16_t port = 0;
    if (!host_parse_authority(authority, &options->proxy, &port))
        return fail(err, ERR_INVALID, "the proxy's URL must be http://[USER:PASSWORD@]HOST:PORT");
    options->proxy_port = port ? port : PROXY_PORT;
    return true;
}
