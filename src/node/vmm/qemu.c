/*
 * QEMU's microvm machine, on KVM or emulated.
 *
 * Guest memory is a private mapping of the base, so the pages that differ from the base are just
 * those that the kernel shows as anonymous, and any that were merged into the mapped copy. QEMU
 * saves and loads only the devices; the warden moves those pages through /proc.
 */
#include "base/text.h"
#include "node/vmm/merge.h"
#include "node/vmm/qmp.h"
#include "wire/machine.h"

#include <sys/socket.h>

#define FIRMWARE_FOLDER "/firmware"
#define FIRMWARE(name)                                                                             \
    {                                                                                              \
        "/usr/share/qemu/" name, FIRMWARE_FOLDER "/" name                                          \
    }
#define EMULATOR_MODULE "/usr/lib/x86_64-linux-gnu/qemu/accel-tcg-x86_64.so"

#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

enum {
    OLDEST_MAJOR = 7,
    OLDEST_MINOR = 2,
    VMM_OVERHEAD_MIB = 64,
    TRANSLATION_CACHE_MIB = 128,
    PAGEMAP_BATCH = 8192,
};

static const struct support_file support_files[] = {
    FIRMWARE("qboot.rom"),
    FIRMWARE("pvh.bin"),
    FIRMWARE("linuxboot_dma.bin"),
    FIRMWARE("kvmvapic.bin"),
    {EMULATOR_MODULE, EMULATOR_MODULE},
    {0},
};

static bool identify(struct vmm *vmm, struct error *err)
{
    struct version found;
    if (!vmm_ask_version(vmm->path, "--version", &found, err))
        return false;
    text_format(vmm->version, sizeof(vmm->version), "%u.%u.%u", found.major, found.minor,
                found.patch);
    /* The microvm machine has no versioned types, so its state holds within one series only. */
    text_format(vmm->snapshot_format, sizeof(vmm->snapshot_format), "%u.%u", found.major,
                found.minor);
    return found.major > OLDEST_MAJOR ||
           (found.major == OLDEST_MAJOR && found.minor >= OLDEST_MINOR) ||
           fail(err, ERR_PRECONDITION, "%s is QEMU %s: install %d.%d or later", vmm->path,
                vmm->version, OLDEST_MAJOR, OLDEST_MINOR);
}

static void add(struct names *arguments, const char *option, char *owned_value)
{
    names_add(arguments, option);
    names_add(arguments, owned_value);
    free(owned_value);
}

static void add_disk(struct names *arguments, const char *id, const char *path, bool read_only,
                     const struct rate_limits *rates)
{
    autobuf struct buf throttle = {0};
    if (rates->disk_mib_per_s)
        buf_printf(&throttle, ",throttling.bps-total=%zu", rates->disk_mib_per_s * MIB);
    if (rates->disk_iops)
        buf_printf(&throttle, ",throttling.iops-total=%u", rates->disk_iops);
    /* Each restore would otherwise drop the template from the page cache that all VMs share. */
    add(arguments, "-drive",
        must_format("id=%s,file=%s,format=raw,if=none,readonly=%s,file.locking=off,"
                    "file.drop-cache=off,cache=writeback,rerror=report,werror=enospc%s",
                    id, path, read_only ? "on" : "off", buf_text(&throttle)));
    /* The jail turns punching a hole into a no-op, so no disk may depend on that. */
    add(arguments, "-device",
        must_format("virtio-blk-device,drive=%s,discard=off,write-zeroes=off", id));
}

static void add_link(struct names *arguments, const char *id, int tap, const char *mac)
{
    add(arguments, "-netdev", must_format("tap,id=%s,fd=%d", id, tap));
    add(arguments, "-device",
        must_format("virtio-net-device,netdev=%s,mac=%s,guest_announce=off", id, mac));
}

static void add_processor(const struct vm *vm, struct names *arguments)
{
    bool kvm = vm->driver->uses_kvm;
    add(arguments, "-accel",
        kvm ? must_strdup("kvm") : must_format("tcg,tb-size=%d", TRANSLATION_CACHE_MIB));
    /* Nehalem is the x86-64-v2 that Python wheels assume; without arat, an idle guest ticks. */
    add(arguments, "-cpu", must_strdup(kvm ? "host,vmx=off,svm=off" : "Nehalem,+arat,-spec-ctrl"));
    add(arguments, "-smp", must_format("%u", vm->config.vcpus));
    /* A guest on KVM has better timers and never stops this one, which would keep waking QEMU. */
    if (kvm)
        add(arguments, "-M", must_strdup("pit=off"));
}

