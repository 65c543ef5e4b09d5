/*
 * Copies of saved memory that several VMs map: a base's, or a capture's, which is its base's with
 * its snapshot's pages merged in.
 *
 * QEMU opens its memory file for writing even to map it privately, and only a sealed memfd allows
 * that safely. A memfd keeps every page that any VM has touched, so each is counted at its full
 * size. Firecracker maps a base's own file, and for a capture a file in the capture's folder.
 */
#pragma once

#include "node/admission.h"
#include "node/manifest.h"

struct memory_copy {
    char id[ID_SIZE];
    char source_id[ID_SIZE]; /* of the base or the capture */
    int fd;                  /* -1 for one that an earlier server made, which is only counted */
    uint32_t mib;            /* what it is counted as; 0 for a file */
    bool worth_keeping;      /* when idle: a template's, which the next create will want */
    size_t users;
    struct memory_copy *next;
    pthread_mutex_t fill_lock;

    /* Of a capture's. The lock is held while a warden merges, and covers the rest. */
    pthread_mutex_t merge_lock;
    int outline; /* see vmm/merge.h */
    bool merged;
    struct error damage;
};

struct memory_copies {
    pthread_mutex_t lock;
    struct admission *admission;
    struct memory_copy *first;
};

struct memory_source {
    const struct manifest *manifest;
    int folder;             /* has the base's memory file, which is read unless the copy exists */
    const char *capture_id; /* NULL for the base itself */
    bool in_memory;
};

MUST_USE bool memory_copy_take(struct memory_copies *copies, const struct memory_source *source,
                               struct memory_copy **out, struct error *err);
/* Once a capture's pages are in, and before any guest runs on them. */
MUST_USE bool memory_copy_seal(struct memory_copy *copy, struct error *err);
struct memory_copy *memory_copy_adopt(struct memory_copies *copies, const char *id, uint32_t mib);
/* The last template's copy to fall idle is kept for the next VM. `copy` may be NULL. */
void memory_copy_release(struct memory_copies *copies, struct memory_copy *copy);
/* False if none was idle. */
bool memory_copies_drop_idle(struct memory_copies *copies);
