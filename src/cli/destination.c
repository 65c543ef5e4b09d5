#include "cli/destination.h"

#include "base/text.h"

#include <strings.h>

#define SEPARATORS ", \t\r\n"
#define SCHEME_MARK "://"
#define DIGITS "0123456789"

static const struct url_scheme {
    const char *name;
    uint16_t port;
    bool has_paths; /* that the gateway can see */
} schemes[] = {
    {"https", 443, true}, {"http", 80, true}, {"wss", 443, true}, {"ws", 80, true},
    {"ssh", 22},          {"git", 9418},      {"postgres", 5432}, {"postgresql", 5432},
    {"mysql", 3306},      {"redis", 6379},    {"mongodb", 27017},
};

bool destinations_split(const struct arguments *arguments, struct names *out, struct error *err)
{
    for (size_t i = 0; i < arguments->count; i++) {
        autofree char *list = must_strdup(arguments->item[i]);
        size_t before = out->count;
        char *rest = NULL;
        for (char *item = strtok_r(list, SEPARATORS, &rest); item;
             item = strtok_r(NULL, SEPARATORS, &rest))
            names_add(out, item);
        if (out->count == before)
            return fail(err, ERR_INVALID, "a destination is empty");
    }
    return true;
}

static struct url_scheme find_scheme(const char *name)
{
    /* Package managers write git+https. */
    const char *plus = strrchr(name, '+');
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (strcasecmp(plus ? plus + 1 : name, schemes[i].name) == 0)
            return schemes[i];
    return (struct url_scheme){name};
}

/* Takes a :PORT off the end of `text`. */
static bool take_port(char *text, struct destination *out, struct error *err)
{
    char *colon = strrchr(text, ':');
    uint64_t port = 0;
    if (!colon)
        return true;
    if (!text_to_number(colon + 1, UINT16_MAX, &port) || !port)
        return fail(err, ERR_INVALID, "a port is a number from 1 to %d", UINT16_MAX);
    *colon = '\0';
    out->port = (uint16_t)port;
    return true;
}

static bool is_range(const char *text)
{
    const char *slash = strchr(text, '/');
    if (!slash || !slash[1] || slash[1 + strspn(slash + 1, DIGITS ".:")])
        return false;
    autofree char *base = must_strndup(text, (size_t)(slash - text));
    struct address address;
    return address_parse(base, &address);
}

static bool parse_range(char *text, struct destination *out, struct error *err)
{
    struct cidr range;
    if (!take_port(strchr(text, '/'), out, err))
        return false;
    if (!cidr_parse(text, &range))
        return fail(
            err, ERR_INVALID,
            "a range ends in its prefix's length, such as /24: at most 32, or 128 for IPv6");
    out->kind = "cidr";
    cidr_format(out->subject, &range);
    return true;
}

static bool parse_address(const char *text, struct destination *out)
{
    size_t size = strlen(text);
    bool bracketed = size > 2 && text[0] == '[' && text[size - 1] == ']';
    autofree char *bare = bracketed ? must_strndup(text + 1, size - 2) : must_strdup(text);
    struct address address;
    if (!address_parse(bare, &address))
        return false;
    out->kind = "ip";
    address_format(out->subject, &address);
    return true;
}

static bool explain_bad_host(const char *host, struct error *err)
{
    for (const char *at = host; *at; at++)
        if ((uint8_t)*at > 0x7f)
            return fail(err, ERR_INVALID, "write an international name in its xn-- form");
    if (host[0] == '.' || strchr(host, '*'))
        return fail(err, ERR_INVALID,
                    "a wildcard is written *.example.com, and * alone stands for everything");
    return fail(err, ERR_INVALID,
                "expected a name, an address or a range, such as example.com, example.com:8443, "
                "192.0.2.1 or 192.0.2.0/24");
}

static bool parse_authority(char *text, struct destination *out, struct error *err)
{
    if (parse_address(text, out))
        return true;
    if (!take_port(text, out, err))
        return false;
    if (parse_address(text, out))
        return true;
    out->kind = text[0] == '*' ? "wildcard_domain" : "domain";
    return pattern_normalise(out->subject, text_slice(text)) || explain_bad_host(text, err);
}

