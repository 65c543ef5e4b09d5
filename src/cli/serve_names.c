#include "cli/serve_names.h"

#include "base/log.h"
#include "base/text.h"

#include <strings.h>

/* Under a wildcard. On the data plane "api." is E2B's management API, so it needs another label. */
#define MANAGEMENT_LABEL "api"
#define DATA_LABEL "sandbox"

enum {
    PEM_FILE_MAX_SIZE = MIB,
    HTTP_PORT = 80,
    HTTPS_PORT = 443,
};

void naming_flags_free(struct naming_flags *flags)
{
    arguments_free(&flags->certificate_files);
    arguments_free(&flags->key_files);
}

/* Leaves out a port that is 0 or `implied_port`. */
static void format_authority(char out[AUTHORITY_TEXT_SIZE], const char *host, uint16_t port,
                             uint16_t implied_port)
{
    text_format(out, AUTHORITY_TEXT_SIZE, strchr(host, ':') ? "[%s]" : "%s", host);
    size_t size = strlen(out);
    if (port && port != implied_port)
        text_format(out + size, AUTHORITY_TEXT_SIZE - size, ":%u", port);
}

static void format_origin(char out[ORIGIN_SIZE], bool secure, const char *host, uint16_t port)
{
    char authority[AUTHORITY_TEXT_SIZE];
    format_authority(authority, host, port, secure ? HTTPS_PORT : HTTP_PORT);
    text_format(out, ORIGIN_SIZE, "%s://%s", secure ? "https" : "http", authority);
}

static bool read_domain(const char *text, char out[AUTHORITY_TEXT_SIZE], struct error *err)
{
    struct host host;
    uint16_t port = 0;
    const char *name = text_starts(text, "*.") ? text + strlen("*.") : text;
    if (!host_parse_authority(text_slice(name), &host, &port) || host.is_address)
        return fail(err, ERR_INVALID,
                    "--domain takes a name such as sandboxes.example.com, with or without a "
                    ":PORT, not \"%s\"",
                    text);
    format_authority(out, host.text, port, 0);
    return true;
}

static bool read_origin(const char *flag, const char *text, char out[ORIGIN_SIZE],
                        struct error *err)
{
    bool secure = strncasecmp(text, "https://", strlen("https://")) == 0;
    struct host host;
    uint16_t port = 0;
    if (secure || strncasecmp(text, "http://", strlen("http://")) == 0) {
        struct slice authority = text_slice(strchr(text, ':') + strlen("://"));
        while (authority.size && authority.data[authority.size - 1] == '/')
            authority.size--;
        if (host_parse_authority(authority, &host, &port)) {
            format_origin(out, secure, host.text, port);
            return true;
        }
    }
    return fail(err, ERR_INVALID, "%s takes http[s]://HOST[:PORT], with no path, not \"%s\"", flag,
                text);
}

static bool read_certificate(const char *chain_file, const char *key_file, struct certificates *out,
                             struct error *err)
{
    autowipe struct buf chain = {0};
    autowipe struct buf key = {0};
    if (!file_read(AT_FDCWD, chain_file, PEM_FILE_MAX_SIZE, &chain, err) ||
        (key_file && !file_read(AT_FDCWD, key_file, PEM_FILE_MAX_SIZE, &key, err)) ||
        !certificates_add(out, buf_slice(&chain), buf_slice(key_file ? &key : &chain), err))
        return fail_wrap(err, "--tls-cert %s %s --tls-key%s%s", chain_file,
                         key_file ? "with" : "without", key_file ? " " : "",
                         key_file ? key_file : "");
    if (!certificate_is_current(out->context[out->count - 1]))
        log_warning("the certificate in %s has expired or is not valid yet, so clients will "
                    "refuse it",
                    chain_file);
    return true;
}

bool naming_read(const struct naming_flags *flags, struct naming *out, struct error *err)
{
    const struct arguments *chains = &flags->certificate_files, *keys = &flags->key_files;
    if (keys->count && keys->count != chains->count)
        return fail(err, ERR_INVALID, "give one --tls-key for each --tls-cert, in the same order");
    for (size_t i = 0; i < chains->count; i++)
        if (!read_certificate(chains->item[i], keys->count ? keys->item[i] : NULL,
                              &out->certificates, err))
            return false;
    return (!flags->domain || read_domain(flags->domain, out->domain, err)) &&
           (!flags->url || read_origin("--url", flags->url, out->url, err)) &&
           (!flags->data_url || read_origin("--data-url", flags->data_url, out->data_url, err));
}

struct listening {
    char host[HOST_SIZE]; /* an address that this machine can dial */
    uint16_t port;
    bool on_loopback_only;
};

