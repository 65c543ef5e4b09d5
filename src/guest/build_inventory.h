/* What an overlay's upper folder holds, in enough detail to tell later what has changed. */
#pragma once

#include "base/buf.h"
#include "guest/walk.h"

enum item_kind {
    ITEM_FILE, /* or a link, a device or a pipe */
    ITEM_FOLDER,
    ITEM_DETACHED_FOLDER, /* it does not show what the template has at its path */
    ITEM_ABSENT,          /* a whiteout, or a socket, which no layer can hold */
};

struct item {
    uint64_t inode;
    uint64_t born_ns; /* an inode's number is used again at once */
    uint64_t changed_ns;
    uint32_t kind, link_count;
    char path[];
};

/* Start from {0}. */
struct inventory {
    struct buf bytes;
    const struct item **item; /* in walk_order */
    size_t count;
};

#define autoinventory __attribute__((cleanup(inventory_free)))
void inventory_free(struct inventory *inventory);

/* Whatever changes after this has returned gets another time than those that it saw. */
MUST_USE bool inventory_take(int upper, struct pulse pulse, struct inventory *out,
                             struct error *err);
MUST_USE bool inventory_save(const struct inventory *inventory, int dir, struct error *err);
MUST_USE bool inventory_load(int dir, struct inventory *out, struct error *err);
/* NULL if there is none. */
const struct item *inventory_find(const struct inventory *inventory, const char *path);
