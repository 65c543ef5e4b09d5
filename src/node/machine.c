#include "node/machine.h"

#include "base/fault.h"
#include "base/log.h"
#include "base/trace.h"
#include "node/guest.h"
#include "node/layout.h"
#include "node/machine_files.h"
#include "node/warden/warden_client.h"
#include "wire/machine.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>

enum {
    /* How long a warden may take to exit once its VMM has, and to leave the reason. */
    EXIT_NOTE_WAIT_MS = 100,
    SAVE_SPARE_MIB = 256,
    FLUSH_MAX_MS = 2 * 60 * 1000,
};

static bool tell(const char *id, enum warden_request request, struct error *err)
{
    return warden_tell(machine_path(id, WARDEN_SOCKET).text, request, err);
}

void machine_explain_end(const char *id, struct error *err)
{
    struct error ignored;
    if (err->kind == ERR_CLOSED &&
        wait_sleep(EXIT_NOTE_WAIT_MS, wait_until_canceled(-1), &ignored) &&
        machine_read_exit_note(id, err->text))
        err->kind = ERR_SYSTEM;
}

bool machine_abandon(struct site *site, const char *id, struct error *err)
{
    machine_explain_end(id, err);
    machine_discard(site, id);
    return false;
}

bool machine_draft_snapshot(const char *id, int folder, struct error *err)
{
    autoclose int draft = -1;
    if (file_create(folder, SNAPSHOT_DRAFT_FILE, 0600, &draft, err) &&
        warden_save(machine_path(id, WARDEN_SOCKET).text, draft, err)) {
        fault_point("snapshot.drafted");
        return true;
    }
    unlinkat(folder, SNAPSHOT_DRAFT_FILE, 0);
    return fail_wrap(err, "save the VM");
}

/* Open `disk` before the pause: a later descriptor is not told of a write error that the VMM saw.
 */
bool machine_publish_snapshot(int folder, int disk, struct error *err)
{
    if (machine_sync_file(folder, SNAPSHOT_DRAFT_FILE, err) && file_sync(disk, err) &&
        (renameat(folder, SNAPSHOT_DRAFT_FILE, folder, SNAPSHOT_FILE) == 0 ||
         fail_errno(err, "rename")) &&
        file_sync(folder, err)) {
        fault_point("snapshot.published");
        return true;
    }
    unlinkat(folder, SNAPSHOT_DRAFT_FILE, 0);
    unlinkat(folder, SNAPSHOT_FILE, 0);
    return fail_wrap(err, "save the VM");
}

bool machine_load_new(struct site *site, const struct activation *activation, int source,
                      struct wait wait, struct error *err)
{
    int folder = activation->folder;
    autoclose int tether = -1;
    /* The folder is made durable while the VMM starts, which hides that wait. */
    if (!machine_share_file(source, folder, MEMORY_FILE, err) ||
        !activation_launch(site, activation, &tether, err) ||
        !machine_sync_file(folder, DISK_FILE, err) ||
        !manifest_write(folder, activation->manifest, err) || !file_sync(site->machines, err) ||
        !activation_finish(site, activation, tether, wait, err))
        return false;
    fault_point("machine.loaded");
    return true;
}

bool machine_clone(struct site *site, int base, uint32_t disk_mib, bool spare_only,
                   char id[ID_SIZE], struct wait wait, struct error *err)
{
    SPAN("restore");
    struct manifest manifest;
    autoclose int snapshot = -1;
    autoclose int folder = -1;
    id_new(id, MACHINE_ID_PREFIX);
    if (!manifest_read(base, &manifest, err) ||
        !file_open(base, SNAPSHOT_FILE, O_RDONLY, &snapshot, err) ||
        !folder_open(site->machines, id, PRIVATE_FOLDER, &folder, err))
        return false;
    manifest.spec.disk_mib = disk_mib;
    struct activation clone = {id, folder, &manifest, FROM_BASE, snapshot, spare_only};
    return (machine_copy_disk(base, folder, err) &&
            (site->driver->takes_descriptors || machine_size_disk(folder, disk_mib, err)) &&
            machine_load_new(site, &clone, base, wait, err)) ||
           machine_abandon(site, id, err);
}

static bool resume(struct site *site, const char *id, const struct agent_activation *activation,
                   struct wait wait, struct error *err)
{
    SPAN("resume the guest");
    if (!tell(id, WARDEN_RESUME, err))
        return false;
    fault_point("vm.resumed");
    return guest_activate(&site->fleet, id, activation, wait, err);
}

bool machine_warm_up(struct site *site, const char *id, const struct machine_spec *spec,
                     struct wait wait, struct error *err)
{
    struct agent_activation activation = {
        .hostname = "pool", .disk_mib = spec->disk_mib, .restored = true};
    return (gateways_warm_up(&site->fleet.gateways, id, err) &&
            resume(site, id, &activation, wait, err) &&
            guest_warm_up(&site->fleet, id, WARM_UP_SPAWN, wait, err) &&
            (!spec->startup[0] || guest_freeze(&site->fleet, id, wait, err)) &&
            tell(id, WARDEN_PAUSE, err)) ||
           machine_abandon(site, id, err);
}

