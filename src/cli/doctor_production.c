/* Firecracker's advice on production hosts. All but the last check hold for QEMU on KVM too. */
#include "cli/doctor.h"

#include "base/text.h"
#include "node/jail/root.h"

#include <libgen.h>
#include <sys/stat.h>

#define VULNERABILITIES "/sys/devices/system/cpu/vulnerabilities"

enum {
    SETTING_MAX_SIZE = 256 * KIB,
    TIMER_PERIOD_MIN_US = 500,
};

/* Empty if the kernel has no such setting. */
static const char *read_setting(const char *path, struct buf *text)
{
    struct error absent;
    if (!file_read(AT_FDCWD, path, SETTING_MAX_SIZE, text, &absent))
        buf_clear(text);
    return buf_text(text);
}

static void check_sharing(json_t *findings)
{
    autobuf struct buf text = {0};
    bool smt = text_starts(read_setting("/sys/devices/system/cpu/smt/active", &text), "1");
    doctor_advise(findings, "smt", !smt, "off",
                  "on: guests can spy on a sibling thread of their core",
                  "boot with nosmt if tenants distrust each other");
    bool merging = text_starts(read_setting("/sys/kernel/mm/ksm/run", &text), "1");
    doctor_advise(findings, "ksm", !merging, "off", "on: merged pages tell guests what others hold",
                  "run `echo 2 > /sys/kernel/mm/ksm/run`");
    bool swap = strstr(read_setting("/proc/swaps", &text), "\n/") != NULL;
    doctor_advise(findings, "swap", !swap, "off", "on: guest memory may be left on a disk",
                  "run `swapoff -a`, or encrypt the swap");
    doctor_advise(findings, "ecc", file_exists(AT_FDCWD, "/sys/devices/system/edac/mc/mc0"),
                  "the memory corrects errors", "no error-correcting memory was found",
                  "use ECC memory with target row refresh, against Rowhammer");
}

static void check_vulnerabilities(json_t *findings)
{
    autoclose int folder = -1;
    autonames struct names known = {0};
    autobuf struct buf open_ones = {0};
    struct error absent;
    if (!file_open(AT_FDCWD, VULNERABILITIES, O_RDONLY | O_DIRECTORY, &folder, &absent) ||
        !folder_list(folder, &known, &absent))
        buf_append_text(&open_ones, "the kernel does not say");
    for (size_t i = 0; i < known.count; i++) {
        autobuf struct buf text = {0};
        autofree char *path = must_format(VULNERABILITIES "/%s", known.name[i]);
        if (strstr(read_setting(path, &text), "Vulnerable"))
            buf_printf(&open_ones, "%s%s", open_ones.size ? ", " : "vulnerable: ", known.name[i]);
    }
    doctor_advise(findings, "cpu", !open_ones.size, "every flaw that the kernel knows is mitigated",
                  buf_text(&open_ones),
                  "update the microcode and the kernel, and boot with its mitigations on");
}

static void check_kvm_settings(json_t *findings)
{
    autobuf struct buf text = {0};
    long period =
        strtol(read_setting("/sys/module/kvm/parameters/min_timer_period_us", &text), NULL, 10);
    doctor_advise(findings, "timers", period >= TIMER_PERIOD_MIN_US,
                  "a guest's timer rate is limited",
                  "a guest's fast timer can use host CPU outside its cgroup",
                  "put `options kvm min_timer_period_us=500` in /etc/modprobe.d/kvm.conf");

    bool quick =
        text_starts(read_setting("/sys/module/kvm/parameters/nx_huge_pages", &text), "never") ||
        strstr(read_setting("/proc/mounts", &text), "favordynmods");
    doctor_advise(findings, "vm-start", quick, "making a VM waits for no cgroup lock",
                  "making a VM may wait for a cgroup lock",
                  "run `mount -o remount,favordynmods /sys/fs/cgroup`");

    const char *boot = read_setting("/proc/cmdline", &text);
    bool chatty =
        strstr(boot, "console=tty") && !strstr(boot, "quiet") && !strstr(boot, "loglevel=");
    doctor_advise(findings, "console", !chatty, "kernel messages do not slow VMs down",
                  "kernel messages go to a console, which slows every start",
                  "boot with `quiet loglevel=1`");
}

static bool only_root_can_replace(const char *program)
{
    autofree char *resolved = realpath(program, NULL);
    for (char *path = resolved; path; path = dirname(path)) {
        struct stat status;
        if (stat(path, &status) < 0 || status.st_uid != 0 ||
            (status.st_mode & (S_IWGRP | S_IWOTH) && !(status.st_mode & S_ISVTX)))
            return false;
        if (text_equal(path, "/"))
            return true;
    }
    return false;
}

static void check_program(json_t *findings, const struct vmm *vmm)
{
    doctor_advise(findings, "vmm-file", only_root_can_replace(vmm->path),
                  "only root can replace the VMM", "a user other than root can replace the VMM",
                  "keep it in folders that only root can write, such as /usr/local/bin");
    if (vmm->driver != &firecracker_driver)
        return;
    struct root_plan plan = {0};
    struct error unreadable;
    bool is_static =
        root_plan_make(vmm->driver, vmm->path, &plan, &unreadable) && plan.host_paths.count == 1;
    root_plan_free(&plan);
    doctor_advise(findings, "vmm-build", is_static, "static, as the official release is",
                  "built against glibc, so it has the jail's seccomp filter but none of its own",
                  FIRECRACKER_HOW_TO_INSTALL);
}

void doctor_check_production(json_t *findings, const struct vmm *vmm)
{
    check_sharing(findings);
    check_vulnerabilities(findings);
    check_kvm_settings(findings);
    check_program(findings, vmm);
}
