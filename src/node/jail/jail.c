#include "node/jail/jail.h"

#include "base/text.h"
#include "node/jail/cgroup.h"
#include "node/jail/firewall.h"
#include "node/jail/privilege.h"
#include "node/jail/process.h"
#include "node/jail/tap.h"
#include "node/warden/brake.h"
#include "node/warden/warden.h"
#include "wire/machine.h"

#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define JAIL_HOSTNAME "airlock"

enum {
    JAIL_MAX_FILES = 256,
    EXEC_TIMEOUT_MS = 60000,
};

struct jail {
    const struct jail_plan *plan;
    struct vm *vm;
    pid_t host_pid; /* the warden's */
    uid_t warden_uid, vmm_uid;
    int inherited[VMM_FD_END]; /* the VMM's descriptors, by the numbers that it will see */
    int console;
    struct brake brake;
};

bool jail_plan_make(const struct vmm_driver *driver, const char *program, struct jail_plan *out,
                    struct error *err)
{
    out->driver = driver;
    for (enum filter filter = 0; filter < FILTER_COUNT; filter++)
        if (!filter_compile(filter, &out->filters[filter], err))
            return false;
    return root_plan_make(driver, program, &out->root, err);
}

void jail_plan_free(struct jail_plan *plan)
{
    root_plan_free(&plan->root);
    for (enum filter filter = 0; filter < FILTER_COUNT; filter++)
        buf_free(&plan->filters[filter]);
}

static bool choose_users(struct jail *jail, struct error *err)
{
    uid_t pid = 0;
    if (!process_host_pid(&pid, err))
        return false;
    jail->host_pid = (pid_t)pid;
    jail->warden_uid = WARDEN_UID_BASE + pid;
    jail->vmm_uid = VMM_UID_BASE + pid;
    return true;
}

