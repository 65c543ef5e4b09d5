/* The steps in the life of one machine. node.h has their contracts. */
#pragma once

#include "node/activation.h"

/* Boots `manifest`'s template on `blank_disk`, and leaves a folder that can serve as a base. */
MUST_USE bool machine_make_base(struct site *site, const struct manifest *manifest, int blank_disk,
                                bool spare_only, char id[ID_SIZE], struct wait wait,
                                struct error *err);
/* A new machine from a base. It is paused, and ends with this server unless it is claimed. */
MUST_USE bool machine_clone(struct site *site, int base, uint32_t disk_mib, bool spare_only,
                            char id[ID_SIZE], struct wait wait, struct error *err);
/* Runs a clone just long enough to fault in what a first command needs. */
MUST_USE bool machine_warm_up(struct site *site, const char *id, uint32_t disk_mib,
                              struct wait wait, struct error *err);
/* Gives a clone to a sandbox, and leaves it running. */
MUST_USE bool machine_claim(struct site *site, const char *id, const char *hostname,
                            uint32_t disk_mib, struct slice egress, struct wait wait,
                            struct error *err);

MUST_USE bool machine_pause(struct site *site, const char *id, struct wait wait, struct error *err);
MUST_USE bool machine_suspend(struct site *site, const char *id, struct wait wait,
                              struct error *err);
MUST_USE bool machine_wake(struct site *site, const char *id, struct slice egress, struct wait wait,
                           struct error *err);
MUST_USE bool machine_destroy(struct site *site, const char *id, struct error *err);
/* The same, for when nobody could act on a failure: it is logged. */
void machine_discard(struct site *site, const char *id);
void machine_inspect(struct site *site, const char *id, struct machine_status *out);
