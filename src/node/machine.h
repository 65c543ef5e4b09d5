/* The steps in the life of one machine. node.h has their contracts. */
#pragma once

#include "node/activation.h"
#include "wire/agent.h"

/* A new machine from a base. It is paused, and ends with this server unless it is claimed. */
MUST_USE bool machine_clone(struct site *site, int base, uint32_t disk_mib, bool spare_only,
                            char id[ID_SIZE], struct wait wait, struct error *err);
/* Runs a clone just long enough to fault in what a first command needs. */
MUST_USE bool machine_warm_up(struct site *site, const char *id, const struct machine_spec *spec,
                              struct wait wait, struct error *err);
/* Gives a new machine to a sandbox, and leaves it running. After a failure it is gone. */
MUST_USE bool machine_claim(struct site *site, const char *id,
                            const struct agent_activation *activation, struct slice egress,
                            struct wait wait, struct error *err);

MUST_USE bool machine_pause(struct site *site, const char *id, struct wait wait, struct error *err);
MUST_USE bool machine_suspend(struct site *site, const char *id, struct wait wait,
                              struct error *err);
MUST_USE bool machine_wake(struct site *site, const char *id, struct slice egress, struct wait wait,
                           struct error *err);
MUST_USE bool machine_halt(struct site *site, const char *id, bool flush, struct wait wait,
                           struct error *err);
MUST_USE bool machine_destroy(struct site *site, const char *id, struct error *err);
/* The same, for when nobody could act on a failure: it is logged. */
void machine_discard(struct site *site, const char *id);
void machine_inspect(struct site *site, const char *id, struct machine_status *out);
bool machine_is_paused(const char *id);

/* Parts of those, for boots and captures. */
/* Gives a new folder that has its disk the memory of `source`, and a paused VM. All is durable. */
MUST_USE bool machine_load_new(struct site *site, const struct activation *activation, int source,
                               struct wait wait, struct error *err);
/*
 * Has the guest freeze its workload and flush its disk, then pauses it. One that will not is paused
 * all the same, unless it `must_flush` because its memory is not going to be kept.
 */
MUST_USE bool machine_hold(struct site *site, const char *id, bool must_flush, bool *was_running,
                           struct wait wait, struct error *err);
/* Undoes that, or any part of it; if it fails, the VM is paused. It cannot be canceled. */
MUST_USE bool machine_release(struct site *site, const char *id, struct error *err);
MUST_USE bool machine_check_save_room(int folder, struct error *err);
/* Saves the paused VM into `folder`, which may be another machine's. */
MUST_USE bool machine_draft_snapshot(const char *id, int folder, struct error *err);
/* The moment from which the folder is that of a suspended machine. */
MUST_USE bool machine_publish_snapshot(int folder, int disk, struct error *err);
/* If `err` is a closed connection, replaces it with why the VM ended. */
void machine_explain_end(const char *id, struct error *err);
/* That, then machine_discard: for a machine that never reached a sandbox. False. */
bool machine_abandon(struct site *site, const char *id, struct error *err);
