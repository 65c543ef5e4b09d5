/*
 * Keeps the contents of a layer's files in the tree's spool, as the very blocks that the image will
 * have, so that many files are copied there at once. A block of zeros becomes a hole.
 */
#pragma once

#include "image/fs/inodes.h"

/* Start from {tree}. */
struct spooler {
    struct tree *tree;
    struct buf unwritten; /* whole blocks, and room for the open one */
    struct buf runs;      /* of the file at hand */
    uint32_t open_block;
    size_t open_size; /* 0 if no block is open */
};

void spooler_free(struct spooler *spooler);
/* A file's pieces come in order, and do not overlap. */
MUST_USE bool spooler_add(struct spooler *spooler, uint64_t offset, struct slice piece,
                          struct error *err);
MUST_USE bool spooler_end_file(struct spooler *spooler, struct inode *file, struct error *err);
MUST_USE bool spooler_flush(struct spooler *spooler, struct error *err);
