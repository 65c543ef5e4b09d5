/*
 * Sealed copies of bases' memory, each shared by the VMs of its base. QEMU opens its memory file
 * for writing even to map it privately, and only a sealed memfd allows that safely. A memfd keeps
 * every page that any VM has touched, so each is counted at its full size.
 */
#pragma once

#include "node/admission.h"
#include "node/manifest.h"

struct memory_copy {
    char id[ID_SIZE];
    char base_id[ID_SIZE];
    int fd; /* -1 for one that an earlier server made, which is only counted */
    uint32_t mib;
    size_t users;
    struct memory_copy *next;
};

struct memory_copies {
    pthread_mutex_t lock;
    struct admission *admission;
    struct memory_copy *first;
};

/* `folder` has the base's memory file, which is read unless the copy exists. */
MUST_USE bool memory_copy_take(struct memory_copies *copies, const struct manifest *manifest,
                               int folder, struct memory_copy **out, struct error *err);
struct memory_copy *memory_copy_adopt(struct memory_copies *copies, const char *id, uint32_t mib);
/* The last copy to fall idle is kept for the next VM. `copy` may be NULL. */
void memory_copy_release(struct memory_copies *copies, struct memory_copy *copy);
/* False if none was idle. */
bool memory_copies_drop_idle(struct memory_copies *copies);