bool machine_claim(struct site *site, const char *id, const struct agent_activation *activation,
                   struct slice egress, struct wait wait, struct error *err)
{
    return (gateways_configure(&site->fleet.gateways, id, egress, err) &&
            resume(site, id, activation, wait, err) && fleet_keep(&site->fleet, id, err)) ||
           machine_abandon(site, id, err);
}

static bool freeze(struct site *site, const char *id, bool must_flush, struct wait wait,
                   struct error *err)
{
    struct machine_path note = machine_path(id, UNFLUSHED_FILE);
    struct error ignored;
    bool flushed = false;
    wait = wait_within(wait, FLUSH_MAX_MS);
    do
        flushed =
            file_check_room(site->machines, 0, err) && guest_freeze(&site->fleet, id, wait, err);
    while (!flushed && must_flush && err->kind == ERR_TIMEOUT && wait_sleep(1, wait, &ignored));
    autoclose int file = -1;
    if (flushed)
        unlink(note.text);
    else
        IGNORE(file_create(AT_FDCWD, note.text, 0600, &file, &ignored));
    if (flushed || must_flush)
        return flushed ||
               fail_wrap(err, "the guest did not write its disk out, which a kill does not ask");
    if (err->kind != ERR_CANCELED)
        log_warning("%s: %s", id, err->text);
    return true;
}

bool machine_hold(struct site *site, const char *id, bool must_flush, bool *was_running,
                  struct wait wait, struct error *err)
{
    bool paused = false;
    if (!warden_is_paused(machine_path(id, WARDEN_SOCKET).text, &paused, err))
        return false;
    *was_running = !paused;
    if (paused && !(must_flush && machine_is_unflushed(id)))
        return true;
    bool frozen =
        (!paused || tell(id, WARDEN_RESUME, err)) && freeze(site, id, must_flush, wait, err);
    fault_point("guest.frozen");
    struct error second;
    if ((!frozen && !paused) || !tell(id, WARDEN_PAUSE, frozen ? err : &second))
        return false;
    fault_point("vm.paused");
    return frozen;
}

bool machine_release(struct site *site, const char *id, struct error *err)
{
    struct error second;
    if (resume(site, id, &(struct agent_activation){0}, wait_until_canceled(-1), err))
        return true;
    IGNORE(tell(id, WARDEN_PAUSE, &second));
    return false;
}

bool machine_is_paused(const char *id)
{
    bool paused = false;
    struct error gone;
    return warden_is_paused(machine_path(id, WARDEN_SOCKET).text, &paused, &gone) && paused;
}

/* The workload may be frozen even if the VM was never paused. */
static bool undo_pause(struct site *site, const char *id, bool was_running)
{
    struct error err;
    if (was_running && !machine_release(site, id, &err))
        log_warning("%s: resume after a failed pause, suspend or stop: %s", id, err.text);
    return false;
}

bool machine_pause(struct site *site, const char *id, struct wait wait, struct error *err)
{
    bool was_running = false;
    return machine_hold(site, id, false, &was_running, wait, err) ||
           undo_pause(site, id, was_running);
}

/*
 * A changes file must stay for as long as its VM does. A save that filled the host's disk with it
 * would leave the disk full under every running guest.
 */
bool machine_check_save_room(int folder, struct error *err)
{
    struct manifest manifest;
    struct statvfs filesystem;
    if (!file_exists(folder, CHANGES_FILE))
        return file_check_room(folder, 0, err);
    if (!manifest_read(folder, &manifest, err))
        return false;
    if (fstatvfs(folder, &filesystem) < 0)
        return fail_errno(err, "measure the host's disk");
    uint64_t needed_mib = (uint64_t)manifest.spec.memory_mib + SAVE_SPARE_MIB;
    uint64_t free_mib = (uint64_t)filesystem.f_bavail * filesystem.f_frsize / MIB;
    return free_mib >= needed_mib || fail(err, ERR_NO_SPACE,
                                          "saving this VM may take %" PRIu64
                                          " MiB of the host's disk, which has %" PRIu64 " MiB free",
                                          needed_mib, free_mib);
}

bool machine_suspend(struct site *site, const char *id, struct wait wait, struct error *err)
{
    autoclose int folder = -1;
    autoclose int disk = -1;
    bool was_running = false;
    if (!machine_open_folder(site, id, &folder, err))
        return false;
    if (machine_has_snapshot(id) ||
        (machine_check_save_room(folder, err) &&
         file_open(folder, DISK_FILE, O_RDONLY, &disk, err) &&
         machine_hold(site, id, false, &was_running, wait, err) &&
         machine_draft_snapshot(id, folder, err) && machine_publish_snapshot(folder, disk, err)))
        return fleet_end(&site->fleet, id, err);
    return undo_pause(site, id, was_running);
}

/* Once the guest runs, its disk moves on from the snapshot, which must then never be used again. */
static bool spend_snapshot(int folder, struct error *err)
{
    fault_point("wake.loaded");
    if (renameat(folder, SNAPSHOT_FILE, folder, SNAPSHOT_SPENT_FILE) < 0)
        return fail_errno(err, "retire the snapshot");
    fault_point("wake.spent");
    if (file_sync(folder, err))
        return true;
    renameat(folder, SNAPSHOT_SPENT_FILE, folder, SNAPSHOT_FILE);
    return false;
}

