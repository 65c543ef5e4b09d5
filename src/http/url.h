/* Request targets, and routes over them. A path is split first and decoded afterwards. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum {
    URL_MAX_SEGMENTS = 64,
    URL_MAX_PARAMETERS = 64,
    ROUTE_MAX_CAPTURES = 4,
};

struct url_parameter {
    const char *key, *value;
};

/* Decoded text holds no NUL, but may not be UTF-8. */
struct url {
    const char *segment[URL_MAX_SEGMENTS]; /* "/a/b" is a and b; a trailing slash is dropped */
    size_t segment_count;
    struct url_parameter parameter[URL_MAX_PARAMETERS];
    size_t parameter_count;
    char *storage;
};

#define autourl __attribute__((cleanup(url_free)))
void url_free(struct url *url);
/* Takes "/path?query", or the same after a scheme and host. Otherwise ERR_INVALID. */
MUST_USE bool url_parse(const char *target, struct url *out, struct error *err);
/* The raw path, which may be empty, and what follows it; NULL for a target of neither form. */
const char *url_without_origin(const char *target);
/* The first value under `key` ("" if it has none), or NULL. */
const char *url_query(const struct url *url, const char *key);

/*
 * Whether the segments from number `first` on are those of `pattern`, such as
 * "/sandboxes/{id}/commands". Each segment in braces matches any text but the empty one, and goes
 * to `captures`, in order.
 */
bool url_matches(const struct url *url, size_t first, const char *pattern,
                 const char *captures[ROUTE_MAX_CAPTURES]);
/* Appends `text` as one path segment or query value. */
void url_encode(struct buf *out, const char *text);
