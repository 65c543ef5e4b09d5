#include "api/console/policy.h"

#include "base/text.h"
#include "gateway/host.h"

#define FIXED_DIRECTIVES                                                                           \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; base-uri 'none'; "   \
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "             \
    "trusted-types 'none'"

static void add_source(struct buf *out, const char *scheme, bool secure, const struct host *host,
                       uint16_t port)
{
    /* A policy cannot spell an IPv6 address or an underscore, which leaves the port to go by. */
    const char *name = strpbrk(host->text, ":_") ? "*" : host->text;
    buf_printf(out, " %s%s://%s", scheme, secure ? "s" : "", name);
    if (port)
        buf_printf(out, ":%u", port);
}

void console_policy(struct buf *out, const struct data_plane *data_plane)
{
    const char *url = data_plane->url;
    const char *authority = url ? strchr(url, ':') + strlen("://") : data_plane->request_host;
    const bool secure = url ? text_starts(url, "https:") : data_plane->secure;
    struct host host;
    uint16_t port = 0;
    buf_append_text(out, FIXED_DIRECTIVES "; connect-src 'self'");
    /* Only what was parsed is written, so that no header can add to the policy. */
    if (!authority || !host_parse_authority(text_slice(authority), &host, &port))
        return;
    add_source(out, "http", secure, &host, url ? port : data_plane->port);
    add_source(out, "ws", secure, &host, url ? port : data_plane->port);
}
