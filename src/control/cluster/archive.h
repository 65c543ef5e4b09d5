/* The controller's own: moving machines and blobs between a worker and the bucket. */
#pragma once

#include "control/internal.h"
#include "store/archives.h"

/*
 * Copies a capture, or a machine that has no VM, with all that it takes to run it elsewhere. Each
 * call writes new objects, so nothing is published until store_keep_archive commits.
 */
MUST_USE bool archive_save(struct control *control, const char *org_id, const char *machine_id,
                           char archive_id[ID_SIZE], struct wait wait, struct error *err);
/* The same with no controller, from a single machine's data folder, whose blobs `library` has. */
MUST_USE bool archive_save_from(struct library *library, int data_folder, const char *org_id,
                                const char *machine_id, char archive_id[ID_SIZE], struct wait wait,
                                struct error *err);
/*
 * Makes a machine of that id on this node, durably, and whole or not at all. If there is one, it
 * does nothing. Damage in the bucket is ERR_PRECONDITION.
 */
MUST_USE bool archive_load(struct control *control, const char *archive_id, const char *machine_id,
                           struct wait wait, struct error *err);
/*
 * Brings the spec's blobs to this node, unless it has them. A single machine always has. Call it
 * just before each boot from a disk, since a blob that no machine needs may soon go again.
 */
MUST_USE bool archive_fetch_blobs(struct control *control, const struct machine_spec *spec,
                                  struct wait wait, struct error *err);
