#include "node/machine.h"

#include "base/log.h"
#include "node/guest.h"
#include "node/layout.h"
#include "node/warden/warden_client.h"
#include "wire/machine.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum {
    /* How long a warden may take to exit once its VMM has, and to leave the reason. */
    EXIT_NOTE_WAIT_MS = 100,
    SAVE_SPARE_MIB = 256,
};

static bool tell(const char *id, enum warden_request request, struct error *err)
{
    return warden_tell(machine_path(id, WARDEN_SOCKET).text, request, err);
}

static bool open_folder(struct site *site, const char *id, int *out, struct error *err)
{
    if (file_open(site->machines, id, O_RDONLY | O_DIRECTORY, out, err))
        return true;
    return err->sys == ENOENT && fail(err, ERR_NOT_FOUND, "the files of %s are gone", id);
}

static bool is_suspended(const char *id)
{
    return file_exists(AT_FDCWD, machine_path(id, SNAPSHOT_FILE).text);
}

static bool read_exit_note(const char *id, char out[ERROR_TEXT_SIZE])
{
    char note[ERROR_TEXT_SIZE];
    autoclose int fd = open(machine_path(id, EXIT_NOTE_FILE).text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, note, sizeof(note));
    if (size > 0)
        text_printable(out, ERROR_TEXT_SIZE, note, (size_t)size);
    return size > 0;
}

/* For a machine that never reached a sandbox. A closed connection says less than its exit note. */
static bool abandon(struct site *site, const char *id, struct error *err)
{
    struct error ignored;
    if (err->kind == ERR_CLOSED &&
        wait_sleep(EXIT_NOTE_WAIT_MS, wait_until_canceled(-1), &ignored) &&
        read_exit_note(id, err->text))
        err->kind = ERR_SYSTEM;
    machine_discard(site, id);
    return false;
}

static bool copy_in(int source, int folder, const char *name, mode_t mode, struct error *err)
{
    autoclose int copy = -1;
    return file_create(folder, name, mode, &copy, err) &&
           (file_copy(source, copy, err) || fail_wrap(err, "%s", name));
}

static bool sync_file(int folder, const char *name, struct error *err)
{
    autoclose int fd = -1;
    return file_open(folder, name, O_RDONLY, &fd, err) && file_sync(fd, err);
}

/*
 * The rename is the moment from which the machine is suspended. Open `disk` before the pause: a
 * later descriptor is not told of a write error that the VMM has seen.
 */
static bool save(const char *id, int folder, int disk, struct error *err)
{
    autoclose int draft = -1;
    if (file_create(folder, SNAPSHOT_DRAFT_FILE, 0600, &draft, err) &&
        warden_save(machine_path(id, WARDEN_SOCKET).text, draft, err) && file_sync(draft, err) &&
        file_sync(disk, err) &&
        (renameat(folder, SNAPSHOT_DRAFT_FILE, folder, SNAPSHOT_FILE) == 0 ||
         fail_errno(err, "rename")) &&
        file_sync(folder, err))
        return true;
    unlinkat(folder, SNAPSHOT_DRAFT_FILE, 0);
    unlinkat(folder, SNAPSHOT_FILE, 0);
    return fail_wrap(err, "save the VM");
}

static bool boot_and_save(struct site *site, const struct activation *boot, struct wait wait,
                          struct error *err)
{
    struct fleet *fleet = &site->fleet;
    const char *id = boot->machine_id;
    autoclose int tether = -1;
    autoclose int disk = -1;
    return file_open(boot->folder, DISK_FILE, O_RDONLY, &disk, err) &&
           activation_launch(site, boot, &tether, err) &&
           activation_finish(site, boot, tether, wait, err) &&
           guest_await_boot(fleet, id, wait, err) &&
           guest_activate(fleet, id, &(struct agent_activation){0}, wait, err) &&
           guest_trust(fleet, id, &site->trust, wait, err) &&
           guest_warm_up(fleet, id, WARM_UP_TEMPLATE, wait, err) &&
           guest_freeze(fleet, id, wait, err) && tell(id, WARDEN_PAUSE, err) &&
           save(id, boot->folder, disk, err) && fleet_end(fleet, id, err);
}

