/* Reading, copying and checking the files in a machine's folder (see layout.h). */
#pragma once

#include "node/activation.h"

/* ERR_NOT_FOUND if it is gone. */
MUST_USE bool machine_open_folder(const struct site *site, const char *id, int *out,
                                  struct error *err);
bool machine_has_snapshot(const char *id);
bool machine_is_unflushed(const char *id);
bool machine_read_exit_note(const char *id, char out[ERROR_TEXT_SIZE]);
/* What a file takes of the host's disk; 0 if there is none. */
uint64_t machine_file_size(int folder, const char *name);

MUST_USE bool machine_sync_file(int folder, const char *name, struct error *err);
/* The copy is not synced. ERR_NO_SPACE, before anything is written, if it would fill the disk. */
MUST_USE bool machine_copy_in(int source, int folder, const char *name, mode_t mode,
                              struct error *err);
MUST_USE bool machine_copy_disk(int from, int to, struct error *err);
/* For a file that never changes: both folders then hold it. */
MUST_USE bool machine_share_file(int from, int to, const char *name, struct error *err);
MUST_USE bool machine_share_file_as(int from, const char *source, int to, const char *name,
                                    struct error *err);
/*
 * A guest's root could grow its filesystem. The jail's limit on file size stops that, except under
 * a VMM that must also write a file as large as the memory. For that, this cuts the disk's file.
 */
MUST_USE bool machine_size_disk(int folder, uint32_t disk_mib, struct error *err);

/* ERR_PRECONDITION if the disk is missing or cut short. */
MUST_USE bool machine_check_disk(int folder, uint32_t disk_mib, struct error *err);
/* Opens a snapshot for restoring. ERR_UNUSABLE if it cannot be, for all that shows from outside. */
MUST_USE bool machine_open_snapshot(const struct site *site, int folder, struct manifest *manifest,
                                    int *snapshot, struct error *err);
