/* Giving a machine a VM: admitting it, gathering its files, and having its jail built. */
#pragma once

#include "node/fleet.h"

/* What every machine on this host shares. */
struct site {
    const struct vmm_driver *driver;
    struct manifest host;
    struct rate_limits rates;
    struct trust trust;
    bool exact_holes;
    int machines; /* MACHINES_FOLDER */
    int lease;    /* LEASE_FILE, or -1 if the node is not leased */
    struct fleet fleet;
    const struct bounds_source *bounds;
    struct blob_supplier supplier; /* may be empty */
    /* Frees some memory that no sandbox is using; false if there is none. */
    bool (*reclaim)(void *context);
    void *context;
};

enum origin {
    FROM_KERNEL,
    FROM_BASE,
    FROM_SNAPSHOT,
};

struct activation {
    const char *machine_id;
    int folder;
    const struct manifest *manifest;
    enum origin origin;
    int snapshot;    /* to restore; -1 for a boot */
    bool spare_only; /* no sandbox is waiting for it, so it takes memory from nothing else */
    const char *shared_with; /* the capture whose branches map one copy of its memory; or NULL */
};

/* ERR_CAPACITY unless a VM with a base of its own could be admitted just now. */
MUST_USE bool activation_check_room(struct site *site, const struct machine_spec *spec,
                                    struct error *err);
/* Starts the jail. The machine is in the fleet if this succeeds; `*tether` is then the caller's. */
MUST_USE bool activation_launch(struct site *site, const struct activation *activation, int *tether,
                                struct error *err);
/* Waits for the VMM, then leaves a booted VM running, and a restored one paused with a gateway. */
MUST_USE bool activation_finish(struct site *site, const struct activation *activation, int tether,
                                struct wait wait, struct error *err);
/* Takes over the VM that an earlier server left, if it is still there. */
MUST_USE bool activation_adopt(struct site *site, const char *machine_id, int folder,
                               struct error *err);