bool machine_make_base(struct site *site, const struct manifest *manifest, int blank_disk,
                       bool spare_only, char id[ID_SIZE], struct wait wait, struct error *err)
{
    id_new(id, MACHINE_ID_PREFIX);
    struct manifest base = *manifest;
    text_copy(base.base_id, sizeof(base.base_id), id);
    autoclose int folder = -1;
    if (!folder_open(site->machines, id, PRIVATE_FOLDER, &folder, err))
        return false;
    struct activation boot = {id, folder, &base, FROM_KERNEL, -1, spare_only};
    return (copy_in(blank_disk, folder, DISK_FILE, JAIL_MAY_WRITE, err) &&
            boot_and_save(site, &boot, wait, err) &&
            (fchmodat(folder, MEMORY_FILE, JAIL_MAY_READ, 0) == 0 || fail_errno(err, "chmod")) &&
            sync_file(folder, MEMORY_FILE, err) && manifest_write(folder, &base, err)) ||
           abandon(site, id, err);
}

/*
 * A guest's root could grow its filesystem. The jail's limit on file size stops that, except under
 * a VMM that must also write a file as large as the memory. There the end of the disk's file does.
 */
static bool copy_disk(const struct site *site, int base, const struct activation *clone,
                      struct error *err)
{
    autoclose int disk = -1;
    off_t size = (off_t)((clone->manifest->spec.disk_mib + DISK_OVERHEAD_MIB) * MIB);
    return file_open(base, DISK_FILE, O_RDONLY, &disk, err) &&
           copy_in(disk, clone->folder, DISK_FILE, JAIL_MAY_WRITE, err) &&
           (site->driver->takes_descriptors ||
            truncate(machine_path(clone->machine_id, DISK_FILE).text, size) == 0 ||
            fail_errno(err, "size the disk"));
}

static bool share_memory(int base, int folder, struct error *err)
{
    autoclose int memory = -1;
    /* Not every filesystem has links, and each limits their number. */
    return linkat(base, MEMORY_FILE, folder, MEMORY_FILE, 0) == 0 ||
           (file_open(base, MEMORY_FILE, O_RDONLY, &memory, err) &&
            copy_in(memory, folder, MEMORY_FILE, JAIL_MAY_READ, err) &&
            sync_file(folder, MEMORY_FILE, err));
}

bool machine_clone(struct site *site, int base, uint32_t disk_mib, bool spare_only,
                   char id[ID_SIZE], struct wait wait, struct error *err)
{
    struct manifest manifest;
    autoclose int snapshot = -1;
    autoclose int folder = -1;
    autoclose int tether = -1;
    id_new(id, MACHINE_ID_PREFIX);
    if (!manifest_read(base, &manifest, err) ||
        !file_open(base, SNAPSHOT_FILE, O_RDONLY, &snapshot, err) ||
        !folder_open(site->machines, id, PRIVATE_FOLDER, &folder, err))
        return false;
    manifest.spec.disk_mib = disk_mib;
    struct activation clone = {id, folder, &manifest, FROM_BASE, snapshot, spare_only};
    /* The folder is made durable while the VMM starts, which hides that wait. */
    return (copy_disk(site, base, &clone, err) && share_memory(base, folder, err) &&
            activation_launch(site, &clone, &tether, err) &&
            manifest_write(folder, &manifest, err) && file_sync(site->machines, err) &&
            activation_finish(site, &clone, tether, wait, err)) ||
           abandon(site, id, err);
}

static bool resume(struct site *site, const char *id, const struct agent_activation *activation,
                   struct wait wait, struct error *err)
{
    return tell(id, WARDEN_RESUME, err) && guest_activate(&site->fleet, id, activation, wait, err);
}

bool machine_warm_up(struct site *site, const char *id, uint32_t disk_mib, struct wait wait,
                     struct error *err)
{
    struct agent_activation activation = {
        .hostname = "pool", .disk_mib = disk_mib, .restored = true};
    return (gateways_warm_up(&site->fleet.gateways, id, err) &&
            resume(site, id, &activation, wait, err) &&
            guest_warm_up(&site->fleet, id, WARM_UP_SPAWN, wait, err) &&
            tell(id, WARDEN_PAUSE, err)) ||
           abandon(site, id, err);
}

