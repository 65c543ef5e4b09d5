/* The start line and headers of an HTTP/1.1 message: as parsed, and as written. */
#pragma once

#include "base/buf.h"

enum {
    HTTP_MAX_HEAD_SIZE = 64 * KIB,
    HTTP_MAX_TARGET_SIZE = 16 * KIB,
    HTTP_MAX_HEADERS = 128,
};

/* Neither part holds CR, LF or NUL. The value is trimmed, and may not be UTF-8. */
struct http_header {
    char *name;
    char *value;
};

struct http_headers {
    struct http_header *item;
    size_t count;
};

struct http_head {
    const char *method; /* of a request */
    char *target;       /* of a request, as sent */
    int status;         /* of a response */
    struct http_headers headers;
    bool version_1_0;
    bool keep_alive;
    bool upgrade; /* another protocol follows this message, if the peer agrees */
    bool chunked;
    uint64_t content_length; /* 0 if absent */
};

#define autoheaders __attribute__((cleanup(http_headers_free)))
void http_headers_free(struct http_headers *headers);
/* These copy their text, and have no limit of their own. Setting replaces all of that name. */
void http_headers_add(struct http_headers *headers, struct slice name, struct slice value);
void http_headers_set(struct http_headers *headers, const char *name, const char *value);
void http_headers_remove(struct http_headers *headers, const char *name);
void http_head_free(struct http_head *head);

/* The first value under `name`, in any letter case; or NULL. */
const char *http_header(const struct http_headers *headers, const char *name);
size_t http_header_count(const struct http_headers *headers, const char *name);

/* Without the spaces and tabs around it. */
struct slice http_trimmed(const char *text, size_t size);

/* Walks the comma-separated items of every header of one name. Set `headers` and `name` only. */
struct http_items {
    const struct http_headers *headers;
    const char *name;
    size_t next_header;
    const char *at;
};

/* Items come trimmed, with their parameters, and never empty. */
bool http_next_item(struct http_items *items, struct slice *out);
/* Whether a list header has this item, in any letter case, other than with the parameter q=0. */
bool http_header_lists(const struct http_headers *headers, const char *name, const char *item);

/*
 * Each appends one line. Control characters in a value become spaces, so no text can add a header.
 * A head ends with http_put_end.
 */
void http_put_request_line(struct buf *out, const char *method, const char *target);
void http_put_status_line(struct buf *out, int status);
void http_put_header(struct buf *out, const char *name, const char *value);
void http_put_headers(struct buf *out, const struct http_headers *headers);
void http_put_length(struct buf *out, uint64_t content_length);
void http_put_end(struct buf *out);
/* Appends one chunk of a chunked body; nothing if `data` is empty. */
void http_put_chunk(struct buf *out, struct slice data);
/* `trailers` may be NULL. */
void http_put_last_chunk(struct buf *out, const struct http_headers *trailers);
