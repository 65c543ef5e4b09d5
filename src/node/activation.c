#include "node/activation.h"

#include "node/jail/egress.h"
#include "node/layout.h"
#include "node/machine_files.h"
#include "node/warden/warden_client.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

static struct memory_source memory_of(const struct site *site, const struct activation *activation)
{
    return (struct memory_source){activation->manifest, activation->folder, activation->shared_with,
                                  site->driver->takes_descriptors};
}

static bool try_admit(struct site *site, const struct activation *activation, struct grant *out,
                      struct error *err)
{
    struct fleet *fleet = &site->fleet;
    uint64_t mib = activation->manifest->spec.memory_mib + site->driver->overhead_mib;
    if (activation->origin != FROM_KERNEL || activation->manifest->spec.startup[0])
        mib += GATEWAY_COUNTED_MIB;
    if (!admission_reserve(&fleet->admission, mib, err))
        return false;
    *out = (struct grant){.mib = mib};
    const struct memory_source source = memory_of(site, activation);
    if (activation->origin == FROM_KERNEL || (!source.in_memory && !source.capture_id) ||
        memory_copy_take(&fleet->copies, &source, &out->copy, err))
        return true;
    fleet_release(fleet, *out);
    return false;
}

static bool admit(struct site *site, const struct activation *activation, struct grant *out,
                  struct error *err)
{
    while (!try_admit(site, activation, out, err)) {
        if (err->kind != ERR_CAPACITY)
            return false;
        if (!(!activation->spare_only && site->reclaim(site->context)) &&
            !memory_copies_drop_idle(&site->fleet.copies))
            return false;
    }
    return true;
}

bool activation_check_room(struct site *site, const struct machine_spec *spec, struct error *err)
{
    struct manifest both = {.spec.memory_mib = spec->memory_mib + GATEWAY_COUNTED_MIB};
    struct grant grant = {0};
    if (site->driver->takes_descriptors)
        both.spec.memory_mib += spec->memory_mib;
    if (!admit(site, &(struct activation){.manifest = &both, .origin = FROM_KERNEL}, &grant, err))
        return false;
    fleet_release(&site->fleet, grant);
    return true;
}

static bool open_blob(const char *digest, int *out, struct error *err)
{
    autofree char *path = must_format(BLOBS_FOLDER "/%s", digest);
    return file_open(AT_FDCWD, path, O_RDONLY, out, err);
}

static bool gather_for_boot(const struct activation *activation, struct vm_files *files,
                            struct error *err)
{
    const struct manifest *manifest = activation->manifest;
    int *memory = &files->fd[VM_FILE_MEMORY];
    return open_blob(manifest->kernel, &files->fd[VM_FILE_KERNEL], err) &&
           open_blob(manifest->initramfs, &files->fd[VM_FILE_INITRAMFS], err) &&
           file_create(activation->folder, MEMORY_FILE, JAIL_MAY_WRITE, memory, err) &&
           (ftruncate(*memory, (off_t)(manifest->spec.memory_mib * MIB)) == 0 ||
            fail_errno(err, "size the memory file"));
}

static bool gather_copy(const struct activation *activation, const struct memory_copy *copy,
                        struct vm_files *files, struct error *err)
{
    autoclose int note = -1;
    files->fd[VM_FILE_MEMORY] = fcntl(copy->fd, F_DUPFD_CLOEXEC, 0);
    return (files->fd[VM_FILE_MEMORY] >= 0 || fail_errno(err, "share the template's memory")) &&
           file_create(activation->folder, MEMORY_COPY_FILE, 0600, &note, err) &&
           file_write_at(note, copy->id, strlen(copy->id), 0, err);
}

static bool maps_merged_file(const struct site *site, const struct activation *activation)
{
    return !site->driver->takes_descriptors && activation->origin == FROM_SNAPSHOT;
}

static struct machine_path merged_path(const struct activation *activation)
{
    return machine_path(activation->shared_with ? activation->shared_with : activation->machine_id,
                        MERGED_FILE);
}

