/* A new filesystem's blocks, handed out from first to last, and what is written to them. */
#pragma once

#include "image/fs/ext4.h"

enum {
    SPACE_INODE_SIZE = 256
};

/* Start from {fd, pace}. */
struct space {
    int fd;
    struct pace *pace;
    ext2_filsys fs;
    blk64_t next_block;
    struct buf extents; /* of the inode at hand */
    /* Copies wait, so that those of neighbouring files become one. */
    struct extent uncopied;
    uint64_t uncopied_to;
    bool copies_by_hand;
};

#define autospace __attribute__((cleanup(space_free)))
void space_free(struct space *space);
/* Makes the smallest filesystem with that many inodes in all, and that many free blocks. */
MUST_USE bool space_format(struct space *space, uint32_t inodes, uint64_t blocks,
                           struct error *err);
/* The most blocks that the map of a file with these runs can take. */
uint64_t space_map_blocks(uint64_t run_count, uint64_t blocks);

/* These give contents to the inode at hand, and space_map then ends it. */
MUST_USE bool space_write(struct space *space, struct slice bytes, struct error *err);
MUST_USE bool space_copy(struct space *space, int source, struct run run, struct error *err);
MUST_USE bool space_map(struct space *space, struct ext2_inode *inode, struct error *err);

MUST_USE bool space_finish(struct space *space, struct error *err);
