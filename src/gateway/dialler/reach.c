#include "gateway/dialler/reach.h"

#include "base/text.h"
#include "gateway/dialler/interfaces.h"
#include "gateway/dialler/resolver.h"
#include "gateway/dialler/tcp.h"
#include "gateway/dialler/tunnel.h"

#include <ifaddrs.h>

#define PLATFORM "cloud platform"
#define HOW_TO_OPEN                                                                                \
    "only the server's --allow-private or the organisation's private ranges can open it"

static const char *how_to_open(const char *kind)
{
    return text_equal(kind, PLATFORM) ? "nothing can open it" : HOW_TO_OPEN;
}

const char *reach_blocked(const struct dialler_options *options, const struct ranges *ranges,
                          const struct ifaddrs *interfaces, const struct address *address)
{
    if (address_is_platform(address))
        return PLATFORM;
    for (size_t i = 0; i < options->allow_private_count; i++)
        if (cidr_holds(&options->allow_private[i], address))
            return NULL;
    const char *kind = ranges_hold(ranges, address) ? NULL : address_blocked(address);
    for (const struct ifaddrs *each = interfaces; each && !kind; each = each->ifa_next) {
        struct cidr own = {.bits = 8 * sizeof(own.base)};
        if (each->ifa_addr && address_from_socket(each->ifa_addr, &own.base, NULL) &&
            cidr_reaches(&own, address))
            kind = "the host's own";
    }
    return kind;
}

bool reach_resolve(const struct dialler_options *options, const struct ranges *ranges,
                   const struct host *host, struct resolution *out, struct wait wait,
                   struct error *err)
{
    *out = (struct resolution){0};
    if (host->is_address)
        return fail(err, ERR_INVALID, "%s is not a name", host->text);
    if (options->proxy_port && options->proxy_resolves)
        return true;
    struct resolved found;
    autointerfaces struct interfaces own = {0};
    if (!resolver_lookup(options, host->text, &found, wait, err) || !interfaces_hold(&own, err))
        return false;
    out->ttl_s = found.ttl_s;
    const char *kind = "";
    for (size_t i = 0; i < found.count && out->count < DIALLER_MAX_ADDRESSES; i++)
        if (!(kind = reach_blocked(options, ranges, own.first, &found.address[i])))
            out->address[out->count++] = found.address[i];
    /* The guest reads this, and has no business knowing the address. */
    return out->count || fail(err, ERR_DENIED, "%s resolves to a blocked address (%s): %s",
                              host->text, kind, how_to_open(kind));
}

static bool check_address(const struct dialler_options *options, const struct ranges *ranges,
                          const struct host *host, struct error *err)
{
    if (!host->is_address)
        return (options->proxy_port && options->proxy_resolves) ||
               fail(err, ERR_INVALID, "%s must be resolved first", host->text);
    autointerfaces struct interfaces own = {0};
    if (!interfaces_hold(&own, err))
        return false;
    const char *kind = reach_blocked(options, ranges, own.first, &host->address);
    return !kind || fail(err, ERR_DENIED, "%s is a blocked address (%s): %s", host->text, kind,
                         how_to_open(kind));
}

bool reach_connect(const struct dialler_options *options, const struct ranges *ranges,
                   const struct host *host, uint16_t port, int *out, struct wait wait,
                   struct error *err)
{
    return check_address(options, ranges, host, err) &&
           (options->proxy_port ? tunnel_through_proxy(options, host, port, out, wait, err)
                                : tcp_begin(&host->address, port, out, err));
}
