/* Linux images for x86-64. VMMs boot the ELF file, which a bzImage holds in compressed form. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum {
    KERNEL_MAX_SIZE = 256 * MIB
};

/*
 * Replaces `elf` with the kernel in `image`: an ELF file, or a bzImage compressed with LZ4, zstd or
 * xz. A kernel larger than `max_size` is ERR_LIMIT.
 */
MUST_USE bool kernel_unpack(struct slice image, size_t max_size, struct buf *elf,
                            struct error *err);
