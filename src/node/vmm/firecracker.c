/*
 * Firecracker.
 *
 * It maps one memory file privately: the base's, or a copy of that with a snapshot's
 * pages merged in. KVM logs the pages written since, and a "Diff" snapshot puts those into
 * VM_FILE_CHANGES. What differs from the base is the two sets together.
 */
#include "base/clock.h"
#include "base/text.h"
#include "node/node.h"
#include "node/vmm/firecracker_api.h"
#include "node/vmm/merge.h"

#define SUPPORTED_VERSIONS "1.16.1 or a later 1.x"

enum {
    SUPPORTED_MAJOR = 1,
    OLDEST_MINOR = 16,
    OLDEST_PATCH = 1,
    /* Also the warden, and the cache of the disks and of a snapshot being written. */
    VMM_OVERHEAD_MIB = 64,
};

static bool identify(struct vmm *vmm, struct error *err)
{
    struct version found;
    if (!vmm_ask_version(vmm->path, "--version", &found, err))
        return false;
    text_format(vmm->version, sizeof(vmm->version), "%u.%u.%u", found.major, found.minor,
                found.patch);
    if (found.major != SUPPORTED_MAJOR || found.minor < OLDEST_MINOR ||
        (found.minor == OLDEST_MINOR && found.patch < OLDEST_PATCH))
        return fail(err, ERR_PRECONDITION,
                    "%s is Firecracker %s, but Airlock needs " SUPPORTED_VERSIONS
                    ": " FIRECRACKER_HOW_TO_INSTALL "; or serve with --vmm qemu",
                    vmm->path, vmm->version);
    struct version format;
    if (!vmm_ask_version(vmm->path, "--snapshot-version", &format, err))
        return false;
    text_format(vmm->snapshot_format, sizeof(vmm->snapshot_format), "%u.%u", format.major,
                format.minor);
    return true;
}

static void command_line(const struct vm *vm, struct names *arguments)
{
    /* Its own seccomp filters are on by default. An id may hold no underscore. */
    const char *const options[][2] = {
        {"--api-sock", FIRECRACKER_SOCKET},
        {"--level", "Warning"},
        {"--id", vm->config.id + strlen(MACHINE_ID_PREFIX)},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        names_add(arguments, options[i][0]);
        names_add(arguments, options[i][1]);
    }
}

static bool put(const char *path, json_t *body, struct wait wait, struct error *err)
{
    return firecracker_call("PUT", path, body, wait, err);
}

static bool add_disk(const char *id, const char *file, bool read_only, struct wait wait,
                     struct error *err)
{
    /* The default cache type ignores a guest's flushes. */
    autofree char *path = must_format("/drives/%s", id);
    return put(path,
               json_pack("{ss ss sb sb ss}", "drive_id", id, "path_on_host", file, "is_root_device",
                         false, "is_read_only", read_only, "cache_type",
                         read_only ? "Unsafe" : "Writeback"),
               wait, err);
}

static bool add_link(const char *tap, const char *mac, struct wait wait, struct error *err)
{
    autofree char *path = must_format("/network-interfaces/%s", tap);
    return put(path,
               json_pack("{ss ss ss}", "iface_id", tap, "host_dev_name", tap, "guest_mac", mac),
               wait, err);
}

/*
 * A bucket is refilled only once it runs dry, so after a rest it gives twice its size. Half a
 * second's worth therefore makes a burst of one. A size of 0 takes the limit away.
 */
static json_t *bucket(uint64_t per_second)
{
    uint64_t size = (per_second + 1) / 2;
    uint64_t refill_ms = size ? size * MS_PER_SECOND / per_second : 0;
    return json_pack("{sI sI}", "size", (json_int_t)size, "refill_time", (json_int_t)refill_ms);
}

static bool limit_disk(const char *id, const struct rate_limits *rates, struct wait wait,
                       struct error *err)
{
    autofree char *path = must_format("/drives/%s", id);
    return firecracker_call("PATCH", path,
                            json_pack("{ss s{so so}}", "drive_id", id, "rate_limiter", "bandwidth",
                                      bucket(rates->disk_mib_per_s * MIB), "ops",
                                      bucket(rates->disk_iops)),
                            wait, err);
}

static bool limit_rates(const struct vm *vm, struct wait wait, struct error *err)
{
    const struct rate_limits *rates = &vm->config.rates;
    uint64_t net = rates->net_mib_per_s * MIB;
    return limit_disk("rootfs", rates, wait, err) && limit_disk("disk", rates, wait, err) &&
           (!vm->has_modules || limit_disk("modules", rates, wait, err)) &&
           firecracker_call("PATCH", "/network-interfaces/" EGRESS_TAP,
                            json_pack("{ss s{so} s{so}}", "iface_id", EGRESS_TAP, "rx_rate_limiter",
                                      "bandwidth", bucket(net), "tx_rate_limiter", "bandwidth",
                                      bucket(net)),
                            wait, err);
}

static bool is_limited(const struct rate_limits *rates)
{
    return rates->disk_mib_per_s || rates->disk_iops || rates->net_mib_per_s;
}

