/*
 * Tells from a client's first bytes whether it speaks TLS, HTTP or something else. Whatever a lax
 * server might take for one of the first two counts as that, and the result does not depend on how
 * the bytes are split.
 */
#pragma once

#include "base/buf.h"

enum sort {
    SORT_UNDECIDED,
    SORT_OPAQUE,
    SORT_TLS,
    SORT_HTTP,
};

/* Start from {0}. */
struct sorter {
    enum sort sort; /* final, once decided */
    enum {
        STAGE_START,
        STAGE_RECORD,
        STAGE_BLANK,
        STAGE_METHOD,
        STAGE_LINE
    } stage;
    uint8_t record[6];
    size_t count; /* of bytes in `record`, or matched of a request line's " HTTP/" */
};

/* Takes the bytes that follow those it has had. */
enum sort sorter_feed(struct sorter *sorter, struct slice bytes);

static inline bool sort_has_names(enum sort sort)
{
    return sort == SORT_TLS || sort == SORT_HTTP;
}