static bool is_loopback(const char *host)
{
    return text_equal(host, "localhost") || text_equal(host, "::1") ||
           (text_starts(host, "127.") && !host[strspn(host, "0123456789.")]);
}

static struct listening listening_at(const char *bound)
{
    const char *colon = strrchr(bound, ':');
    int bracket = *bound == '[';
    struct listening at = {.port = (uint16_t)strtoul(colon + 1, NULL, 10)};
    text_format(at.host, sizeof(at.host), "%.*s", (int)(colon - bound) - 2 * bracket,
                bound + bracket);
    at.on_loopback_only = is_loopback(at.host);
    /* A client cannot connect to "every address". */
    if (text_equal(at.host, "0.0.0.0") || text_equal(at.host, "::"))
        text_copy(at.host, sizeof(at.host), "127.0.0.1");
    return at;
}

/* "" for no domain. */
static char *name_below(const char *label, const char *domain)
{
    return *domain ? must_format("%s.%.*s", label, (int)strcspn(domain, ":"), domain)
                   : must_strdup("");
}

/* The names that a listener could go by, the best first. */
static void list_candidates(const struct names *hosts, const struct listening *at,
                            const char *label, const char *domain, struct names *out)
{
    if (at->on_loopback_only || !is_loopback(at->host))
        names_add(out, at->host);
    if (at->on_loopback_only)
        names_add(out, "localhost");
    autofree char *in_domain = name_below(label, domain);
    names_add(out, in_domain);
    for (size_t i = 0; i < hosts->count; i++) {
        const char *host = hosts->name[i];
        autofree char *name =
            text_starts(host, "*.") ? name_below(label, host + strlen("*.")) : must_strdup(host);
        if (!is_loopback(name))
            names_add(out, name);
    }
    if (is_loopback(at->host)) {
        names_add(out, at->host);
        names_add(out, "localhost");
    }
}

static bool derive_url(const struct certificates *certificates, const struct listening *at,
                       bool data_plane, const char *domain, char out[ORIGIN_SIZE],
                       struct error *err)
{
    autonames struct names hosts = {0};
    autonames struct names candidates = {0};
    autofree char *taken = name_below(MANAGEMENT_LABEL, data_plane ? domain : "");
    certificates_hosts(certificates, &hosts);
    list_candidates(&hosts, at, data_plane ? DATA_LABEL : MANAGEMENT_LABEL, domain, &candidates);
    for (size_t i = 0; i < candidates.count; i++) {
        struct host host;
        if (host_parse(text_slice(candidates.name[i]), &host) && !text_equal(host.text, taken) &&
            certificates_find(certificates, host.text)) {
            format_origin(out, true, host.text, at->port);
            return true;
        }
    }
    return fail(err, ERR_INVALID,
                "no certificate has a subject alternative name that can serve for the %s: add "
                "one, or give %s",
                data_plane ? "data plane" : "management API", data_plane ? "--data-url" : "--url");
}

static void derive_domain(const struct certificates *certificates, uint16_t port,
                          char out[AUTHORITY_TEXT_SIZE])
{
    autonames struct names hosts = {0};
    certificates_hosts(certificates, &hosts);
    for (size_t i = 0; !*out && i < hosts.count; i++) {
        char pattern[HOST_SIZE];
        if (text_starts(hosts.name[i], "*.") &&
            pattern_normalise(pattern, text_slice(hosts.name[i])))
            format_authority(out, pattern + strlen("*."), port, HTTPS_PORT);
    }
}

bool naming_resolve(const struct naming *naming, const char *bound, const char *data_bound,
                    struct server_names *out, struct error *err)
{
    const struct certificates *certificates = &naming->certificates;
    const struct listening management = listening_at(bound), data = listening_at(data_bound);
    bool secure = certificates->count;
    format_origin(out->local_url, secure, management.host, management.port);
    format_origin(out->local_data_url, secure, data.host, data.port);
    text_copy(out->url, ORIGIN_SIZE, *naming->url ? naming->url : out->local_url);
    text_copy(out->data_url, ORIGIN_SIZE,
              *naming->data_url ? naming->data_url : out->local_data_url);
    text_copy(out->domain, sizeof(out->domain), naming->domain);
    if (!secure)
        return true;

    derive_domain(certificates, data.port, out->domain);
    autofree char *guest = name_below("80-guest", out->domain);
    if (*guest && !certificates_find(certificates, guest))
        log_warning("no certificate covers *%s, so clients will refuse guests' ports by name",
                    strchr(guest, '.'));
    return (*naming->url ||
            derive_url(certificates, &management, false, out->domain, out->url, err)) &&
           (*naming->data_url ||
            derive_url(certificates, &data, true, out->domain, out->data_url, err));
}
