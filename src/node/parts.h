/* A machine at rest, or a capture, as the files that it takes to make it again on another node. */
#pragma once

#include "node/node.h"

/* These numbers are in archives: only append. */
enum machine_part {
    PART_MANIFEST,
    PART_DISK,
    PART_SNAPSHOT,
    PART_UNFLUSHED,
    PART_DECISIONS,
    PART_COUNT
};

struct machine_parts {
    int fd[PART_COUNT]; /* -1 for one that it lacks */
    struct names blobs; /* those that it needs, as far as it has a manifest to tell */

    /* Only with a snapshot; otherwise -1 and empty. */
    int memory;
    char base_id[ID_SIZE];
    bool shares_base; /* a template's, as opposed to a boot of its own disk */
    struct host_traits needs;
};

#define autoparts __attribute__((cleanup(machine_parts_drop)))
struct machine_parts machine_parts_none(void);
void machine_parts_drop(struct machine_parts *parts);

/* Fills empty files, and sets a bit in `*present` for each that is to be kept. */
struct file_source {
    bool (*fill)(void *context, const int *fds, size_t count, unsigned *present, struct error *err);
    void *context;
};

/* As the operations of these names. `machines` is a MACHINES_FOLDER, which may be of no node. */
MUST_USE bool machine_open_parts(int machines, const char *id, struct machine_parts *out,
                                 struct error *err);
MUST_USE bool machine_receive(int machines, const char *id, const char *base_id,
                              const struct file_source *source, struct error *err);
/* Adds those that the machines and bases in the working folder need. */
MUST_USE bool machines_list_blobs(struct names *digests, struct error *err);
