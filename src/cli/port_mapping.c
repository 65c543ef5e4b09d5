#include "cli/port_mapping.h"

#include "base/text.h"

#define DEFAULT_HOST "127.0.0.1"

/* Cuts the last part off `*rest`, which is NULL once nothing is left. */
static const char *cut_last(char **rest)
{
    char *colon = strrchr(*rest, ':');
    if (!colon || strchr(colon, ']'))
        return pointer_move((void *)rest);
    *colon = '\0';
    return colon + 1;
}

static bool ends_in_number(const char *text)
{
    const char *colon = strrchr(text, ':');
    const char *last = colon ? colon + 1 : text;
    return !last[strspn(last, "0123456789")];
}

bool port_mapping_parse(const char *text, struct port_mapping *out, struct error *err)
{
    autofree char *copy = must_strdup(text);
    char *host = copy;
    uint64_t remote = 0;
    bool valid = text_to_number(cut_last(&host), UINT16_MAX, &remote) && remote;
    uint64_t local = remote;
    if (host && ends_in_number(host)) {
        const char *digits = cut_last(&host);
        valid = valid && text_to_number(digits[0] ? digits : "0", UINT16_MAX, &local);
    }
    /* An empty host would mean every address, which has to be asked for. */
    bool has_host = host && host[0];
    valid = valid && (!has_host || host[0] == '[' || !strchr(host, ':'));
    out->remote = (uint16_t)remote;
    return (valid && text_format(out->local, sizeof(out->local), "%s:%u",
                                 has_host ? host : DEFAULT_HOST, (unsigned)local)) ||
           fail(
               err, ERR_INVALID,
               "'%s' is not [ADDR:][LOCAL:]REMOTE with ports up to 65535, such as 8080, 9000:80 or "
               "[::1]:0:80",
               text);
}