static bool restore(struct site *site, const char *id, int folder, struct slice egress,
                    struct wait wait, struct error *err)
{
    SPAN("restore");
    struct manifest manifest;
    autoclose int snapshot = -1;
    autoclose int tether = -1;
    if (!machine_open_snapshot(site, folder, &manifest, &snapshot, err) ||
        !fleet_end(&site->fleet, id, err))
        return false;
    struct activation wake = {id, folder, &manifest, FROM_SNAPSHOT, snapshot, false};
    if (activation_launch(site, &wake, &tether, err) &&
        activation_finish(site, &wake, tether, wait, err) &&
        gateways_configure(&site->fleet.gateways, id, egress, err) &&
        fleet_keep(&site->fleet, id, err) && spend_snapshot(folder, err))
        return true;
    struct error second;
    if (!fleet_end(&site->fleet, id, &second))
        log_error("%s: %s", id, second.text);
    return false;
}

bool machine_wake(struct site *site, const char *id, struct slice egress, struct wait wait,
                  struct error *err)
{
    autoclose int folder = -1;
    bool was_suspended = machine_has_snapshot(id);
    if (!machine_open_folder(site, id, &folder, err) ||
        (was_suspended && !restore(site, id, folder, egress, wait, err)))
        return false;
    if (!fleet_is_live(&site->fleet, id))
        return machine_read_exit_note(id, err->text)
                   ? fail(err, ERR_CLOSED, "the VM is not running")
                   : fail(err, ERR_UNUSABLE, "the snapshot is damaged: its file is missing");
    bool restored = file_exists(folder, SNAPSHOT_SPENT_FILE);
    struct agent_activation activation = {.restored = restored, .new_gateway = restored};
    /* A restore has configured the gateway already. */
    if ((was_suspended || gateways_configure(&site->fleet.gateways, id, egress, err)) &&
        resume(site, id, &activation, wait, err)) {
        unlinkat(folder, SNAPSHOT_SPENT_FILE, 0);
        return true;
    }
    struct error second;
    if (!tell(id, WARDEN_PAUSE, &second) ||
        (was_suspended && !machine_suspend(site, id, wait, &second)))
        log_warning("%s: undo a failed wake: %s", id, second.text);
    return false;
}

bool machine_halt(struct site *site, const char *id, bool flush, struct wait wait,
                  struct error *err)
{
    autoclose int folder = -1;
    autoclose int disk = -1;
    bool was_running = false;
    if (!machine_open_folder(site, id, &folder, err) ||
        !file_open(folder, DISK_FILE, O_RDONLY, &disk, err))
        return false;
    /* Memory that cannot be restored holds nothing that could still be flushed. */
    if (flush && machine_has_snapshot(id) && machine_is_unflushed(id) &&
        !restore(site, id, folder, (struct slice){0}, wait, err) && err->kind != ERR_UNUSABLE)
        return false;
    if (flush && fleet_is_live(&site->fleet, id) &&
        (!machine_hold(site, id, true, &was_running, wait, err) || !file_sync(disk, err)))
        return undo_pause(site, id, was_running);
    if (!fleet_end(&site->fleet, id, err))
        return false;
    fault_point("halt.ended");
    /* The snapshot goes first, and durably: without its base's memory it would be damaged. */
    if (!file_remove_tree(folder, SNAPSHOT_FILE, err) || !file_sync(folder, err))
        return false;
    unlinkat(folder, MEMORY_FILE, 0);
    unlinkat(folder, EXIT_NOTE_FILE, 0);
    unlinkat(folder, UNFLUSHED_FILE, 0);
    return file_sync(disk, err);
}

bool machine_destroy(struct site *site, const char *id, struct error *err)
{
    if (!fleet_end(&site->fleet, id, err))
        return false;
    fault_point("destroy.ended");
    return file_remove_tree(site->machines, id, err);
}

void machine_discard(struct site *site, const char *id)
{
    struct error err;
    if (!machine_destroy(site, id, &err))
        log_error("remove %s: %s", id, err.text);
}

void machine_inspect(struct site *site, const char *id, struct machine_status *out)
{
    *out = (struct machine_status){MACHINE_MISSING};
    autoclose int folder = -1;
    struct manifest manifest;
    struct error has_none;
    if (machine_open_folder(site, id, &folder, &has_none) &&
        manifest_read(folder, &manifest, &has_none)) {
        out->vcpus = manifest.spec.vcpus;
        out->memory_mib = manifest.spec.memory_mib;
    }
    if (machine_has_snapshot(id))
        out->state = MACHINE_SUSPENDED;
    else if (fleet_is_live(&site->fleet, id))
        out->state = MACHINE_LIVE;
    else if (machine_read_exit_note(id, out->cause))
        out->state = MACHINE_CRASHED;
    else if (file_exists(site->machines, id))
        out->state = MACHINE_STOPPED;
}
