#include "api/address.h"

#include "base/text.h"
#include "store/records.h"

#include <ctype.h>
#include <strings.h>

enum {
    UUID_DIGITS = 32,
    HOST_SIZE = 256,
};

void id_compact(const char *id, char out[ID_SIZE])
{
    const char *underscore = strchr(id, '_');
    size_t size = 0;
    for (const char *at = underscore ? underscore + 1 : id; *at && size < ID_SIZE - 1; at++)
        if (*at != '-')
            out[size++] = *at;
    out[size] = '\0';
}

bool id_expand(const char *text, const char *prefix, char out[ID_SIZE])
{
    bool fits = true;
    if (strlen(text) == UUID_DIGITS)
        text_format(out, ID_SIZE, "%s%.8s-%.4s-%.4s-%.4s-%s", prefix, text, text + 8, text + 12,
                    text + 16, text + 20);
    else
        fits = text_copy(out, ID_SIZE, text);
    for (char *at = out; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (fits && id_valid(out, prefix))
        return true;
    out[0] = '\0';
    return false;
}

/* Without its port and a trailing dot. */
static void bare_host(const char *authority, char out[HOST_SIZE])
{
    size_t size = authority ? strcspn(authority, ":") : 0;
    size -= size && authority[size - 1] == '.';
    text_format(out, HOST_SIZE, "%.*s", size < HOST_SIZE ? (int)size : 0, size ? authority : "");
}

/* Cuts the first label off the Host, and tells whether the rest is the domain. */
static bool split_host(const struct http_headers *headers, const char *domain,
                       char label[HOST_SIZE])
{
    char wanted[HOST_SIZE];
    bare_host(domain, wanted);
    bare_host(http_header(headers, "Host"), label);
    char *dot = strchr(label, '.');
    if (dot)
        *dot = '\0';
    return dot && strcasecmp(dot + 1, wanted) == 0;
}

bool addressed_to_api(const struct http_headers *headers, const char *domain)
{
    char label[HOST_SIZE];
    return split_host(headers, domain, label) && strcasecmp(label, "api") == 0;
}

static void fill(const char *id, const char *port, struct guest_address *out)
{
    *out = (struct guest_address){0};
    for (size_t i = 0; id[i] && i < ID_SIZE - 1; i++)
        out->given_id[i] = (char)(id[i] > ' ' && id[i] <= '~' ? id[i] : '?');
    id_expand(id, SANDBOX_ID_PREFIX, out->sandbox_id);
    uint64_t number = 0;
    out->port = text_to_number(port, UINT16_MAX, &number) ? (uint16_t)number : 0;
}

bool guest_address_of(const struct http_headers *headers, const char *domain,
                      struct guest_address *out)
{
    /* The Host comes first: a page of one sandbox must not be able to show another's as its own. */
    char label[HOST_SIZE];
    bool in_domain = split_host(headers, domain, label);
    size_t digits = strspn(label, "0123456789");
    if (digits && label[digits] == '-') {
        label[digits] = '\0';
        fill(label + digits + 1, label, out);
        if (in_domain || out->sandbox_id[0])
            return true;
    }
    const char *id = http_header(headers, "E2b-Sandbox-Id");
    const char *port = http_header(headers, "E2b-Sandbox-Port");
    if (id)
        fill(id, port ? port : "", out);
    return id != NULL;
}
