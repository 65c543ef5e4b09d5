#include "gateway/path.h"

#include "base/text.h"

#include <ctype.h>

enum {
    MAX_DECODINGS = 4
};

static int hex_value(int digit)
{
    return isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10;
}

/* The byte that a "%xx" here stands for, or -1. */
static int escape_at(const char *text)
{
    const unsigned char *at = (const unsigned char *)text;
    if (at[0] != '%' || !isxdigit(at[1]) || !isxdigit(at[2]))
        return -1;
    return 16 * hex_value(at[1]) + hex_value(at[2]);
}

/* Decodes in place, as often as a chain of servers might. False if a control character results. */
static bool decode_fully(char *path)
{
    for (int round = 0; round < MAX_DECODINGS; round++) {
        const char *from = path;
        char *to = path;
        while (*from) {
            int escaped = escape_at(from);
            int byte = escaped < 0 ? (unsigned char)*from : escaped;
            if (iscntrl(byte))
                return false;
            from += escaped < 0 ? 1 : 3;
            *to++ = (char)byte;
        }
        *to = 0;
        if (to == from)
            return true;
    }
    return false;
}

/* Steps over one segment of a decoded path, and gives what the laxest server would keep of it. */
static bool next_segment(const char **at, struct slice *out)
{
    while (**at) {
        *at += strspn(*at, "/\\");
        *out = (struct slice){(const uint8_t *)*at, strcspn(*at, "/\\;?#")};
        *at += strcspn(*at, "/\\");
        if (out->size)
            return true;
    }
    return false;
}

/* The decoded path, to be freed; NULL if it is not plain. */
static char *decode_plain(const char *target)
{
    autofree char *path = must_strndup(target, strcspn(target, "?"));
    /* Overlong UTF-8 and "%u002e" are two more ways to write a dot. */
    if (path[0] != '/' || strchr(path, '#') || !decode_fully(path) ||
        !utf8_valid(text_slice(path)) || strcasestr(path, "%u00"))
        return NULL;
    const char *at = path;
    for (struct slice segment; next_segment(&at, &segment);)
        if (strspn((const char *)segment.data, ". ") >= segment.size)
            return NULL;
    return pointer_move(&path);
}

bool path_is_plain(const char *target)
{
    autofree char *path = decode_plain(target);
    return path != NULL;
}

bool path_prefix_valid(const char *prefix)
{
    for (const char *at = prefix; *at; at++)
        if (!isgraph((unsigned char)*at) || *at == '?')
            return false;
    return strlen(prefix) <= PATH_MAX_PREFIX && path_is_plain(prefix);
}

/* One character. As in RFC 3986, only an unreserved one is the same as its escape. */
static int next_character(const char **at)
{
    int escaped = escape_at(*at);
    if (escaped < 0)
        return (unsigned char)*(*at)++;
    *at += 3;
    return isalnum(escaped) || (escaped && strchr("-._~", escaped)) ? escaped : 0x100 | escaped;
}

bool path_surely_under(const char *target, const char *prefix)
{
    const char *end = prefix + strlen(prefix);
    if (end > prefix && end[-1] == '/')
        end--;
    const char *at = target;
    while (prefix < end)
        if (next_character(&prefix) != next_character(&at))
            return false;
    return (!*at || *at == '/' || *at == '?') && path_is_plain(target);
}

/* Windows drops a name's trailing dots and spaces. */
static struct slice trimmed(struct slice segment)
{
    while (segment.size && strchr(". ", segment.data[segment.size - 1]))
        segment.size--;
    return segment;
}

bool path_possibly_under(const char *target, const char *prefix)
{
    autofree char *path = decode_plain(target);
    autofree char *start = decode_plain(prefix);
    if (!path || !start)
        return true;
    const char *in_path = path, *in_start = start;
    for (struct slice wanted, found; next_segment(&in_start, &wanted);) {
        if (!next_segment(&in_path, &found))
            return false;
        size_t size = trimmed(wanted).size;
        if (size != trimmed(found).size ||
            strncasecmp((const char *)wanted.data, (const char *)found.data, size) != 0)
            return false;
    }
    return true;
}
