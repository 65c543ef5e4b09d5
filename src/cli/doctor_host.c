#include "cli/doctor.h"

#include "base/program.h"
#include "cli/serve_state.h"
#include "image/stock.h"
#include "node/admission.h"
#include "node/jail/cgroup.h"
#include "node/jail/firewall.h"
#include "node/node.h"

#include <libgen.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

enum {
    /* mount_setattr is the newest system call that a jail needs. */
    KERNEL_OLDEST_MAJOR = 5,
    KERNEL_OLDEST_MINOR = 12,
    DISK_LOW_GIB = 5,
};

static enum verdict unless(bool good, enum verdict otherwise)
{
    return good ? VERDICT_OK : otherwise;
}

static void check_kernel(json_t *findings)
{
    char release[HOST_TEXT_SIZE];
    host_kernel_release(release);
    char *rest = NULL;
    long major = strtol(release, &rest, 10);
    long minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
    bool recent = major > KERNEL_OLDEST_MAJOR ||
                  (major == KERNEL_OLDEST_MAJOR && minor >= KERNEL_OLDEST_MINOR);
    doctor_report(findings, "kernel", unless(recent, VERDICT_MISSING), "boot Linux 5.12 or later",
                  "Linux %s", release);
}

static bool can_make_namespaces(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS) !=
              0);
    int status = 1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void check_jail(json_t *findings)
{
    if (!file_exists(AT_FDCWD, "/dev/net/tun"))
        doctor_report(findings, "jail", VERDICT_MISSING,
                      "run `modprobe tun`; give a container that device",
                      "there is no /dev/net/tun");
    else if (prctl(PR_GET_SECCOMP, 0, 0, 0, 0) < 0)
        doctor_report(findings, "jail", VERDICT_MISSING, "boot a kernel with CONFIG_SECCOMP_FILTER",
                      "the kernel has no seccomp");
    else if (geteuid() != 0)
        doctor_report(findings, "jail", VERDICT_WARNING, "run `sudo airlock doctor`",
                      "only root can check namespaces and KVM");
    else if (!can_make_namespaces())
        doctor_report(findings, "jail", VERDICT_MISSING,
                      "run on the host, or in a privileged container",
                      "root cannot make namespaces here");
    else
        doctor_report(findings, "jail", VERDICT_OK, NULL, "namespaces, seccomp and TAP devices");
}

