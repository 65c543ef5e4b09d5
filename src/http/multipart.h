/* Parses multipart/form-data (RFC 7578) a piece at a time, in bounded memory. No I/O. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum {
    MULTIPART_HEAD_MAX_SIZE = 16 * KIB /* of each part */
};

enum multipart_event_type {
    MULTIPART_HUNGRY, /* all input is used: feed it more */
    MULTIPART_PART,   /* a part begins */
    MULTIPART_DATA,
    MULTIPART_PART_END,
    MULTIPART_IGNORED, /* `data` came before the first part or after the last */
};

/* `data` is valid until the next call, and the names until the next part. */
struct multipart_event {
    enum multipart_event_type type;
    const char *name;     /* "" if it has none */
    const char *filename; /* likewise; it holds no NUL, but may not be UTF-8 */
    struct slice data;
};

/* Start from {0}. */
struct multipart {
    enum {
        MULTIPART_IN_PREAMBLE,
        MULTIPART_AFTER_DELIMITER,
        MULTIPART_IN_HEAD,
        MULTIPART_IN_PART,
        MULTIPART_IN_EPILOGUE, /* the body may end here, and only here */
    } state;

    /* Its own. */
    struct buf delimiter, input, name, filename;
    size_t used, head_size;
};

#define automultipart __attribute__((cleanup(multipart_free)))
void multipart_free(struct multipart *parser);
/* Takes the boundary from a Content-Type. All failures, here and below, are ERR_INVALID. */
MUST_USE bool multipart_start(struct multipart *parser, const char *content_type,
                              struct error *err);
/* Only at the start, and after MULTIPART_HUNGRY. */
void multipart_feed(struct multipart *parser, struct slice piece);
MUST_USE bool multipart_next(struct multipart *parser, struct multipart_event *out,
                             struct error *err);
