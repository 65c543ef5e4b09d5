/*
 * Room on the sandbox's disk that only a boot may use. Mounting an overlay takes a block and a few
 * inodes: without the block it comes up read-only, and without the inodes not at all.
 */
#pragma once

#include <stdint.h>

struct reserve {
    int disk;     /* borrowed: the filesystem's top folder */
    int settings; /* ext4's folder for it in sysfs, or -1 */
    uint64_t clusters;
};

/* Both do what they can: most boots need none of it. `settings` is taken over. */
struct reserve reserve_release(int disk, int settings);
void reserve_restore(struct reserve *reserve);
