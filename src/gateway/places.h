/*
 * Which slot of the decision log the next entry takes: a free one, or else the oldest of the
 * largest group of the largest kind. So a flood erases only itself.
 */
#pragma once

#include "gateway/decisions.h"

enum {
    PLACES_KINDS = 2 * PROTOCOL_COUNT,
    PLACES_GROUPS_PER_KIND = 64,
};

/* Start from {0}. */
struct places {
    /* Each group is a queue, with its oldest first. */
    struct group {
        uint16_t size, first, last;
    } group[PLACES_KINDS][PLACES_GROUPS_PER_KIND];
    uint16_t kind_size[PLACES_KINDS];
    uint16_t next[DECISIONS_MAX_ENTRIES];
    bool taken[DECISIONS_MAX_ENTRIES];
    size_t first_free;
};

size_t places_choose(const struct places *places);
/* `index` is free, or was just chosen. It becomes the newest of its group. */
void places_occupy(struct places *places, size_t index, size_t kind, size_t group);
