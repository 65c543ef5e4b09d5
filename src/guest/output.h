/*
 * The latest output of each process, as numbered chunks. Adding a chunk drops the process's oldest
 * beyond its own limit, and the oldest of any process beyond the budget that all share.
 */
#pragma once

#include "base/buf.h"

enum {
    OUTPUT_KEPT_SIZE = MIB,
    OUTPUT_CHUNK_MAX_SIZE = 32 * KIB,
};

struct chunk {
    struct chunk *next; /* of the same process */
    uint64_t seq;
    uint32_t size;
    uint16_t type; /* AGENT_STDOUT or AGENT_STDERR */

    struct output *owner;
    struct chunk *older, *newer; /* of any process */
    uint8_t data[];
};

/* Start from {0}. It must stay in place. */
struct output {
    struct chunk *first, *last;
    uint64_t last_seq;
    size_t cost;
};

void output_set_budget(size_t size);
/* The new chunk itself is always kept. */
void output_add(struct output *output, uint16_t type, struct slice data);
/* The first chunk kept with this number or a higher one; or NULL. Valid until any output_add. */
const struct chunk *output_from(const struct output *output, uint64_t seq);
void output_free(struct output *output);

/* Appends the frame which says that chunk `next_seq` comes next. */
void output_put_gap(struct buf *out, uint64_t next_seq);
/* Appends frames from `*next_seq` on, which it advances, until `out` has `size` bytes. */
void output_put(const struct output *output, uint64_t *next_seq, struct buf *out, size_t size);
