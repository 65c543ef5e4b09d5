#include "node/jail/process.h"

#include "base/file.h"
#include "base/text.h"
#include "node/jail/privilege.h"

#include <linux/sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

pid_t process_fork(uint64_t flags, int cgroup, int *pidfd)
{
    /* As in its own fork, glibc's note of the thread's id is renewed: its locks go by that. */
    pid_t *thread_id = NULL;
    prctl(PR_GET_TID_ADDRESS, &thread_id, 0, 0, 0);
    struct clone_args child = {
        .flags = flags | CLONE_PIDFD | (cgroup >= 0 ? CLONE_INTO_CGROUP : 0) |
                 (thread_id ? CLONE_CHILD_SETTID : 0),
        .pidfd = (uintptr_t)pidfd,
        .child_tid = (uintptr_t)thread_id,
        .exit_signal = SIGCHLD,
        .cgroup = cgroup >= 0 ? (uint64_t)cgroup : 0,
    };
    return (pid_t)syscall(SYS_clone3, &child, sizeof(child));
}

bool process_host_pid(uid_t *out, struct error *err)
{
    char text[16] = "";
    uint64_t pid = 0;
    if (readlink("/proc/self", text, sizeof(text) - 1) < 0 ||
        !text_to_number(text, PID_RANGE - 1, &pid))
        return fail_errno(err, "read /proc/self");
    *out = (uid_t)pid;
    return true;
}

bool process_limit(int resource, rlim_t value, struct error *err)
{
    /* Root in a container may not raise a hard limit. */
    struct rlimit both;
    if (getrlimit(resource, &both) == 0)
        value = MIN_OF(value, both.rlim_max);
    both = (struct rlimit){value, value};
    return setrlimit(resource, &both) == 0 || fail_errno(err, "set resource limit %d", resource);
}

bool process_limit_data(rlim_t size, struct error *err)
{
#ifdef AIRLOCK_SANITIZED
    size = RLIM_INFINITY; /* its shadow memory would count */
#endif
    return process_limit(RLIMIT_DATA, size, err);
}

bool process_detach(int notes, struct error *err)
{
    /* Blocked, so that a write past the size limit is an error, and no more. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    autoclose int nothing = -1;
    return file_open(AT_FDCWD, "/dev/null", O_RDWR, &nothing, err) &&
           ((setsid() >= 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
             dup2(nothing, STDOUT_FILENO) >= 0 && dup2(notes, STDERR_FILENO) >= 0) ||
            fail_errno(err, "leave the server's session"));
}

void process_close_all_but(const int *kept, size_t count)
{
    int highest = STDERR_FILENO;
    for (size_t i = 0; i < count; i++)
        highest = MAX_OF(highest, kept[i]);
    for (int fd = STDERR_FILENO + 1; fd < highest; fd++) {
        size_t i = 0;
        while (i < count && kept[i] != fd)
            i++;
        if (i == count)
            close(fd);
    }
    close_range((unsigned)highest + 1, ~0U, 0);
}