static bool gather_memory_file(const struct site *site, const struct activation *activation,
                               struct vm_files *files, struct error *err)
{
    int folder = activation->folder;
    bool merged = maps_merged_file(site, activation);
    autoclose int base = -1;
    if (merged && !activation->shared_with &&
        (!file_open(folder, MEMORY_FILE, O_RDONLY, &base, err) ||
         !machine_copy_in(base, folder, MERGED_FILE, JAIL_MAY_READ, err)))
        return false;
    struct machine_path path =
        merged ? merged_path(activation) : machine_path(activation->machine_id, MEMORY_FILE);
    return file_open(AT_FDCWD, path.text, O_RDONLY, &files->fd[VM_FILE_MEMORY], err) &&
           file_create(folder, CHANGES_FILE, JAIL_MAY_WRITE, &files->fd[VM_FILE_CHANGES], err);
}

static bool gather(const struct site *site, const struct activation *activation,
                   const struct grant *grant, struct vm_files *files, struct error *err)
{
    int folder = activation->folder;
    const char *modules = activation->manifest->modules;
    if (!open_blob(activation->manifest->spec.rootfs, &files->fd[VM_FILE_ROOTFS], err) ||
        (*modules && !open_blob(modules, &files->fd[VM_FILE_MODULES], err)) ||
        (site->lease >= 0 &&
         !file_open(AT_FDCWD, LEASE_FILE, O_RDONLY, &files->fd[VM_FILE_LEASE], err)) ||
        !file_open(folder, DISK_FILE, O_RDWR, &files->fd[VM_FILE_DISK], err) ||
        !file_create(folder, EXIT_NOTE_FILE, 0600, &files->fd[VM_FILE_EXIT_NOTE], err) ||
        !unix_listen(machine_path(activation->machine_id, WARDEN_SOCKET).text, SOCK_SEQPACKET,
                     &files->fd[VM_FILE_LISTENER], err))
        return false;
    if (activation->origin == FROM_KERNEL)
        return gather_for_boot(activation, files, err);
    return site->driver->takes_descriptors ? gather_copy(activation, grant->copy, files, err)
                                           : gather_memory_file(site, activation, files, err);
}

static bool launch(struct site *site, const struct activation *activation, struct grant grant,
                   int *tether, struct error *err)
{
    const struct machine_spec *spec = &activation->manifest->spec;
    struct vm_config config = {.boot = activation->origin == FROM_KERNEL,
                               .vcpus = spec->vcpus,
                               .memory_mib = spec->memory_mib,
                               .disk_mib = spec->disk_mib};
    text_copy(config.id, sizeof(config.id), activation->machine_id);
    /* A template's boot serves every later sandbox, and unless it starts commands it is short. */
    if (!config.boot || spec->startup[0] ||
        text_starts(activation->manifest->base_id, OWN_BASE_ID_PREFIX))
        config.rates = site->rates;

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(err, "create a tether");
    autoclose int ours = ends[0];
    autoclose_files struct vm_files files = vm_files_none();
    files.fd[VM_FILE_TETHER] = ends[1];
    autoclose int fleets = fcntl(ours, F_DUPFD_CLOEXEC, 0);
    int warden = -1;
    if (!(fleets >= 0 || fail_errno(err, "copy the tether")) ||
        !gather(site, activation, &grant, &files, err) ||
        !launcher_launch(site->fleet.launcher, &config, &files, &warden, err))
        return false;
    fleet_add(&site->fleet, activation->machine_id, warden, fd_move(&fleets), grant);
    *tether = fd_move(&ours);
    return true;
}

bool activation_launch(struct site *site, const struct activation *activation, int *tether,
                       struct error *err)
{
    struct grant grant = {0};
    if (!admit(site, activation, &grant, err))
        return false;
    if (launch(site, activation, grant, tether, err))
        return true;
    fleet_release(&site->fleet, grant);
    return false;
}

/* The first branch to get here has its warden merge the snapshot's pages; the others wait. */
static bool start_on_shared_copy(const struct site *site, struct memory_copy *copy, int tether,
                                 struct vm_files *files, struct wait wait, struct error *err)
{
    files->fd[VM_FILE_OUTLINE] = copy->outline;
    {
        HOLD(&copy->merge_lock);
        if (copy->damage.kind) {
            *err = copy->damage;
            return false;
        }
        if (!copy->merged) {
            files->fd[VM_FILE_MERGE_TARGET] = copy->fd;
            copy->merged = warden_start(tether, files, site->exact_holes, wait, err) &&
                           memory_copy_seal(copy, err);
            /* Any other failure has written only what the next attempt will write again. */
            if (!copy->merged && err->kind == ERR_UNUSABLE)
                copy->damage = *err;
            return copy->merged;
        }
    }
    files->fd[VM_FILE_SNAPSHOT] = -1;
    return warden_start(tether, files, site->exact_holes, wait, err);
}

