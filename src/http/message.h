/* Reads HTTP messages from a stream, one after another, through a buffer of fixed size. */
#pragma once

#include "http/parser.h"
#include "http/stream.h"

struct http_reader {
    struct stream *stream; /* borrowed */
    struct http_parser *parser;
    struct buf inbox;
    struct slice unread; /* the part of `inbox` that the parser has not had */
    bool in_body;
};

#define autoreader __attribute__((cleanup(http_reader_free)))
struct http_reader http_reader_on(struct stream *stream, enum http_side side);
void http_reader_free(struct http_reader *reader);

/* The previous body must have been read to its end. `*out` is valid until the next head. */
MUST_USE bool http_read_head(struct http_reader *reader, const struct http_head **out,
                             struct wait wait, struct error *err);
/* The next piece of the body, valid until the next call; empty only at the end. */
MUST_USE bool http_read_body(struct http_reader *reader, struct slice *out, struct wait wait,
                             struct error *err);
/* Appends the rest of the body. More than `max_size` bytes are ERR_LIMIT. */
MUST_USE bool http_read_whole_body(struct http_reader *reader, size_t max_size, struct buf *out,
                                   struct wait wait, struct error *err);
