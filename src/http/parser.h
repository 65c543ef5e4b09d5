/*
 * A strict HTTP/1.1 parser for requests or responses, which does no I/O and holds no body. Whatever
 * two parsers could read differently is refused: bare CR or LF, folded headers, unclear framing.
 */
#pragma once

#include "base/error.h"
#include "http/head.h"

enum http_side {
    HTTP_REQUESTS,
    HTTP_RESPONSES,
};

enum http_part_type {
    HTTP_PART_NONE, /* all input was used; more is needed */
    HTTP_PART_HEAD,
    HTTP_PART_BODY,
    HTTP_PART_END, /* a further call starts on the next message */
};

struct http_part {
    enum http_part_type type;
    struct slice body; /* points into the input */
};

struct http_parser;

struct http_parser *http_parser_new(enum http_side side);
void http_parser_free(struct http_parser *parser);
/* The next response answers a HEAD request, so it has no body whatever its headers say. */
void http_parser_expect_no_body(struct http_parser *parser);

/*
 * Takes the next part from the front of `*input`, which may be empty. Failure is final:
 * ERR_PROTOCOL, ERR_LIMIT or ERR_UNSUPPORTED.
 */
MUST_USE bool http_parse(struct http_parser *parser, struct slice *input, struct http_part *out,
                         struct error *err);
/* The stream has ended. That is the end of a response without framing, and otherwise ERR_CLOSED. */
MUST_USE bool http_parse_end(struct http_parser *parser, struct http_part *out, struct error *err);

/* Complete after HTTP_PART_HEAD and HTTP_PART_END respectively; valid until the next message. */
const struct http_head *http_parser_head(const struct http_parser *parser);
const struct http_headers *http_parser_trailers(const struct http_parser *parser);
