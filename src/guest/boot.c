#include "guest/boot.h"

#include "base/file.h"
#include "base/log.h"
#include "guest/activation.h"
#include "guest/cgroup.h"
#include "guest/disks.h"
#include "guest/drafts.h"
#include "guest/egress.h"
#include "guest/hostname.h"
#include "guest/login_path.h"
#include "guest/memory.h"
#include "guest/modules.h"
#include "guest/network.h"
#include "guest/output.h"
#include "guest/root.h"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum {
    OPEN_FILES_SOFT_LIMIT = 65536,
    OPEN_FILES_HARD_LIMIT = 1048576,
    /* Output comes and goes in the heap; giving each freed page back would cost a fault later. */
    HEAP_SLACK = MIB,
};

/* Without a console, the first files opened would pass for the standard streams. */
static void fill_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/", O_PATH);
}

/* Another kernel may lack any of these, and does no harm by it. */
static void tune_kernel(void)
{
    static const char *const settings[][2] = {
        /* Work in the background would dirty pages that clones could share. */
        {"/sys/kernel/mm/transparent_hugepage/enabled", "madvise"},
        {"/proc/sys/vm/compaction_proactiveness", "0"},
        {"/proc/sys/vm/stat_interval", "10"},
        /* The workload's cgroup has the limits that count, and reports when memory ran out. */
        {"/proc/sys/vm/overcommit_memory", "1"},
        {"/proc/sys/kernel/threads-max", "65536"},
        {"/proc/sys/kernel/pid_max", "65536"},
        {"/proc/sys/net/ipv4/ping_group_range", "0 2147483647"},
        {"/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"},
    };
    struct error ignored;
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        IGNORE(file_set(AT_FDCWD, settings[i][0], settings[i][1], &ignored));
}

/* Commands inherit these. */
static bool set_limits(struct error *err)
{
    const struct rlimit files = {OPEN_FILES_SOFT_LIMIT, OPEN_FILES_HARD_LIMIT};
    const struct rlimit unlimited = {RLIM_INFINITY, RLIM_INFINITY};
    return (setrlimit(RLIMIT_NOFILE, &files) == 0 && setrlimit(RLIMIT_NPROC, &unlimited) == 0) ||
           fail_errno(err, "set resource limits");
}

bool boot(int *listener, struct error *err)
{
    fill_standard_streams();
    umask(022);
    mallopt(M_TRIM_THRESHOLD, HEAP_SLACK);
    if (!modules_load_first(err) || !root_enter(err))
        return false;
    tune_kernel();
    drafts_sweep();
    /* Otherwise each small write of a command would preempt it, and become a packet of its own. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    /* A template with a strange /lib or /etc is still worth running. */
    if (!modules_offer(err))
        log_warning("airlock agent: %s", err->text);
    if (!hostname_open(err))
        log_warning("airlock agent: %s", err->text);
    if (!egress_name_resolver("/etc/resolv.conf", disks_were_used(), err))
        log_warning("airlock agent: %s", err->text);
    if (!login_path_install(err))
        log_warning("airlock agent: %s", err->text);
    /* Images leave this to what runs them, and fusermount cannot unmount without it. */
    IGNORE(symlink("../proc/self/mounts", "/etc/mtab"));

    struct memory_plan plan;
    if (!set_limits(err) || !activation_open(err) || !memory_plan_make(&plan, err) ||
        !cgroups_open(&plan, err) || !root_share_mounts(err))
        return false;
    output_set_budget(plan.output_size);
    /* Last, because the host takes an open port for a guest that is ready. */
    return network_open(listener, err);
}
