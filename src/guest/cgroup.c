#include "guest/cgroup.h"

#include "base/file.h"
#include "base/text.h"
#include "guest/figure.h"
#include "guest/loop.h"

#include <inttypes.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#define MOUNT_PATH "/sys/fs/cgroup"
#define WORKERS_NAME "files"
#define CONTROLLERS "+cpu +memory +pids"

enum {
    /* Against the agent's 100. */
    WORKLOAD_CPU_WEIGHT = 20,
    /* Against each command's 100, so that a busy sandbox still answers. */
    WORKERS_CPU_WEIGHT = 400,
    /* Making and removing cgroups is slow, so it waits until a command's reply has left. */
    TIDY_DELAY_MS = 100,
    MACHINE_TASKS_MAX = 65536, /* the kernel's pid_max, as boot.c sets it */
    NESTING_MAX = 16,
    PATH_SIZE = 64,
    EVENTS_SIZE = 256,
};

static int workload = -1;
static int freezer = -1;
static size_t tasks_per_command;
static uint64_t last_number;
static uint64_t spare; /* made ahead of the next command; or 0 */
/* Released, but not yet seen empty. Each has a task, so the workload's limit bounds them. */
static uint64_t *released;
static size_t released_count;

struct path {
    char text[PATH_SIZE];
};

static struct path path_of(uint64_t number, const char *file)
{
    struct path path;
    text_format(path.text, sizeof(path.text), "command-%" PRIu64 "/%s", number, file);
    return path;
}

static bool set_number(const char *name, size_t value, struct error *err)
{
    autofree char *text = must_format("%zu", value);
    return file_set(workload, name, text, err);
}

static bool has_line(int file, const char *line)
{
    char text[EVENTS_SIZE] = "\n";
    return pread(file, text + 1, sizeof(text) - 2, 0) > 0 && strstr(text, line);
}

static bool file_has_line(uint64_t number, const char *name, const char *line, bool if_missing)
{
    autoclose int file = openat(workload, path_of(number, name).text, O_RDONLY | O_CLOEXEC);
    return file < 0 ? if_missing : has_line(file, line);
}

static bool is_empty(uint64_t number)
{
    return file_has_line(number, "cgroup.events", "\npopulated 0\n", true);
}

bool cgroup_saw_oom_kill(uint64_t number)
{
    return !file_has_line(number, "memory.events", "\noom_kill 0\n", true);
}

void cgroup_kill(uint64_t number)
{
    struct error gone;
    IGNORE(file_set(workload, path_of(number, "cgroup.kill").text, "1", &gone));
}

/* A command may have made cgroups of its own inside. */
static void remove_tree(int dir, const char *name, int depth)
{
    if (unlinkat(dir, name, AT_REMOVEDIR) == 0 || errno != EBUSY || depth == NESTING_MAX)
        return;
    autoclose int folder = openat(dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    autonames struct names entries = {0};
    struct error ignored;
    if (folder < 0 || !folder_list(folder, &entries, &ignored))
        return;
    for (size_t i = 0; i < entries.count; i++)
        remove_tree(folder, entries.name[i], depth + 1);
    unlinkat(dir, name, AT_REMOVEDIR);
}

static void remove_empty(void)
{
    size_t kept = 0;
    for (size_t i = 0; i < released_count; i++) {
        if (is_empty(released[i]))
            remove_tree(workload, path_of(released[i], "").text, 0);
        else
            released[kept++] = released[i];
    }
    released_count = kept;
}

static bool make_spare(struct error *err)
{
    uint64_t number = ++last_number;
    if (mkdirat(workload, path_of(number, "").text, 0755) < 0)
        return fail_errno(err, "create a cgroup");
    if (!set_number(path_of(number, "pids.max").text, tasks_per_command, err)) {
        cgroup_release(number);
        return false;
    }
    spare = number;
    return true;
}

static void tidy(struct timer *timer)
{
    (void)timer;
    remove_empty();
    struct error left_to_the_next_claim;
    if (!spare)
        make_spare(&left_to_the_next_claim);
}

static void tidy_soon(void)
{
    static struct timer timer = {.expired = tidy};
    if (released_count && !timer.due_ms)
        timer_start(&timer, TIDY_DELAY_MS);
}

void cgroup_release(uint64_t number)
{
    released = must_realloc(released, (released_count + 1) * sizeof(*released));
    released[released_count++] = number;
    tidy_soon();
}

void cgroup_recycle(uint64_t number)
{
    if (!spare && is_empty(number))
        spare = number;
    else
        cgroup_release(number);
}

static bool take_spare(uint64_t *number, int *fd, struct error *err)
{
    *number = spare;
    spare = 0;
    return file_open(workload, path_of(*number, "").text, O_PATH | O_DIRECTORY, fd, err);
}

bool cgroup_claim(uint64_t *number, int *fd, struct error *err)
{
    /* The workload may have removed the spare. */
    return (spare && take_spare(number, fd, err)) ||
           (make_spare(err) && take_spare(number, fd, err));
}

bool cgroup_open_for_workers(int *fd, struct error *err)
{
    /* It is made at first use, and again if the workload has removed it. */
    return file_open(workload, WORKERS_NAME, O_PATH | O_DIRECTORY, fd, err) ||
           (folder_open(workload, WORKERS_NAME, 0755, fd, err) &&
            set_number(WORKERS_NAME "/cpu.weight", WORKERS_CPU_WEIGHT, err));
}

/* Moving a process into its cgroup afterwards would wait for an RCU grace period. */
pid_t cgroup_fork(int fd)
{
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)fd};
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}

