/* Where each file of a plain tar lies in it, so that they can be read in any order. */
#pragma once

#include "base/json.h"
#include "image/fs/tree.h"

enum {
    MEMBERS_MAX = 64 * 1024,
    MEMBERS_MAX_NAME = 512,
    MEMBERS_MAX_LINKS = 16,
};

/* Start from {0}. */
struct members {
    int fd;
    json_t *by_name; /* [offset, size], or the name that a link leads to */
    bool too_many;   /* some were left out */
};

#define automembers __attribute__((cleanup(members_free)))
void members_free(struct members *members);

/* `fd` is borrowed. */
MUST_USE bool members_list(int fd, struct tree_pulse pulse, struct members *out, struct error *err);
bool members_have(const struct members *members, const char *name);
/* Follows links within the archive. */
MUST_USE bool members_find(const struct members *members, const char *name, struct extent *out,
                           struct error *err);
MUST_USE bool members_read(const struct members *members, const char *name, size_t max_size,
                           struct buf *out, struct error *err);
