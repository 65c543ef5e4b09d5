/* A set of pairs of bytes, and a fast search for them: most text needs no closer look. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

enum {
    NIBBLE_VALUES = 16
};

/* Start from {0}. */
struct openings {
    uint8_t pairs[UINT8_MAX + 1][(UINT8_MAX + 1) / CHAR_BIT];
    /*
     * A coarser sieve, for 32 places at a time. A pair's first byte decides its group, which is one
     * bit. For each of a pair's four nibbles, this has the groups in which a value occurs.
     */
    uint8_t groups[4][NIBBLE_VALUES];
    uint8_t group_of[UINT8_MAX + 1];
    unsigned first_count;
};

void openings_add(struct openings *openings, uint8_t first, uint8_t second);
/* The first place from `at` on where a pair begins, or else `size`. */
size_t openings_find(const struct openings *openings, const uint8_t *data, size_t size, size_t at);