bool cgroups_freeze(bool frozen, struct error *err)
{
    return file_write_at(freezer, frozen ? "1" : "0", 1, 0, err) ||
           fail_wrap(err, "%s the workload", frozen ? "freeze" : "thaw");
}

void cgroups_await_frozen(struct wait wait)
{
    autoclose int events = openat(workload, "cgroup.events", O_RDONLY | O_CLOEXEC);
    struct error overdue;
    while (events >= 0 && !has_line(events, "\nfrozen 1\n"))
        if (!wait_fd(events, POLLPRI, wait, &overdue))
            return;
}

bool cgroups_kill(struct error *err)
{
    return file_set(workload, "cgroup.kill", "1", err);
}

/* Some kernels kill each process that is later cloned into a cgroup that was once killed. */
bool cgroups_reset(void)
{
    autoclose int events = openat(workload, "cgroup.events", O_RDONLY | O_CLOEXEC);
    autonames struct names entries = {0};
    struct error err;
    if (events < 0 || !has_line(events, "\npopulated 0\n") ||
        !folder_list(workload, &entries, &err))
        return false;
    for (size_t i = 0; i < entries.count; i++)
        remove_tree(workload, entries.name[i], 0);
    spare = 0;
    return true;
}

void cgroups_measure(struct agent_stats *stats)
{
    /* Root may lift the limits, which leaves those of the machine. */
    struct sysinfo system = {0};
    sysinfo(&system);
    stats->memory_max = figure_read(workload, "memory.max", "", system.totalram * system.mem_unit);
    stats->pids_max = figure_read(workload, "pids.max", "", MACHINE_TASKS_MAX);
    stats->memory_current = figure_read(workload, "memory.current", "", 0);
    stats->memory_cache = figure_read(workload, "memory.stat", "file ", 0);
    stats->pids_current = figure_read(workload, "pids.current", "", 0);
    stats->cpu_usage_usec = figure_read(workload, "cpu.stat", "usage_usec ", 0);
}

static bool mount_cgroups(struct error *err)
{
    return mount("cgroup2", MOUNT_PATH, "cgroup2", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0 ||
           fail_errno(err, "mount cgroup2");
}

/*
 * A container engine makes its cgroups at the root that it sees, and they must still be frozen and
 * limited with the rest. A namespace is rooted where its maker stands, so step in and out again.
 */
static bool show_workload_as_root(int root, struct error *err)
{
    return file_set(workload, "cgroup.procs", "0", err) &&
           (unshare(CLONE_NEWCGROUP) == 0 || fail_errno(err, "create a cgroup namespace")) &&
           file_set(root, "cgroup.procs", "0", err) &&
           (umount2(MOUNT_PATH, MNT_DETACH) == 0 || fail_errno(err, "unmount cgroup2")) &&
           mount_cgroups(err);
}

/* For a container engine to switch on. Another kernel may lack them. */
static void offer_other_controllers(int root)
{
    static const char *const others[] = {"+cpuset", "+io"};
    struct error ignored;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        IGNORE(file_set(root, "cgroup.subtree_control", others[i], &ignored));
}

bool cgroups_open(const struct memory_plan *plan, struct error *err)
{
    tasks_per_command = plan->tasks_per_command;
    loop_on_reaped(tidy_soon);
    autoclose int root = -1;
    if (!mount_cgroups(err) || !file_open(AT_FDCWD, MOUNT_PATH, O_RDONLY | O_DIRECTORY, &root, err))
        return false;
    offer_other_controllers(root);
    return folder_open(root, "workload", 0755, &workload, err) &&
           show_workload_as_root(root, err) &&
           file_set(root, "cgroup.subtree_control", CONTROLLERS, err) &&
           file_set(workload, "cgroup.subtree_control", CONTROLLERS, err) &&
           set_number("cpu.weight", WORKLOAD_CPU_WEIGHT, err) &&
           set_number("memory.max", plan->workload_size, err) &&
           set_number("pids.max", plan->workload_tasks, err) &&
           file_open(workload, "cgroup.freeze", O_WRONLY, &freezer, err) && make_spare(err);
}
