#include "node/capture.h"

#include "base/fault.h"
#include "node/boot.h"
#include "node/layout.h"
#include "node/machine.h"
#include "node/machine_files.h"

/* The guest stands still only for the copying. The flushes come after. */
static bool copy_live(struct site *site, const char *id, int from, int to,
                      const struct capture *capture, struct wait wait, struct error *err)
{
    bool was_running = false;
    bool copied =
        (capture->memory ? machine_check_save_room(from, err) : file_check_room(from, 0, err)) &&
        machine_hold(site, id, !capture->memory, &was_running, wait, err) &&
        (!capture->memory || machine_draft_snapshot(id, to, err)) &&
        machine_copy_disk(from, to, err);
    fault_point("capture.copied");
    /* Not `was_running`: an attempt that the server's death cut short may have left it paused. */
    struct error second;
    bool resumed = !capture->resume || machine_release(site, id, copied ? err : &second);
    return copied && resumed;
}

static bool fill_capture(struct site *site, const char *id, int from, int to,
                         const struct capture *capture, struct wait wait, struct error *err)
{
    bool live = fleet_is_live(&site->fleet, id);
    if (!live && capture->resume)
        return fail(err, ERR_CLOSED, "the VM is not running");
    if (!capture->memory && machine_has_snapshot(id) && machine_is_unflushed(id))
        return fail(err, ERR_PRECONDITION,
                    "it was suspended before its guest had written the disk out: wake it first");
    struct manifest manifest;
    if (capture->memory &&
        (!manifest_read(from, &manifest, err) || !manifest_write(to, &manifest, err) ||
         !machine_share_file(from, to, MEMORY_FILE, err) ||
         (!live && !machine_share_file(from, to, SNAPSHOT_FILE, err))))
        return (err->sys == ENOENT || err->kind == ERR_INVALID) &&
               fail(err, ERR_UNUSABLE,
                    "the snapshot is damaged: one of its files is missing or unreadable");
    if (!(live ? copy_live(site, id, from, to, capture, wait, err)
               : machine_check_disk(from, DISK_MIN_MIB, err) && machine_copy_disk(from, to, err)))
        return false;
    autoclose int disk = -1;
    return file_open(to, DISK_FILE, O_RDONLY, &disk, err) &&
           (live && capture->memory ? machine_publish_snapshot(to, disk, err)
                                    : file_sync(disk, err) && file_sync(to, err)) &&
           file_sync(site->machines, err);
}

bool machine_capture(struct site *site, const char *id, struct capture *capture, struct wait wait,
                     struct error *err)
{
    autoclose int from = -1;
    autoclose int to = -1;
    id_new(capture->id, MACHINE_ID_PREFIX);
    if (!machine_open_folder(site, id, &from, err) ||
        !folder_open(site->machines, capture->id, PRIVATE_FOLDER, &to, err))
        return false;
    if (!fill_capture(site, id, from, to, capture, wait, err)) {
        machine_discard(site, capture->id);
        return false;
    }
    capture->size = machine_file_size(to, SNAPSHOT_FILE) + machine_file_size(to, DISK_FILE);
    return true;
}

struct sprout {
    struct site *site;
    const struct branch *branch;
    const struct tenancy *tenancy;
    const char *id;
    int from, to;
    struct wait wait;
};

static bool copy_disk_and_log(const struct sprout *sprout, struct error *err)
{
    const char *predecessor = sprout->branch->predecessor_id;
    autoclose int log =
        predecessor ? open(machine_path(predecessor, DECISIONS_FILE).text, O_RDONLY | O_CLOEXEC)
                    : -1;
    return machine_check_disk(sprout->from, sprout->tenancy->spec.disk_mib, err) &&
           machine_copy_disk(sprout->from, sprout->to, err) &&
           (log < 0 || machine_copy_in(log, sprout->to, DECISIONS_FILE, 0600, err));
}

static bool branch_disk(const struct sprout *sprout, struct error *err)
{
    struct site *site = sprout->site;
    return copy_disk_and_log(sprout, err) && machine_sync_file(sprout->to, DISK_FILE, err) &&
           file_sync(sprout->to, err) && file_sync(site->machines, err) &&
           (sprout->branch->at_rest ||
            machine_boot(site, sprout->id, sprout->tenancy, sprout->wait, err));
}

static bool branch_memory(const struct sprout *sprout, struct error *err)
{
    struct site *site = sprout->site;
    const struct branch *branch = sprout->branch;
    struct manifest manifest;
    autoclose int snapshot = -1;
    if (!machine_open_snapshot(site, sprout->from, &manifest, &snapshot, err) ||
        !copy_disk_and_log(sprout, err))
        return false;
    const struct activation restore = {
        sprout->id,    sprout->to, &manifest,
        FROM_SNAPSHOT, snapshot,   .shared_with = branch->shared ? branch->capture_id : NULL};
    /* Even one that is to rest is loaded once, which proves that its snapshot is whole. */
    if (!machine_load_new(site, &restore, sprout->from, sprout->wait, err))
        return false;
    if (branch->at_rest)
        return fleet_end(&site->fleet, sprout->id, err) &&
               machine_share_file(sprout->from, sprout->to, SNAPSHOT_FILE, err) &&
               file_sync(sprout->to, err);
    const struct agent_activation activation = {
        .hostname = sprout->tenancy->hostname, .restored = true, .new_gateway = true};
    return machine_claim(site, sprout->id, &activation, sprout->tenancy->egress, sprout->wait, err);
}

bool machine_branch(struct site *site, const struct branch *branch, const struct tenancy *tenancy,
                    char id[ID_SIZE], struct wait wait, struct error *err)
{
    autoclose int from = -1;
    autoclose int to = -1;
    id_new(id, MACHINE_ID_PREFIX);
    if (!machine_open_folder(site, branch->capture_id, &from, err))
        return err->kind == ERR_NOT_FOUND &&
               fail(err, ERR_PRECONDITION, "it is damaged: its files are gone");
    if (!folder_open(site->machines, id, PRIVATE_FOLDER, &to, err))
        return false;
    const struct sprout sprout = {site, branch, tenancy, id, from, to, wait};
    return (branch->memory ? branch_memory(&sprout, err) : branch_disk(&sprout, err)) ||
           machine_abandon(site, id, err);
}
