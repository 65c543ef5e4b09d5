#include "node/boot.h"

#include "base/fault.h"
#include "base/log.h"
#include "node/guest.h"
#include "node/layout.h"
#include "node/machine.h"
#include "node/machine_files.h"
#include "node/startup.h"

#include <sys/stat.h>

enum {
    BOOTED_MEMORY_SIZE = 256 * MIB /* more than a boot touches */
};

/* A sandbox has to start even if what its user did to the disk has broken these commands. */
static bool run_start_commands(struct site *site, const struct activation *boot,
                               const struct tenancy *tenancy, const struct boot_listener *listener,
                               struct wait wait, struct error *err)
{
    const char *digest = boot->manifest->spec.startup;
    if (!digest[0] || startup_run(site, boot->machine_id, digest, tenancy ? &tenancy->egress : NULL,
                                  listener, wait, err))
        return true;
    if (!tenancy || err->kind != ERR_PRECONDITION)
        return false;
    log_warning("%s: %s", boot->machine_id, err->text);
    return true;
}

/* `tenancy` is NULL for a template. Leaves the machine suspended. */
static bool boot_and_save(struct site *site, const struct activation *boot,
                          const struct tenancy *tenancy, const struct boot_listener *listener,
                          struct wait wait, struct error *err)
{
    const struct machine_spec *spec = &boot->manifest->spec;
    const char *hostname = tenancy ? tenancy->hostname : NULL;
    const struct agent_activation first = {hostname, spec->startup[0] ? spec->disk_mib : 0};
    struct fleet *fleet = &site->fleet;
    const char *id = boot->machine_id;
    int folder = boot->folder;
    autoclose int tether = -1;
    autoclose int disk = -1;
    bool was_running = false;
    return file_open(folder, DISK_FILE, O_RDONLY, &disk, err) &&
           activation_launch(site, boot, &tether, err) &&
           manifest_write(folder, boot->manifest, err) &&
           activation_finish(site, boot, tether, wait, err) &&
           guest_await_boot(fleet, id, wait, err) && guest_activate(fleet, id, &first, wait, err) &&
           (hostname ? guest_mend_trust : guest_trust)(fleet, id, &site->trust, wait, err) &&
           (hostname || guest_warm_up(fleet, id, WARM_UP_TEMPLATE, wait, err)) &&
           run_start_commands(site, boot, tenancy, listener, wait, err) &&
           machine_hold(site, id, false, &was_running, wait, err) &&
           machine_draft_snapshot(id, folder, err) &&
           (fchmodat(folder, MEMORY_FILE, JAIL_MAY_READ, 0) == 0 || fail_errno(err, "chmod")) &&
           machine_sync_file(folder, MEMORY_FILE, err) &&
           machine_publish_snapshot(folder, disk, err) && fleet_end(fleet, id, err);
}

bool machine_make_base(struct site *site, const struct manifest *manifest, int blank_disk,
                       bool spare_only, const struct boot_listener *listener, char id[ID_SIZE],
                       struct wait wait, struct error *err)
{
    id_new(id, MACHINE_ID_PREFIX);
    struct manifest base = *manifest;
    text_copy(base.base_id, sizeof(base.base_id), id);
    autoclose int folder = -1;
    if (!folder_open(site->machines, id, PRIVATE_FOLDER, &folder, err))
        return false;
    struct activation boot = {id, folder, &base, FROM_KERNEL, -1, spare_only};
    return (machine_copy_in(blank_disk, folder, DISK_FILE, JAIL_MAY_WRITE, err) &&
            boot_and_save(site, &boot, NULL, listener, wait, err)) ||
           machine_abandon(site, id, err);
}

static bool boot_own_disk(struct site *site, const char *id, int folder,
                          const struct tenancy *tenancy, struct wait wait, struct error *err)
{
    struct manifest manifest = site->host;
    manifest.spec = tenancy->spec;
    id_new(manifest.base_id, OWN_BASE_ID_PREFIX);
    struct activation boot = {id, folder, &manifest, FROM_KERNEL, -1, false};
    if (!machine_size_disk(folder, manifest.spec.disk_mib, err))
        return false;
    if (!boot_and_save(site, &boot, tenancy, NULL, wait, err)) {
        machine_explain_end(id, err);
        return err->kind != ERR_CAPACITY && fail_wrap(err, "boot from the disk");
    }
    fault_point("boot.saved");
    return machine_wake(site, id, tenancy->egress, wait, err);
}

bool machine_boot(struct site *site, const char *id, const struct tenancy *tenancy,
                  struct wait wait, struct error *err)
{
    if (machine_has_snapshot(id) || fleet_is_live(&site->fleet, id)) {
        if (machine_wake(site, id, tenancy->egress, wait, err))
            return true;
        if (err->kind != ERR_UNUSABLE)
            return false;
        log_warning("%s boots from its disk, as %s", id, err->text);
    }
    /* What can be known ahead is checked while a snapshot that another VMM could load is there. */
    autoclose int folder = -1;
    if (!machine_open_folder(site, id, &folder, err) ||
        !machine_check_disk(folder, tenancy->spec.disk_mib, err) ||
        !file_check_room(folder, BOOTED_MEMORY_SIZE, err) ||
        !activation_check_room(site, &tenancy->spec, err) ||
        !machine_halt(site, id, false, wait, err))
        return false;
    if (boot_own_disk(site, id, folder, tenancy, wait, err))
        return true;
    struct error second;
    if (!machine_halt(site, id, false, wait, &second))
        log_error("%s: stop after a failed boot: %s", id, second.text);
    return false;
}