/* The rules go into a network namespace that ends with the child. */
static bool can_load_firewall(void)
{
    pid_t child = fork();
    if (child == 0) {
        struct vm vm = {.driver = &qemu_tcg_driver, .config.rates.net_mib_per_s = 1};
        struct error err;
        _exit(unshare(CLONE_NEWNET) != 0 || !firewall_prepare(&err) ||
              !firewall_install(&vm, &err));
    }
    int status = 1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void check_firewall(json_t *findings)
{
    if (geteuid() != 0)
        doctor_report(findings, "firewall", VERDICT_WARNING, "run `sudo airlock doctor`",
                      "not checked");
    else if (can_load_firewall())
        doctor_report(findings, "firewall", VERDICT_OK, NULL, "nftables, with NAT and reject");
    else
        doctor_report(findings, "firewall", VERDICT_MISSING,
                      "run `modprobe -a nf_tables nft_chain_nat nft_redir nft_reject_inet nft_ct "
                      "nft_limit`, or boot a kernel that has them",
                      "a jail's nftables rules cannot be loaded");
}

static void check_cgroups(json_t *findings)
{
    doctor_advise(
        findings, "cgroups", cgroups_are_complete(),
        "version 2, with the cpu, memory and pids controllers",
        "no version 2 with the cpu, memory and pids controllers",
        "boot with systemd.unified_cgroup_hierarchy=1, or give a container the host's cgroup "
        "namespace; until then " NO_CGROUPS_MEANS);
}

/* False if there is none to put in `vmm`. */
static bool check_vmm(json_t *findings, const char *choice, struct vmm *vmm)
{
    struct error problem;
    if (host_has_kvm(&problem))
        doctor_report(findings, "kvm", VERDICT_OK, NULL, "hardware virtualisation works");
    else if (problem.sys == EACCES)
        doctor_report(findings, "kvm", VERDICT_WARNING, "run `sudo airlock doctor`", "not checked");
    else
        doctor_report(findings, "kvm", VERDICT_WARNING, problem.text,
                      "none: VMs are emulated, which is slow and is no security boundary");

    if (!vmm_select(choice, vmm, &problem)) {
        doctor_report(findings, "vmm", VERDICT_MISSING, problem.text, "none that can be used");
        return false;
    }
    bool second_best = vmm->driver == &qemu_kvm_driver && !vmm->pinned;
    doctor_report(findings, "vmm", unless(!second_best, VERDICT_WARNING),
                  "Firecracker is the smaller and safer VMM: " FIRECRACKER_HOW_TO_INSTALL,
                  "%s %s (%s)", vmm->driver->runtime, vmm->version, vmm->path);
    if (vmm->driver->uses_kvm)
        doctor_check_production(findings, vmm);
    return true;
}

static void check_program(json_t *findings, const char *name, const char *advice)
{
    autofree char *path = program_find(name);
    doctor_report(findings, name, unless(path, VERDICT_MISSING), advice, "%s",
                  path ? path : "not installed");
}

static void check_template(json_t *findings)
{
    bool ready = stock_ready();
    doctor_report(findings, "template", unless(ready, VERDICT_WARNING),
                  "run `sudo airlock setup`, or let the first server do so",
                  "the guest kernel and stock template are %sin %s", ready ? "" : "not yet ",
                  stock_cache_path());
    check_program(findings, "mke2fs", "run `apt-get install e2fsprogs`");
    if (!ready)
        check_program(findings, "mmdebstrap", "run `apt-get install mmdebstrap`");
}

static void check_memory(json_t *findings)
{
    uint64_t capacity = admission_host_capacity_mib();
    /* A default sandbox, its template's shared memory, and the VMM. */
    bool enough = capacity >= 2 * (uint64_t)MEMORY_DEFAULT_MIB + qemu_tcg_driver.overhead_mib;
    doctor_report(findings, "memory", unless(enough, VERDICT_WARNING),
                  "add memory, or serve with --overcommit 2", "%lu MiB for sandboxes, of %lu MiB",
                  capacity, host_memory_mib());
}

/* The state folder, or the nearest folder above it that exists. */
static int open_nearest(const char *state)
{
    autofree char *copy = must_strdup(state);
    char *path = copy;
    while (!file_exists(AT_FDCWD, path) && strlen(path) > 1)
        path = dirname(path);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void check_disk(json_t *findings, const char *state)
{
    autoclose int folder = open_nearest(state);
    struct statvfs space;
    if (folder < 0 || fstatvfs(folder, &space) < 0) {
        doctor_report(findings, "disk", VERDICT_MISSING, "choose another with --state",
                      "%s cannot be a folder: %s", state, strerror(errno));
        return;
    }
    uint64_t free_gib = space.f_bavail * space.f_frsize / (KIB * MIB);
    const char *copies =
        faccessat(folder, ".", W_OK, 0) < 0 ? ""
        : host_has_reflinks(folder)
            ? "; disks are copied by reflink"
            : "; no reflinks (XFS and btrfs have them), so a disk's copy costs what was written";
    doctor_report(findings, "disk", unless(free_gib >= DISK_LOW_GIB, VERDICT_WARNING),
                  "free some space, or choose another folder with --state", "%lu GiB free for %s%s",
                  free_gib, state, copies);
}

static void check_server(json_t *findings, const char *state)
{
    autoclose int connection = -1;
    struct error absent;
    doctor_report(findings, "server", VERDICT_OK, NULL,
                  state_connect(state, &connection, &absent)
                      ? "running on %s"
                      : "none on %s; `airlock run` starts one",
                  state);
}

void doctor_check_host(json_t *findings, const char *state, const char *vmm_choice)
{
    check_kernel(findings);
    check_jail(findings);
    check_firewall(findings);
    check_cgroups(findings);
    struct vmm vmm;
    bool has_vmm = check_vmm(findings, vmm_choice, &vmm);
    check_template(findings);
    check_memory(findings);
    check_disk(findings, state);
    check_server(findings, state);
    if (!doctor_check_worker(findings, state) && has_vmm)
        doctor_check_snapshots(findings, state, &vmm);
}
