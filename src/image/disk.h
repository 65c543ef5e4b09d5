/* Empty writable disks for guests. */
#pragma once

#include "base/error.h"

/*
 * Makes a sparse file of DISK_VIRTUAL_MIB that starts with an ext4 filesystem of `disk_mib` +
 * DISK_OVERHEAD_MIB, which a guest can grow while it is mounted. Runs mke2fs, so it is for
 * single-threaded processes. The caller closes `*out`; the file has no name.
 */
MUST_USE bool disk_make_blank(uint32_t disk_mib, int *out, struct error *err);