static bool make_channels(struct jail *jail, struct error *err)
{
    int console[2];
    if (!file_open(AT_FDCWD, "/dev/null", O_RDONLY, &jail->inherited[STDIN_FILENO], err))
        return false;
    if (pipe2(console, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(err, "create the console");
    jail->console = console[0];
    jail->inherited[STDOUT_FILENO] = jail->inherited[STDERR_FILENO] = console[1];

    autoclose int agent_tap = -1;
    autoclose int egress_tap = -1;
    if (!tap_create(TAP_AGENT, jail->vmm_uid, &agent_tap, err) ||
        !tap_create(TAP_EGRESS, jail->vmm_uid, &egress_tap, err))
        return false;
    if (!jail->vm->driver->takes_descriptors)
        return true;

    int control[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, control) < 0)
        return fail_errno(err, "create the control socket");
    jail->vm->control = control[0];
    jail->inherited[VMM_FD_CONTROL] = control[1];
    jail->inherited[VMM_FD_AGENT_TAP] = fd_move(&agent_tap);
    jail->inherited[VMM_FD_EGRESS_TAP] = fd_move(&egress_tap);
    jail->inherited[VMM_FD_MEMORY] = fd_move(&jail->vm->files.fd[VM_FILE_MEMORY]);
    return true;
}

static bool isolate(struct jail *jail, struct error *err)
{
    autoclose_files struct vm_files mounts = vm_files_none();
    if (!root_plan_check(&jail->plan->root, jail->plan->driver, err) || !choose_users(jail, err) ||
        !root_prepare_mounts(jail->vm, &mounts, err) ||
        !file_set(AT_FDCWD, "/proc/self/oom_score_adj", JAIL_OOM_SCORE, err))
        return false;
    if (setsid() < 0 ||
        unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0 ||
        sethostname(JAIL_HOSTNAME, strlen(JAIL_HOSTNAME)) < 0)
        return fail_errno(err, "create namespaces");
    return make_channels(jail, err) &&
           brake_open(&jail->brake, fd_move(&jail->vm->files.fd[VM_FILE_LEASE]), err) &&
           firewall_prepare(err) &&
           root_enter(&jail->plan->root, jail->vm, &mounts, jail->vmm_uid, err);
}

static bool confine(const struct jail *jail, uid_t uid, rlim_t file_size, enum filter filter,
                    struct error *err)
{
    return process_limit(RLIMIT_CORE, 0, err) &&
           process_limit(RLIMIT_NOFILE, JAIL_MAX_FILES, err) &&
           process_limit(RLIMIT_NPROC, JAIL_MAX_THREADS, err) &&
           process_limit(RLIMIT_FSIZE, file_size, err) && privilege_drop(uid, uid, err) &&
           filter_load(&jail->plan->filters[filter], err);
}

/* This holds a guest's root to its disk size, or else machine_size_disk does. */
static rlim_t vmm_file_size(const struct vm *vm)
{
    rlim_t disk = ((rlim_t)vm->config.disk_mib + DISK_OVERHEAD_MIB) * MIB;
    bool writes_memory = vm->config.boot || !vm->driver->takes_descriptors;
    return writes_memory ? MAX_OF(disk, vm_memory_size(&vm->config)) : disk;
}

/* Returns only on failure. */
static void exec_vmm(struct jail *jail, struct error *err)
{
    /* Out of the way first, since a source may have another's target number. */
    if (jail->brake.lease >= 0)
        jail->brake.pipe[0] = fcntl(jail->brake.pipe[0], F_DUPFD_CLOEXEC, VMM_FD_END);
    for (int target = 0; target < VMM_FD_END; target++)
        if (jail->inherited[target] >= 0)
            jail->inherited[target] = fcntl(jail->inherited[target], F_DUPFD_CLOEXEC, VMM_FD_END);
    close_range(0, ~0U, CLOSE_RANGE_CLOEXEC);
    for (int target = 0; target < VMM_FD_END; target++)
        if (jail->inherited[target] >= 0)
            dup2(jail->inherited[target], target);

    const struct vm *vm = jail->vm;
    struct names arguments = {0};
    names_add(&arguments, jail->plan->root.jail_paths.name[0]);
    vm->driver->command_line(vm, &arguments);
    char **argv = arguments.name;
    char *no_environment[] = {NULL};

    /* The warden, another user, must be able to open what the VMM makes in the scratch folder. */
    umask(0);
    if (!confine(jail, jail->vmm_uid, vmm_file_size(vm),
                 vm->config.boot ? FILTER_BOOTED_VMM : FILTER_RESTORED_VMM, err) ||
        !brake_submit(&jail->brake, err))
        return;
    execve(argv[0], argv, no_environment);
    error_set_errno(err, "run %s", argv[0]);
}

static bool open_process_file(pid_t pid, const char *name, int flags, int *out, struct error *err)
{
    autofree char *path = must_format("/proc/%d/%s", pid, name);
    /* A VMM that has exited already has none. The warden will find that out, and say why. */
    return file_open(AT_FDCWD, path, flags, out, err) || err->sys == ESRCH;
}

/* In its jail the VMM gets the warden's pid on the host, so that no two share one: see timer.h. */
static pid_t fork_vmm(const struct jail *jail)
{
    struct clone_args child = {.flags = CLONE_PIDFD,
                               .pidfd = (uintptr_t)&jail->vm->process,
                               .exit_signal = SIGCHLD,
                               .set_tid = (uintptr_t)&jail->host_pid,
                               .set_tid_size = 1};
    return (pid_t)syscall(SYS_clone3, &child, sizeof(child));
}

static bool start_vmm(struct jail *jail, struct error *err)
{
    /* The pipe closes at the exec, after which /proc shows the VMM's own memory. */
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(err, "create a pipe");
    autoclose int report = ends[0];
    pid_t pid = fork_vmm(jail);
    if (pid == 0) {
        int writer = fcntl(ends[1], F_DUPFD_CLOEXEC, VMM_FD_END);
        exec_vmm(jail, err);
        IGNORE(write(writer, err, sizeof(*err)));
        _exit(1);
    }
    close(ends[1]);

    struct vm *vm = jail->vm;
    size_t failure_size = 0;
    if (pid < 0)
        return fail_errno(err, "start the VMM");
    if (!io_read_some(report, err, sizeof(*err), &failure_size, wait_for(EXEC_TIMEOUT_MS), err) ||
        failure_size)
        return false;
    return !vm->driver->takes_descriptors ||
           (open_process_file(pid, "mem", O_RDWR, &vm->process_memory, err) &&
            open_process_file(pid, "pagemap", O_RDONLY, &vm->process_pagemap, err));
}

static bool become_warden(struct jail *jail, struct error *err)
{
    struct vm *vm = jail->vm;
    int listener = vm->files.fd[VM_FILE_LISTENER];
    int tether = vm->files.fd[VM_FILE_TETHER];
    if (dup2(jail->inherited[STDIN_FILENO], STDIN_FILENO) < 0 ||
        dup2(STDIN_FILENO, STDOUT_FILENO) < 0 ||
        dup2(vm->files.fd[VM_FILE_EXIT_NOTE], STDERR_FILENO) < 0)
        return fail_errno(err, "redirect the warden's output");
    const int kept[] = {listener,
                        tether,
                        jail->console,
                        vm->process,
                        vm->control,
                        vm->process_memory,
                        vm->process_pagemap,
                        jail->brake.lease,
                        jail->brake.pipe[0],
                        jail->brake.pipe[1]};
    process_close_all_but(kept, COUNT_OF(kept));
    vm->files = vm_files_none();
    vm->files.fd[VM_FILE_LISTENER] = listener;
    vm->files.fd[VM_FILE_TETHER] = tether;
    /* Twice the memory is more than any snapshot needs. */
    return confine(jail, jail->warden_uid, 2 * vm_memory_size(&vm->config), FILTER_WARDEN, err) &&
           brake_install(&jail->brake, err);
}

_Noreturn void jail_run(const struct jail_plan *plan, struct vm *vm)
{
    struct jail jail = {.plan = plan, .vm = vm};
    for (size_t i = 0; i < COUNT_OF(jail.inherited); i++)
        jail.inherited[i] = -1;
    vm->process = vm->control = vm->process_memory = vm->process_pagemap = -1;

    /* Blocked, so that a write past the size limit is an error for the guest, and no more. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGCHLD, SIG_DFL);
    umask(022);

    /* The rules load while the VMM starts. No guest runs until the warden says so. */
    struct error err;
    if (isolate(&jail, &err) && start_vmm(&jail, &err) && firewall_install(vm, &err) &&
        become_warden(&jail, &err))
        warden_run(vm, jail.console);

    autobuf struct buf report = {0};
    error_wrap(&err, "build the jail");
    wire_put_error(&report, &err);
    IGNORE(
        io_send_packet(vm->files.fd[VM_FILE_TETHER], buf_slice(&report), NULL, wait_for(0), &err));
    _exit(1);
}