bool machine_claim(struct site *site, const char *id, const char *hostname, uint32_t disk_mib,
                   struct slice egress, struct wait wait, struct error *err)
{
    struct agent_activation activation = {hostname, disk_mib, .restored = true};
    return (gateways_configure(&site->fleet.gateways, id, egress, err) &&
            resume(site, id, &activation, wait, err) && fleet_keep(&site->fleet, id, err)) ||
           abandon(site, id, err);
}

static bool pause_if_running(struct site *site, const char *id, bool *was_running, struct wait wait,
                             struct error *err)
{
    bool paused = false;
    if (!warden_is_paused(machine_path(id, WARDEN_SOCKET).text, &paused, err))
        return false;
    *was_running = !paused;
    if (paused)
        return true;
    /* Freezing is for the guest's own good. One that will not answer is paused all the same. */
    if (!guest_freeze(&site->fleet, id, wait, err) && err->kind != ERR_CANCELED)
        log_warning("%s: %s", id, err->text);
    return tell(id, WARDEN_PAUSE, err);
}

/* The workload may be frozen even if the VM was never paused. */
static bool undo_pause(struct site *site, const char *id, bool was_running)
{
    struct error err;
    if (was_running &&
        !resume(site, id, &(struct agent_activation){0}, wait_until_canceled(-1), &err))
        log_warning("%s: resume after a failed pause or suspend: %s", id, err.text);
    return false;
}

bool machine_pause(struct site *site, const char *id, struct wait wait, struct error *err)
{
    bool was_running = false;
    return pause_if_running(site, id, &was_running, wait, err) || undo_pause(site, id, was_running);
}

/*
 * A changes file must stay for as long as its VM does. A save that filled the host's disk with it
 * would leave the disk full under every running guest.
 */
static bool check_room(int folder, struct error *err)
{
    struct manifest manifest;
    struct statvfs filesystem;
    if (!file_exists(folder, CHANGES_FILE))
        return true;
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
    if (!open_folder(site, id, &folder, err))
        return false;
    if (is_suspended(id) ||
        (check_room(folder, err) && file_open(folder, DISK_FILE, O_RDONLY, &disk, err) &&
         pause_if_running(site, id, &was_running, wait, err) && save(id, folder, disk, err)))
        return fleet_end(&site->fleet, id, err);
    return undo_pause(site, id, was_running);
}

/* Once the guest runs, its disk moves on from the snapshot, which must then never be used again. */
static bool spend_snapshot(int folder, struct error *err)
{
    if (renameat(folder, SNAPSHOT_FILE, folder, SNAPSHOT_SPENT_FILE) < 0)
        return fail_errno(err, "retire the snapshot");
    if (file_sync(folder, err))
        return true;
    renameat(folder, SNAPSHOT_SPENT_FILE, folder, SNAPSHOT_FILE);
    return false;
}

static bool restore(struct site *site, const char *id, int folder, struct slice egress,
                    struct wait wait, struct error *err)
{
    struct manifest manifest;
    autoclose int snapshot = -1;
    autoclose int tether = -1;
    if (!manifest_read(folder, &manifest, err) || !manifest_check(&manifest, &site->host, err) ||
        !file_open(folder, SNAPSHOT_FILE, O_RDONLY, &snapshot, err) ||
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
    bool was_suspended = is_suspended(id);
    if (!open_folder(site, id, &folder, err) ||
        (was_suspended && !restore(site, id, folder, egress, wait, err)))
        return false;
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

bool machine_destroy(struct site *site, const char *id, struct error *err)
{
    return fleet_end(&site->fleet, id, err) && file_remove_tree(site->machines, id, err);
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
    if (is_suspended(id))
        out->state = MACHINE_SUSPENDED;
    else if (fleet_is_live(&site->fleet, id))
        out->state = MACHINE_LIVE;
    else if (read_exit_note(id, out->cause))
        out->state = MACHINE_CRASHED;
    else if (file_exists(site->machines, id))
        out->state = MACHINE_STOPPED;
}
