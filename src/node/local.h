/* The node that is this host. Its files are in the working folder (see layout.h). */
#pragma once

#include "node/bases.h"

/* The pointers and descriptors are borrowed, and outlive the node. */
struct local_node_options {
    const struct vmm *vmm;
    struct launcher *launcher;
    const char *kernel, *initramfs; /* digests of blobs */
    const char *modules;            /* likewise, or "" */
    struct blank_disks blanks;
    uint64_t capacity_mib;
    struct rate_limits rates;
    const struct dialler_options *dialler;
    struct slice upstream_roots; /* PEM, that origins may chain to besides the host's roots */

    /* Of a cluster's worker. */
    const char *id;                    /* NULL is "local" */
    const struct identity *guest_root; /* NULL is the one in AUTHORITY_FILE */
    bool leased;                       /* its VMs run only as extend_lease allows */
};

MUST_USE bool local_node_open(const struct local_node_options *options, struct node **out,
                              struct error *err);
/* `node` may be NULL. */
void local_node_close(struct node *node);
