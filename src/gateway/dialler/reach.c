#include "gateway/dialler/reach.h"

#include "base/base64.h"
#include "base/io.h"
#include "base/text.h"
#include "gateway/dialler/resolver.h"
#include "http/head.h"

#include <ifaddrs.h>
#include <netinet/tcp.h>

enum {
    KEEPALIVE_IDLE_S = 60,
    KEEPALIVE_INTERVAL_S = 15,
    PROXY_MAX_REPLY = 16 * KIB,
    PROXY_NEXT_ADDRESS_MS = 3000,
};

#define PLATFORM "cloud platform"
#define HOW_TO_OPEN                                                                                \
    "only the server's --allow-private or the organisation's private ranges can open it"

static void interfaces_drop(struct ifaddrs **interfaces)
{
    if (*interfaces)
        freeifaddrs(*interfaces);
}

#define autointerfaces __attribute__((cleanup(interfaces_drop)))

static bool list_interfaces(struct ifaddrs **out, struct error *err)
{
    return getifaddrs(out) == 0 || fail_errno(err, "list the host's addresses");
}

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
    autointerfaces struct ifaddrs *interfaces = NULL;
    if (!resolver_lookup(options, host->text, &found, wait, err) ||
        !list_interfaces(&interfaces, err))
        return false;
    out->ttl_s = found.ttl_s;
    const char *kind = "";
    for (size_t i = 0; i < found.count && out->count < DIALLER_MAX_ADDRESSES; i++)
        if (!(kind = reach_blocked(options, ranges, interfaces, &found.address[i])))
            out->address[out->count++] = found.address[i];
    /* The guest reads this, and has no business knowing the address. */
    return out->count || fail(err, ERR_DENIED, "%s resolves to a blocked address (%s): %s",
                              host->text, kind, how_to_open(kind));
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

static bool connect_to(const struct address *address, uint16_t port, int *out, struct wait wait,
                       struct error *err)
{
    struct sockaddr_storage peer;
    socklen_t size = address_to_socket(address, port, &peer);
    autoclose int fd = socket(peer.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return fail_errno(err, "create a socket");
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* Quiet streams have no deadline, so this is what ends those whose peer has vanished. */
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    if (connect(fd, (struct sockaddr *)&peer, size) < 0 && errno != EINPROGRESS)
        return fail_errno(err, "connect to port %u", port);
    if (!wait_fd(fd, POLLOUT, wait, err))
        return fail_wrap(err, "connect to port %u", port);
    int problem = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof(problem)}) < 0 ||
        (errno = problem))
        return fail_errno(err, "connect to port %u", port);
    *out = fd_move(&fd);
    return true;
}

/* The operator chose it, so the blocks do not apply. */
static bool connect_to_proxy(const struct dialler_options *options, int *out, struct wait wait,
                             struct error *err)
{
    struct resolved found = {{options->proxy.address}, 1};
    if (!options->proxy.is_address &&
        !resolver_lookup(options, options->proxy.text, &found, wait, err))
        return false;
    for (size_t i = 0; i < found.count; i++) {
        struct wait turn = i + 1 < found.count ? wait_within(wait, PROXY_NEXT_ADDRESS_MS) : wait;
        if (connect_to(&found.address[i], options->proxy_port, out, turn, err))
            return true;
    }
    return false;
}

/* Byte by byte, since what follows the head is the origin's. */
static bool read_proxy_status(int fd, uint64_t *status, struct wait wait, struct error *err)
{
    autobuf struct buf head = {0};
    for (size_t line_ends = 0; line_ends < 2;) {
        char byte = 0;
        if (head.size == PROXY_MAX_REPLY)
            return fail(err, ERR_PROTOCOL, "its reply is too long");
        if (!io_read_all(fd, &byte, 1, wait, err))
            return false;
        buf_append(&head, &byte, 1);
        if (byte != '\r')
            line_ends = byte == '\n' ? line_ends + 1 : 0;
    }
    char digits[sizeof("200")] = "";
    if (head.size > strlen("HTTP/1.1 200") && text_starts(buf_text(&head), "HTTP/1."))
        text_copy(digits, sizeof(digits), buf_text(&head) + strlen("HTTP/1.1 "));
    return text_to_number(digits, 999, status) || fail(err, ERR_PROTOCOL, "its reply is not HTTP");
}

static bool open_tunnel(const struct dialler_options *options, const struct host *host,
                        uint16_t port, int *out, struct wait wait, struct error *err)
{
    autofree char *authority =
        must_format(strchr(host->text, ':') ? "[%s]:%u" : "%s:%u", host->text, port);
    autobuf struct buf request = {0};
    http_put_request_line(&request, "CONNECT", authority);
    http_put_header(&request, "Host", authority);
    if (options->proxy_login[0]) {
        autobuf struct buf value = {0};
        buf_append_text(&value, "Basic ");
        base64_encode(&value, text_slice(options->proxy_login));
        http_put_header(&request, "Proxy-Authorization", buf_text(&value));
    }
    http_put_end(&request);

    autoclose int fd = -1;
    uint64_t status = 0;
    if (!connect_to_proxy(options, &fd, wait, err) ||
        !io_write_all(fd, request.data, request.size, wait, err) ||
        !read_proxy_status(fd, &status, wait, err))
        return fail_wrap(err, "the upstream proxy");
    if (status / 100 != 2)
        return fail(err, ERR_CLOSED, "the upstream proxy answered %u", (unsigned)status);
    *out = fd_move(&fd);
    return true;
}

static bool check_address(const struct dialler_options *options, const struct ranges *ranges,
                          const struct host *host, struct error *err)
{
    if (!host->is_address)
        return (options->proxy_port && options->proxy_resolves) ||
               fail(err, ERR_INVALID, "%s must be resolved first", host->text);
    autointerfaces struct ifaddrs *interfaces = NULL;
    if (!list_interfaces(&interfaces, err))
        return false;
    const char *kind = reach_blocked(options, ranges, interfaces, &host->address);
    return !kind || fail(err, ERR_DENIED, "%s is a blocked address (%s): %s", host->text, kind,
                         how_to_open(kind));
}

bool reach_connect(const struct dialler_options *options, const struct ranges *ranges,
                   const struct host *host, uint16_t port, int *out, struct wait wait,
                   struct error *err)
{
    return check_address(options, ranges, host, err) &&
           (options->proxy_port ? open_tunnel(options, host, port, out, wait, err)
                                : connect_to(&host->address, port, out, wait, err));
}