static void add_memory(const struct vm *vm, struct names *arguments)
{
    autofree char *backing = vm->config.boot
                                 ? must_strdup(JAIL_MEMORY ",share=on")
                                 : must_format("/proc/self/fd/%d,share=off", VMM_FD_MEMORY);
    add(arguments, "-m", must_format("%uM", vm->config.memory_mib));
    add(arguments, "-object",
        must_format("memory-backend-file,id=ram,size=%uM,mem-path=%s", vm->config.memory_mib,
                    backing));
}

static void add_start(const struct vm *vm, struct names *arguments)
{
    if (!vm->config.boot) {
        add(arguments, "-incoming", must_strdup("defer"));
        return;
    }
    /*
     * Emulation is no security boundary, so it can trade hardening for speed. Translated code is
     * found by its address, and so is reused only if libraries always load at the same one. The
     * guest's TSC is the host's; left to measure it on a busy host, the kernel can hang.
     */
    autofree char *tuning =
        vm->driver->uses_kvm
            ? must_strdup("")
            : must_format(" mitigations=off norandmaps tsc=reliable tsc_early_khz=%lu",
                          host_tsc_khz());
    add(arguments, "-kernel", must_strdup(JAIL_KERNEL));
    add(arguments, "-initrd", must_strdup(JAIL_INITRAMFS));
    add(arguments, "-append", must_format(GUEST_COMMAND_LINE " reboot=t%s", tuning));
}

static void command_line(const struct vm *vm, struct names *arguments)
{
    static const char *const fixed[][2] = {
        {"-S"},
        {"-nodefaults"},
        {"-no-user-config"},
        {"-no-reboot"},
        {"-L", FIRMWARE_FOLDER},
        {"-bios", "qboot.rom"},
        {"-M",
         "microvm,rtc=on,memory-backend=ram,suppress-vmdesc=on,mem-merge=off,dump-guest-core=off"},
        {"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"},
        {"-display", "none"},
        {"-serial", "stdio"},
        {"-mon", "chardev=control,mode=control"},
        {"-global", "migration.send-configuration=off"},
        {"-global", "virtio-mmio.force-legacy=false"},
        {"-device", "virtio-rng-device"},
        {"-device", "virtio-balloon-device,free-page-reporting=on"},
    };
    add(arguments, "-name", must_strdup(vm->config.id));
    add(arguments, "-chardev", must_format("socket,id=control,fd=%d", VMM_FD_CONTROL));
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        for (size_t word = 0; word < 2 && fixed[i][word]; word++)
            names_add(arguments, fixed[i][word]);
    add_processor(vm, arguments);
    add_memory(vm, arguments);
    add_disk(arguments, "rootfs", JAIL_ROOTFS, true, &vm->config.rates);
    add_disk(arguments, "disk", JAIL_DISK, false, &vm->config.rates);
    add_link(arguments, "agent", VMM_FD_AGENT_TAP, AGENT_GUEST_MAC);
    add_link(arguments, "egress", VMM_FD_EGRESS_TAP, EGRESS_GUEST_MAC);
    /* Last, so that the other devices have the same addresses with it and without. */
    if (vm->has_modules)
        add_disk(arguments, "modules", JAIL_MODULES, true, &vm->config.rates);
    add_start(vm, arguments);
}

static bool pause_vm(struct vm *vm, struct wait wait, struct error *err)
{
    return qmp_call(vm, "stop", NULL, NULL, wait, err);
}

static bool resume_vm(struct vm *vm, struct wait wait, struct error *err)
{
    return qmp_call(vm, "cont", NULL, NULL, wait, err);
}

static bool boot(struct vm *vm, struct wait wait, struct error *err)
{
    return qmp_open(vm, wait, err) && resume_vm(vm, wait, err);
}

/* Guest memory, as a range of QEMU's address space. */
struct guest_memory {
    struct vm *vm;
    struct wait wait;
    off_t start; /* 0 until it is needed */
};

static bool locate(struct guest_memory *memory, struct error *err)
{
    json_auto_t *answer = NULL;
    if (!qmp_call(memory->vm, "human-monitor-command",
                  json_pack("{ss}", "command-line", "gpa2hva 0"), &answer, memory->wait, err))
        return false;
    const char *address = json_is_string(answer) ? strstr(json_string_value(answer), " is ") : NULL;
    memory->start = address ? strtoll(address + strlen(" is "), NULL, 16) : 0;
    return (memory->start > 0 && memory->start < INT64_MAX / 2) ||
           fail(err, ERR_PROTOCOL, "QEMU does not say where guest memory is");
}

