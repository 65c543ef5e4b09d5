#include "cli/serve_cluster.h"

#include "base/text.h"
#include "control/cluster/cluster.h"

#include <curl/curl.h>
#include <netdb.h>
#include <strings.h>

#define ANY_PORT "5432" /* for finding a route, on which nothing is sent */

enum {
    DRAIN_DEFAULT_MS = 10 * 60 * 1000
};

static bool read_role(const char *role, struct cluster_settings *out, struct error *err)
{
    bool all = !role || strcasecmp(role, "all") == 0;
    out->serves_api = all || strcasecmp(role, "api") == 0;
    out->runs_sandboxes = all || strcasecmp(role, "worker") == 0;
    if (!out->serves_api && !out->runs_sandboxes)
        return fail(err, ERR_INVALID, "--role takes api, worker or all, not \"%s\"", role);
    const struct cluster_access *access = &out->access;
    out->is_member = !all || access->database || access->blobs || access->join_token;
    return !out->is_member || cluster_access_require(access, NEEDS_ALL, err);
}

static bool refuse_workers_flags(const struct cluster_flags *flags, bool is_member,
                                 struct error *err)
{
    const struct {
        const char *name;
        bool given;
    } table[] = {
        {"peer-listen", flags->peer_listen != NULL},
        {"peer-address", flags->peer_address != NULL},
        {"node-name", flags->name != NULL},
        {"lease", flags->lease.given},
        {"drain-on-stop", flags->drain_on_stop},
        {"drain-timeout", flags->drain_timeout.given},
        {"emulate", flags->emulate},
    };
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (table[i].given)
            return fail(err, ERR_INVALID, "--%s is for a cluster's worker, and this is %s",
                        table[i].name,
                        is_member ? "an API replica" : "a single machine, as it has no --database");
    return true;
}

static bool read_hostname(char out[HOST_SIZE], struct error *err)
{
    return gethostname(out, HOST_SIZE) == 0 || fail_errno(err, "read the host's name");
}

static bool read_name(const char *given, char out[WORKER_NAME_MAX + 1], struct error *err)
{
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";
    char hostname[HOST_SIZE];
    if (!given && !read_hostname(hostname, err))
        return false;
    const char *name = given ? given : hostname;
    /* Either would be taken for something else: an id, or an option or a step of a path. */
    if (text_starts(name, WORKER_ID_PREFIX) || !*name || strchr(".-", *name) ||
        name[strspn(name, allowed)] || !text_copy(out, WORKER_NAME_MAX + 1, name))
        return fail(err, ERR_INVALID,
                    "--node-name takes 1 to %d letters, digits, '.', '-' and '_' that do not start "
                    "with '.', '-' or " WORKER_ID_PREFIX ", not \"%s\"",
                    WORKER_NAME_MAX, name);
    return true;
}

static bool is_wildcard(const struct host *host)
{
    return text_equal(host->text, "0.0.0.0") || text_equal(host->text, "::");
}

static bool read_peer_address(const char *text, struct cluster_settings *out, struct error *err)
{
    return !text ||
           (host_parse_authority(text_slice(text), &out->peer_host, &out->peer_port) &&
            !is_wildcard(&out->peer_host)) ||
           fail(err, ERR_INVALID,
                "--peer-address takes the HOST[:PORT] at which API replicas reach this worker, "
                "not \"%s\"",
                text);
}

static bool read_times(const struct cluster_flags *flags, struct cluster_settings *out,
                       struct error *err)
{
    out->lease_ms = flags->lease.given ? flags->lease.seconds * (int64_t)1000 : LEASE_DEFAULT_MS;
    if (out->lease_ms < LEASE_MIN_MS || out->lease_ms > LEASE_MAX_MS)
        return fail(err, ERR_INVALID, "--lease takes a duration from %ds to %dm",
                    LEASE_MIN_MS / 1000, LEASE_MAX_MS / 60000);
    if (!flags->drain_timeout.given) {
        out->drain_ms = flags->drain_on_stop ? DRAIN_DEFAULT_MS : 0;
        return true;
    }
    out->drain_ms = flags->drain_timeout.seconds * (int64_t)1000;
    return (flags->drain_on_stop ||
            fail(err, ERR_INVALID, "--drain-timeout needs --drain-on-stop")) &&
           (out->drain_ms || fail(err, ERR_INVALID, "--drain-timeout must be above 0"));
}

bool cluster_settings_read(const struct cluster_flags *flags, struct cluster_settings *out,
                           struct error *err)
{
    if (!cluster_access_read(&flags->access, &out->access, err) ||
        !read_role(flags->role, out, err))
        return false;
    if (!is_worker(out))
        return refuse_workers_flags(flags, out->is_member, err);
    out->peer_listen = flags->peer_listen;
    out->emulate = flags->emulate;
    return read_name(flags->name, out->name, err) &&
           read_peer_address(flags->peer_address, out, err) && read_times(flags, out, err);
}

/* False for a URL that names a Unix socket, or several hosts. */
static bool find_database_host(const char *database, struct host *out)
{
    CURLU *url = curl_url();
    char *text = NULL;
    uint16_t no_port = 0;
    bool found = curl_url_set(url, CURLUPART_URL, database, CURLU_NON_SUPPORT_SCHEME) == 0 &&
                 curl_url_get(url, CURLUPART_HOST, &text, 0) == 0 &&
                 host_parse_authority(text_slice(text), out, &no_port);
    curl_free(text);
    curl_url_cleanup(url);
    return found;
}

/* Connecting a datagram socket has the kernel choose our address. One on loopback is of no use. */
static bool find_own_address(const struct addrinfo *towards, char out[HOST_SIZE])
{
    autoclose int fd = socket(towards->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct sockaddr_storage own = {0};
    socklen_t size = sizeof(own);
    return fd >= 0 && connect(fd, towards->ai_addr, towards->ai_addrlen) == 0 &&
           getsockname(fd, (struct sockaddr *)&own, &size) == 0 &&
           getnameinfo((struct sockaddr *)&own, size, out, HOST_SIZE, NULL, 0, NI_NUMERICHOST) ==
               0 &&
           !text_starts(out, "127.") && !text_equal(out, "::1");
}

static bool find_route_to(const char *database, int family, char out[HOST_SIZE])
{
    struct host host;
    const struct addrinfo hints = {.ai_family = family, .ai_socktype = SOCK_DGRAM};
    struct addrinfo *addresses = NULL;
    if (!find_database_host(database, &host) ||
        getaddrinfo(host.text, ANY_PORT, &hints, &addresses) != 0)
        return false;
    bool found = false;
    for (const struct addrinfo *next = addresses; next && !found; next = next->ai_next)
        found = find_own_address(next, out);
    freeaddrinfo(addresses);
    return found;
}

bool cluster_peer_address(const struct cluster_settings *settings, const char *bound,
                          char out[WORKER_ADDRESS_SIZE], struct error *err)
{
    struct host host;
    uint16_t port = 0;
    if (!host_parse_authority(text_slice(bound), &host, &port))
        return fail(err, ERR_INVALID, "--peer-listen: others cannot dial %s", bound);
    int family = strchr(host.text, ':') ? AF_UNSPEC : AF_INET;
    if (settings->peer_host.text[0])
        host = settings->peer_host;
    else if (is_wildcard(&host) && !find_route_to(settings->access.database, family, host.text) &&
             !read_hostname(host.text, err))
        return false;
    text_format(out, WORKER_ADDRESS_SIZE, strchr(host.text, ':') ? "[%s]:%u" : "%s:%u", host.text,
                settings->peer_port ? settings->peer_port : port);
    return true;
}
