/*
 * The node's files, relative to the server's working folder. Only the server can enter that
 * folder, so a file's mode decides just what a jail may do once the file is bound into it.
 */
#pragma once

#include "base/id.h"
#include "base/text.h"

#define BLOBS_FOLDER "blobs"       /* by digest: kernels, modules, initramfs and template images */
#define BASES_FOLDER "bases"       /* booted templates, by manifest_key */
#define MACHINES_FOLDER "machines" /* by id */
#define LEASE_FILE "lease"
#define MEMORIES_FOLDER "memories" /* in a cluster, by base_id: see memories.h */
#define DIALLER_NOTES_FILE "dialler.log"

/* In the folder of a machine or a base, beside its manifest. */
#define DISK_FILE "disk"
#define MEMORY_FILE "memory"       /* a machine's is a link to its base's, which keeps that alive */
#define SNAPSHOT_FILE "snapshot"   /* a machine that has this is suspended, whatever else it has */
#define UNFLUSHED_FILE "unflushed" /* when last paused, its guest did not flush the disk */
#define DECISIONS_FILE "decisions"

/* Only while a machine has a VM; a capture has MERGED_FILE while its branches have. */
#define WARDEN_SOCKET "warden.sock"
#define GATEWAY_SOCKET "gateway.sock"
#define GATEWAY_NOTES_FILE "gateway.log"
#define EXIT_NOTE_FILE "exit"   /* stays if the VM ended by itself */
#define MEMORY_COPY_FILE "copy" /* the id of the memory_copy that it maps */
#define MERGED_FILE "merged"    /* MEMORY_FILE with a snapshot's pages */
#define CHANGES_FILE "changes"
#define SNAPSHOT_DRAFT_FILE "snapshot.new"
#define SNAPSHOT_SPENT_FILE "snapshot.spent" /* restored, but the agent has not been told yet */

enum {
    JAIL_MAY_READ = 0644,
    JAIL_MAY_WRITE = 0666,
    PRIVATE_FOLDER = 0700,
};

struct machine_path {
    char text[sizeof(MACHINES_FOLDER) + ID_SIZE + sizeof(SNAPSHOT_SPENT_FILE)];
};

/* `name` is "" for the folder itself. */
static inline struct machine_path machine_path(const char *machine_id, const char *name)
{
    struct machine_path path;
    text_format(path.text, sizeof(path.text), MACHINES_FOLDER "/%s%s%s", machine_id,
                *name ? "/" : "", name);
    return path;
}
