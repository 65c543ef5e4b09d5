/* A layer's entries. All are read before any is applied, as a whiteout may come at any point. */
#pragma once

#include "image/fs/inodes.h"

/* Start from {tree}. */
struct changes {
    struct tree *tree;
    struct change *first, *last;
    uint64_t memory;
};

void changes_free(struct changes *changes);
/* The paths are clean. A hard link has `linked_path`, and any other entry `inode`. */
MUST_USE bool changes_add(struct changes *changes, const char *path, struct inode *inode,
                          const char *linked_path, struct error *err);
MUST_USE bool changes_apply(const struct changes *changes, struct error *err);
/* Whether the entry is no file, but a word about the lower layers or a leftover of AUFS. */
bool path_is_marker(const char *path);
