/* What the fuzzers of trees share. */
#pragma once

#include "fuzz.h"

#include "image/fs/tree.h"

#include <sys/mman.h>

#define FUZZ_LIMITS ((struct tree_limits){4 * MIB, 2000})

static inline int file_with(const void *data, size_t size)
{
    struct error err;
    int fd = memfd_create("fuzz", MFD_CLOEXEC);
    if (!file_write_at(fd, data, size, 0, &err))
        abort();
    return fd;
}

/* Only a limit may keep a tree from being written, and what is written can be read. */
static inline void check_tree(const struct tree *tree)
{
    struct error err;
    autoclose int selection = file_with(NULL, 0);
    autonames struct names patterns = {0};
    names_add(&patterns, "/");
    names_add(&patterns, "*/*");
    IGNORE(tree_write_selection(tree, &patterns, selection, &err));

    autoclose int image = file_with(NULL, 0);
    if (!tree_write_ext4(tree, image, &err)) {
        if (err.kind != ERR_LIMIT)
            abort();
        return;
    }
    autotree struct tree *again =
        tree_new(-1, (struct tree_limits){UINT64_MAX, UINT64_MAX}, (struct tree_pulse){0});
    if (!tree_add_ext4(again, image, &err))
        abort();
}
