#include "node/jail/timer.h"

#include "base/log.h"
#include "base/text.h"

/* The children of kthreadd, oldest first. No program can get on this list by renaming itself. */
#define KERNEL_THREADS "/proc/2/task/2/children"

enum {
    LIST_MAX_SIZE = 4 * MIB,
    NAME_MAX_SIZE = 256,
};

/* NULL if there is none to be seen, as from inside a container. */
static const char *find_thread(pid_t vmm_pid, struct buf *list)
{
    autofree char *wanted = must_format("kvm-pit/%d\n", vmm_pid);
    struct error gone;
    if (!file_read(AT_FDCWD, KERNEL_THREADS, LIST_MAX_SIZE, list, &gone) || !list->size)
        return NULL;
    char *text = (char *)list->data;
    for (char *end = strrchr(text, ' '); end;) {
        *end = '\0';
        end = strrchr(text, ' ');
        const char *pid = end ? end + 1 : text;
        autofree char *path = must_format("/proc/%s/comm", pid);
        autobuf struct buf name = {0};
        if (file_read(AT_FDCWD, path, NAME_MAX_SIZE, &name, &gone) &&
            text_equal(buf_text(&name), wanted))
            return pid;
    }
    return NULL;
}

static void move_thread(const struct cgroups *cgroups, const char *machine_id, pid_t vmm_pid)
{
    autobuf struct buf list = {0};
    autofree char *members = must_format("%s/cgroup.procs", machine_id);
    const char *thread = find_thread(vmm_pid, &list);
    struct error err;
    if (!thread || file_set(cgroups->parent, members, thread, &err))
        return;
    bool vm_has_ended = err.sys == ESRCH || err.sys == ENOENT || err.sys == ENODEV;
    if (!vm_has_ended)
        log_warning("%s: its timer thread stays outside its cgroup: %s", machine_id, err.text);
}

void timer_confine(const struct cgroups *cgroups, const char *machine_id, pid_t vmm_pid)
{
    if (!cgroups->cpu)
        return;
    /* A move between cgroups waits for every CPU, which would hold up the next launch. */
    pid_t child = fork();
    if (child < 0)
        log_warning("%s: its timer thread stays outside its cgroup: fork failed", machine_id);
    if (child != 0)
        return;
    move_thread(cgroups, machine_id, vmm_pid);
    _exit(0);
}