static bool write_pages(void *context, uint64_t offset, struct slice bytes, struct error *err)
{
    struct guest_memory *memory = context;
    return (memory->start || locate(memory, err)) &&
           file_write_at(memory->vm->process_memory, bytes.data, bytes.size,
                         memory->start + (off_t)offset, err);
}

static bool load_devices(struct vm *vm, struct slice state, struct wait wait, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(err, "create a socket pair");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    if (!qmp_give_fd(vm, "state", theirs, wait, err) ||
        !qmp_call(vm, "migrate-set-capabilities",
                  json_pack("{s[{ss sb}]}", "capabilities", "capability", "events", "state", true),
                  NULL, wait, err) ||
        !qmp_call(vm, "migrate-incoming", json_pack("{ss}", "uri", "fd:state"), NULL, wait, err))
        return false;
    fd_drop(&theirs);
    if (!io_write_all(ours, state.data, state.size, wait, err))
        return false;
    fd_drop(&ours);
    return qmp_await_migration(vm, wait, err);
}

static bool restore(struct vm *vm, struct wait wait, struct error *err)
{
    struct guest_memory memory = {vm, wait, 0};
    autobuf struct buf state = {0};
    /* Pages first: loading a virtio device reads its rings. */
    return qmp_open(vm, wait, err) && merge_load(vm, &state, write_pages, &memory, err) &&
           load_devices(vm, buf_slice(&state), wait, err);
}

static bool page_changed(uint64_t entry)
{
    return entry & (PAGE_PRESENT | PAGE_SWAPPED) && !(entry & PAGE_OF_FILE);
}

static bool add_changed_pages(struct guest_memory *memory, struct snapshot_writer *writer,
                              struct error *err)
{
    struct vm *vm = memory->vm;
    autofree uint64_t *entries = must_alloc(PAGEMAP_BATCH * sizeof(uint64_t));
    uint64_t pages = vm_memory_size(&vm->config) / GUEST_PAGE_SIZE;
    for (uint64_t first = 0; first < pages; first += PAGEMAP_BATCH) {
        size_t count = MIN_OF(pages - first, (uint64_t)PAGEMAP_BATCH);
        uint64_t index = (uint64_t)memory->start / GUEST_PAGE_SIZE + first;
        if (!file_read_at(vm->process_pagemap, entries, count * sizeof(uint64_t),
                          (off_t)(index * sizeof(uint64_t)), err))
            return fail_wrap(err, "the page map");
        for (size_t start = 0, end = 0; start < count; start = ++end) {
            while (end < count && (page_changed(entries[end]) || merge_has_page(vm, first + end)))
                end++;
            if (!snapshot_add(writer, vm->process_memory, memory->start,
                              (first + start) * GUEST_PAGE_SIZE, (end - start) * GUEST_PAGE_SIZE,
                              err))
                return false;
        }
    }
    return true;
}

static bool save(struct vm *vm, int out, struct wait wait, struct error *err)
{
    struct guest_memory memory = {vm, wait, 0};
    autobuf struct buf state = {0};
    autowriter struct snapshot_writer writer = {0};
    autoclose int state_file = -1;
    /* Despite its name, this is the one command that saves devices without memory. */
    return vmm_create_state(&state_file, err) &&
           qmp_call(vm, "xen-save-devices-state",
                    json_pack("{ss sb}", "filename", JAIL_STATE, "live", false), NULL, wait, err) &&
           vmm_collect_state(state_file, &state, err) &&
           snapshot_begin(&writer, out, vm_memory_size(&vm->config), buf_slice(&state), err) &&
           (vm->config.boot ||
            (locate(&memory, err) && add_changed_pages(&memory, &writer, err))) &&
           snapshot_finish(&writer, err);
}

#define QEMU_DRIVER                                                                                \
    .takes_descriptors = true, .support_files = support_files, .identify = identify,               \
    .command_line = command_line, .boot = boot, .restore = restore, .pause = pause_vm,             \
    .resume = resume_vm, .save = save, .drop_events = qmp_drop_events

const struct vmm_driver qemu_kvm_driver = {
    QEMU_DRIVER,
    .runtime = "qemu-kvm",
    .how_to_choose = "with --vmm qemu, on a host with KVM",
    .uses_kvm = true,
    .overhead_mib = VMM_OVERHEAD_MIB,
};

const struct vmm_driver qemu_tcg_driver = {
    QEMU_DRIVER,
    .runtime = "qemu-tcg",
    .how_to_choose = "on a host without KVM",
    .overhead_mib = VMM_OVERHEAD_MIB + TRANSLATION_CACHE_MIB,
};
