#include "http/url.h"

#include "base/text.h"

#include <ctype.h>
#include <strings.h>

void url_free(struct url *url)
{
    free(url->storage);
    *url = (struct url){0};
}

static bool decode_in_place(char *text, bool plus_is_space, struct error *err)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        char byte = *from;
        if (byte == '+' && plus_is_space) {
            byte = ' ';
        } else if (byte == '%') {
            if (!isxdigit((uint8_t)from[1]) || !isxdigit((uint8_t)from[2]))
                return fail(err, ERR_INVALID, "a %% in the URL is not followed by two hex digits");
            byte = (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
            if (!byte)
                return fail(err, ERR_INVALID, "the URL holds a NUL");
            from += 2;
        }
        *to++ = byte;
    }
    *to = '\0';
    return true;
}

static bool split_path(char *path, struct url *out, struct error *err)
{
    while (path && *path) {
        char *segment = strsep(&path, "/");
        if (out->segment_count == URL_MAX_SEGMENTS)
            return fail(err, ERR_INVALID, "the path has more than %d segments", URL_MAX_SEGMENTS);
        if (!decode_in_place(segment, false, err))
            return false;
        out->segment[out->segment_count++] = segment;
    }
    return true;
}

static bool split_query(char *query, struct url *out, struct error *err)
{
    while (query) {
        char *value = strsep(&query, "&");
        if (!*value)
            continue;
        char *key = strsep(&value, "=");
        if (out->parameter_count == URL_MAX_PARAMETERS)
            return fail(err, ERR_INVALID, "the query has more than %d parts", URL_MAX_PARAMETERS);
        if (!decode_in_place(key, true, err) || (value && !decode_in_place(value, true, err)))
            return false;
        out->parameter[out->parameter_count++] = (struct url_parameter){key, value ? value : ""};
    }
    return true;
}

const char *url_without_origin(const char *target)
{
    if (strncasecmp(target, "http://", strlen("http://")) != 0 &&
        strncasecmp(target, "https://", strlen("https://")) != 0)
        return *target == '/' ? target : NULL;
    target += strcspn(target, "/") + strlen("//");
    return target + strcspn(target, "/?#");
}

bool url_parse(const char *target, struct url *out, struct error *err)
{
    *out = (struct url){0};
    target = url_without_origin(target);
    if (!target)
        return fail(err, ERR_INVALID, "the URL must start with a slash");
    target += *target == '/';
    out->storage = must_strndup(target, strcspn(target, "#"));
    char *query = out->storage;
    char *path = strsep(&query, "?");
    if (split_path(path, out, err) && split_query(query, out, err))
        return true;
    url_free(out);
    return false;
}

const char *url_query(const struct url *url, const char *key)
{
    for (size_t i = 0; i < url->parameter_count; i++)
        if (text_equal(url->parameter[i].key, key))
            return url->parameter[i].value;
    return NULL;
}

bool url_matches(const struct url *url, size_t first, const char *pattern,
                 const char *captures[ROUTE_MAX_CAPTURES])
{
    size_t index = first;
    for (size_t captured = 0; pattern[0] == '/' && pattern[1]; index++) {
        size_t size = strcspn(++pattern, "/");
        if (index >= url->segment_count)
            return false;
        const char *segment = url->segment[index];
        if (*pattern == '{' && *segment && captured < ROUTE_MAX_CAPTURES)
            captures[captured++] = segment;
        else if (strlen(segment) != size || memcmp(segment, pattern, size) != 0)
            return false;
        pattern += size;
    }
    return index == url->segment_count;
}

void url_encode(struct buf *out, const char *text)
{
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        bool plain = *at < 0x80 && (isalnum(*at) || strchr("-._~", *at));
        buf_printf(out, plain ? "%c" : "%%%02X", *at);
    }
}