static bool start_warden(struct site *site, const struct activation *activation, int tether,
                         struct wait wait, struct error *err)
{
    int folder = activation->folder;
    autoclose int changes = -1;
    autoclose int merged = -1;
    autoclose int target = -1;
    if ((file_exists(folder, CHANGES_FILE) &&
         !file_open(folder, CHANGES_FILE, O_RDONLY, &changes, err)) ||
        (maps_merged_file(site, activation) &&
         (!file_open(AT_FDCWD, merged_path(activation).text, O_RDONLY, &merged, err) ||
          (!activation->shared_with && !file_open(folder, MERGED_FILE, O_RDWR, &target, err)))))
        return false;
    struct vm_files files = vm_files_none();
    files.fd[VM_FILE_SNAPSHOT] = activation->snapshot;
    files.fd[VM_FILE_CHANGES] = changes;
    files.fd[VM_FILE_MERGED] = merged;
    files.fd[VM_FILE_MERGE_TARGET] = target;
    if (!activation->shared_with)
        return warden_start(tether, &files, site->exact_holes, wait, err);
    /* The VM's own hold on the copy ends if it dies meanwhile. */
    struct memory_copy *copy = NULL;
    const struct memory_source source = memory_of(site, activation);
    if (!memory_copy_take(&site->fleet.copies, &source, &copy, err))
        return false;
    bool started = start_on_shared_copy(site, copy, tether, &files, wait, err);
    memory_copy_release(&site->fleet.copies, copy);
    return started;
}

bool activation_finish(struct site *site, const struct activation *activation, int tether,
                       struct wait wait, struct error *err)
{
    /* The gateway starts while the VMM does. If a failed jail stops both, it has the cause. */
    struct error no_gateway = {0};
    bool has_gateway = activation->origin == FROM_KERNEL ||
                       gateways_add(&site->fleet.gateways, activation->machine_id, &no_gateway);
    if (!start_warden(site, activation, tether, wait, err))
        return false;
    if (!has_gateway) {
        *err = no_gateway;
        return false;
    }
    return !site->driver->has_kvm_timer ||
           launcher_confine_timer(site->fleet.launcher, activation->machine_id, err);
}

/* A host that shuts down ends its VMMs, and their wardens take that for a crash. */
static void forget_exit_before_reboot(int folder)
{
    struct stat note;
    struct sysinfo host;
    if (fstatat(folder, EXIT_NOTE_FILE, &note, 0) == 0 && sysinfo(&host) == 0 &&
        note.st_mtime < time(NULL) - host.uptime)
        unlinkat(folder, EXIT_NOTE_FILE, 0);
}

bool activation_adopt(struct site *site, const char *machine_id, int folder, struct error *err)
{
    struct fleet *fleet = &site->fleet;
    autoclose int warden = -1;
    if (!launcher_find(fleet->launcher, machine_id, &warden, err))
        return false;
    if (warden < 0)
        forget_exit_before_reboot(folder);
    /* Beside a snapshot, a VM is one that was saved and not yet ended, or not yet resumed. */
    bool saved = file_exists(folder, SNAPSHOT_FILE);
    /* A boot has neither file. It ends with its server, but may not have noticed yet. */
    bool restored = file_exists(folder, MEMORY_COPY_FILE) || file_exists(folder, CHANGES_FILE);
    if (warden < 0 || saved || !restored)
        return fleet_end(fleet, machine_id, err);

    struct manifest manifest;
    if (!manifest_read(folder, &manifest, err))
        return false;
    const struct vmm_driver *driver = vmm_driver_named(manifest.runtime);
    struct grant grant = {.mib = manifest.spec.memory_mib + (driver ? driver->overhead_mib : 0)};
    grant.mib += GATEWAY_COUNTED_MIB;
    admission_adopt(&fleet->admission, grant.mib);
    autobuf struct buf copy_id = {0};
    struct error has_no_copy;
    if (file_read(folder, MEMORY_COPY_FILE, ID_SIZE - 1, &copy_id, &has_no_copy))
        grant.copy =
            memory_copy_adopt(&fleet->copies, buf_text(&copy_id), manifest.spec.memory_mib);
    fleet_add(fleet, machine_id, fd_move(&warden), -1, grant);
    gateways_adopt(&fleet->gateways, machine_id);
    return true;
}