static bool boot(struct vm *vm, struct wait wait, struct error *err)
{
    return firecracker_await(vm, wait, err) &&
           put("/machine-config",
               json_pack("{si si sb}", "vcpu_count", vm->config.vcpus, "mem_size_mib",
                         vm->config.memory_mib, "track_dirty_pages", true),
               wait, err) &&
           put("/boot-source",
               json_pack("{ss ss ss}", "kernel_image_path", JAIL_KERNEL, "initrd_path",
                         JAIL_INITRAMFS, "boot_args",
                         GUEST_COMMAND_LINE " reboot=k i8042.noaux i8042.nomux i8042.dumbkbd"),
               wait, err) &&
           add_disk("rootfs", JAIL_ROOTFS, true, wait, err) &&
           add_disk("disk", JAIL_DISK, false, wait, err) &&
           (!vm->has_modules || add_disk("modules", JAIL_MODULES, true, wait, err)) &&
           add_link(AGENT_TAP, AGENT_GUEST_MAC, wait, err) &&
           add_link(EGRESS_TAP, EGRESS_GUEST_MAC, wait, err) &&
           put("/entropy", json_object(), wait, err) &&
           put("/balloon",
               json_pack("{si sb sb}", "amount_mib", 0, "deflate_on_oom", false,
                         "free_page_reporting", true),
               wait, err) &&
           put("/actions", json_pack("{ss}", "action_type", "InstanceStart"), wait, err) &&
           (!is_limited(&vm->config.rates) || limit_rates(vm, wait, err));
}

static bool restore(struct vm *vm, struct wait wait, struct error *err)
{
    autobuf struct buf state = {0};
    autoclose int state_file = -1;
    if (!merge_load(vm, &state, NULL, NULL, err) || !vmm_create_state(&state_file, err) ||
        !file_write_at(state_file, state.data, state.size, 0, err) ||
        !firecracker_await(vm, wait, err) ||
        !put("/snapshot/load",
             json_pack("{ss s{ss ss} sb}", "snapshot_path", JAIL_STATE, "mem_backend",
                       "backend_type", "File", "backend_path", JAIL_MEMORY, "track_dirty_pages",
                       true),
             wait, err))
        return false;
    unlink(JAIL_STATE);

    /* A base has no limits. A snapshot has those of its day, which may not be today's. */
    return (!is_limited(&vm->config.rates) && vm->files.fd[VM_FILE_MERGED] < 0) ||
           limit_rates(vm, wait, err);
}

static bool pause_vm(struct vm *vm, struct wait wait, struct error *err)
{
    (void)vm;
    return firecracker_call("PATCH", "/vm", json_pack("{ss}", "state", "Paused"), wait, err);
}

static bool resume_vm(struct vm *vm, struct wait wait, struct error *err)
{
    (void)vm;
    return firecracker_call("PATCH", "/vm", json_pack("{ss}", "state", "Resumed"), wait, err);
}

static bool add_merged_pages(const struct vm *vm, struct snapshot_writer *writer, off_t from,
                             off_t to, struct error *err)
{
    uint64_t last = (uint64_t)to / GUEST_PAGE_SIZE;
    for (uint64_t start = (uint64_t)from / GUEST_PAGE_SIZE, end = start; start < last;
         start = ++end) {
        while (end < last && merge_has_page(vm, end))
            end++;
        if (!snapshot_add(writer, vm->files.fd[VM_FILE_MERGED], 0, start * GUEST_PAGE_SIZE,
                          (end - start) * GUEST_PAGE_SIZE, err))
            return false;
    }
    return true;
}

/* The changes file gathers every Diff of this VM, so a save that failed halfway loses nothing. */
static bool add_changed_pages(const struct vm *vm, struct snapshot_writer *writer,
                              struct error *err)
{
    int changes = vm->files.fd[VM_FILE_CHANGES];
    off_t size = (off_t)vm_memory_size(&vm->config);
    if (!vm->exact_holes)
        return snapshot_add(writer, changes, 0, 0, (uint64_t)size, err);
    for (off_t done = 0, start = 0, end = 0; file_next_data(changes, &start, &end, err);
         done = end) {
        if (start == end)
            return add_merged_pages(vm, writer, done, size, err);
        if (end > size)
            return fail(err, ERR_PROTOCOL, "Firecracker saved more memory than the VM has");
        if (!add_merged_pages(vm, writer, done, start, err) ||
            !snapshot_add(writer, changes, 0, (uint64_t)start, (uint64_t)(end - start), err))
            return false;
    }
    return false;
}

static bool save(struct vm *vm, int out, struct wait wait, struct error *err)
{
    /* A Diff tells changed pages by the holes between them. That of a booted VM is whole anyway. */
    bool booted = vm->config.boot;
    autobuf struct buf state = {0};
    autowriter struct snapshot_writer writer = {0};
    autoclose int state_file = -1;
    return vmm_create_state(&state_file, err) &&
           put("/snapshot/create",
               json_pack("{ss ss ss}", "snapshot_type", booted || vm->exact_holes ? "Diff" : "Full",
                         "snapshot_path", JAIL_STATE, "mem_file_path",
                         booted ? JAIL_MEMORY : JAIL_CHANGES),
               wait, err) &&
           vmm_collect_state(state_file, &state, err) &&
           snapshot_begin(&writer, out, vm_memory_size(&vm->config), buf_slice(&state), err) &&
           (booted || add_changed_pages(vm, &writer, err)) && snapshot_finish(&writer, err);
}

const struct vmm_driver firecracker_driver = {
    .runtime = "firecracker",
    .how_to_choose = "with --vmm firecracker",
    .uses_kvm = true,
    .needs_restart = true,
    .has_kvm_timer = true,
    .limits_network = true,
    .overhead_mib = VMM_OVERHEAD_MIB,
    .identify = identify,
    .command_line = command_line,
    .boot = boot,
    .restore = restore,
    .pause = pause_vm,
    .resume = resume_vm,
    .save = save,
};
