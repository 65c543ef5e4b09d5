/* The difference between two states of an overlay, as an OCI layer. */
#pragma once

#include "guest/build_inventory.h"

/* Of two at one path, the later kind counts. */
enum layer_entry_kind {
    LAYER_PRESENT,
    LAYER_OPAQUE, /* a folder that holds only what this layer puts in it */
    LAYER_REMOVED,
};

struct layer_entry {
    char *path;
    enum layer_entry_kind kind;
    uint32_t link_count; /* 0 unless the file has other names */
    uint64_t inode;
    const char *first_name; /* if an earlier entry is the same file */
};

/* Start from {view, pulse}. */
struct layer {
    int view; /* the overlay, with nothing mounted in it; borrowed */
    struct pulse pulse;
    struct layer_entry *entry; /* in walk_order, with all folders on the way */
    size_t count, capacity;
};

#define autolayer __attribute__((cleanup(layer_free)))
void layer_free(struct layer *layer);

/* build_diff.c */
MUST_USE bool layer_find(struct layer *layer, const struct inventory *before,
                         const struct inventory *after, struct error *err);

/* build_pack.c */
typedef bool layer_writer(void *context, struct slice bytes, struct error *err);
/* As a pax archive. Makes the view the working folder. */
MUST_USE bool layer_pack(const struct layer *layer, layer_writer *write, void *context,
                         struct error *err);