static bool parse_path(char *path, struct destination *out, struct error *err)
{
    size_t size = strcspn(path, "?#");
    size_t bare = size;
    while (bare && path[bare - 1] == '*')
        bare--;
    if (bare && path[bare - 1] == '/')
        size = bare;
    while (size && path[size - 1] == '/')
        size--;
    path[size] = '\0';
    if (strchr(path, '*'))
        return fail(err, ERR_INVALID, "a path covers all that is below it, and takes no *");
    return !size || (path_prefix_valid(path) && text_copy(out->path, sizeof(out->path), path)) ||
           fail(err, ERR_INVALID,
                "a path has at most %d bytes of ASCII (%%-encode the rest), and no . or .. segment",
                PATH_MAX_PREFIX);
}

/* With its "://", or 0 if there is no scheme. A path or a query may hold a URL of its own. */
static size_t scheme_size(const char *text)
{
    const char *mark = strstr(text, SCHEME_MARK);
    bool leads = mark && mark < text + strcspn(text, "/?#");
    return leads ? (size_t)(mark - text) + strlen(SCHEME_MARK) : 0;
}

static bool parse_location(char *text, struct destination *out, struct error *err)
{
    struct url_scheme scheme = {.has_paths = true};
    size_t skipped = scheme_size(text);
    if (skipped) {
        text[skipped - strlen(SCHEME_MARK)] = '\0';
        scheme = find_scheme(text);
        text += skipped;
    }
    size_t size = strcspn(text, "/?#");
    autofree char *authority = must_strndup(text, size);
    char *at_sign = strrchr(authority, '@');
    if (at_sign && !scheme.name)
        return fail(err, ERR_INVALID, "leave the user out; for SSH, write HOST:22");
    if (!parse_authority(at_sign ? at_sign + 1 : authority, out, err))
        return false;
    out->scheme_port = scheme.port;
    if (scheme.name && !scheme.port && !out->port)
        return fail(err, ERR_INVALID, "this scheme has no usual port, so write one");
    return !scheme.has_paths || parse_path(text + size, out, err);
}

static bool has_password(const char *text)
{
    const char *authority = text + scheme_size(text);
    const char *at_sign = memrchr(authority, '@', strcspn(authority, "/"));
    return at_sign && memchr(authority, ':', (size_t)(at_sign - authority));
}

bool destination_parse(const char *text, struct destination *out, struct error *err)
{
    *out = (struct destination){0};
    if (has_password(text))
        return fail(err, ERR_INVALID,
                    "a destination takes no password: store it with 'airlock secret set'");
    autofree char *copy = must_strdup(text);
    return text_equal(text, "*") ||
           (is_range(copy) ? parse_range(copy, out, err) : parse_location(copy, out, err)) ||
           fail_wrap(err, "'%.200s'", text);
}

json_t *destination_rule(const struct destination *destination, bool denies)
{
    int port = destination->port || denies ? destination->port : destination->scheme_port;
    return json_pack("{ss so* so*}", destination->kind, destination->subject, "ports",
                     port ? json_pack("[i]", port) : NULL, "path_prefixes",
                     destination->path[0] ? json_pack("[s]", destination->path) : NULL);
}

static const char *subject_of(const json_t *rule)
{
    static const char *const kinds[] = {"domain", "wildcard_domain", "ip", "cidr"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (json_text_at(rule, kinds[i]))
            return json_text_at(rule, kinds[i]);
    return json_is_string(rule) ? json_string_value(rule) : "";
}

void destination_format(struct names *out, const json_t *rule)
{
    const char *subject = subject_of(rule);
    const json_t *ports = json_object_get(rule, "ports");
    const json_t *paths = json_object_get(rule, "path_prefixes");
    bool bracketed = strchr(subject, ':') && !strchr(subject, '/') && (ports || paths);
    for (size_t i = 0; i < MAX_OF(json_array_size(ports), 1); i++)
        for (size_t j = 0; j < MAX_OF(json_array_size(paths), 1); j++) {
            const char *path = json_string_value(json_array_get(paths, j));
            json_int_t port = json_integer_value(json_array_get(ports, i));
            autobuf struct buf text = {0};
            buf_printf(&text, bracketed ? "[%s]" : "%s", subject);
            if (port)
                buf_printf(&text, ":%" JSON_INTEGER_FORMAT, port);
            buf_append_text(&text, path ? path : "");
            names_add(out, buf_text(&text));
        }
}
