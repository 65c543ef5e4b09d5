/* The start and the end of output that may be of any length. No I/O. */
#pragma once

#include "base/json.h"

enum {
    EXCERPT_HEAD_SIZE = 8 * KIB,
    EXCERPT_TAIL_SIZE = 16 * KIB,
};

/* Start from {0}. */
struct excerpt {
    struct buf head, tail;
    uint64_t size; /* of all that was added */
};

void excerpt_free(struct excerpt *excerpt);
void excerpt_add(struct excerpt *excerpt, struct slice data);
/* A string, with a line in place of what is left out, whose size is added to `omitted`. */
json_t *excerpt_string(const struct excerpt *excerpt, uint64_t *omitted);

/* For UTF-8 that was cut: these drop the part of a character that the cut left. */
struct slice utf8_trim_start(struct slice text);
struct slice utf8_trim_end(struct slice text);
