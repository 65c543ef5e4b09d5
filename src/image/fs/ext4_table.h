/* The inodes that an image will have, numbered folder by folder in the order of their names. */
#pragma once

#include "image/fs/ext4.h"

struct row {
    const struct inode *inode;
    const char *name; /* its first */
    uint32_t parent;  /* a row */
    uint32_t links;
    uint32_t first_child, child_count;
};

struct child {
    const char *name;
    uint32_t row;
};

/* Start from {0}. Row 0 is the root. */
struct table {
    struct row *rows;
    struct child *children;
    uint32_t row_count, child_count;
};

#define autotable __attribute__((cleanup(table_free)))
void table_free(struct table *table);
MUST_USE bool table_fill(struct table *table, const struct tree *tree, struct pace *pace,
                         struct error *err);
/* Like fail_wrap, with the row's path. */
MUST_USE bool table_blame(const struct table *table, uint32_t row, struct error *err);

static inline ext2_ino_t number_of_row(uint32_t row)
{
    return row ? EXT2_GOOD_OLD_FIRST_INO - 1 + row : EXT2_ROOT_INO;
}

/* Sets `out` to a folder's blocks. If there is more than one, they have an index. */
MUST_USE bool table_encode_folder(const struct table *table, uint32_t row, struct buf *out,
                                  struct error *err);
