#include "node/jail/imager_jail.h"

#include "image/imager/imager.h"
#include "node/jail/privilege.h"
#include "node/jail/process.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

/* A build can be run again, so it goes before any sandbox does. */
#define IMAGER_OOM_SCORE "800"

static void note_crash(int number)
{
    char note[] = "imager: crashed with signal ??\n";
    char *digits = strchr(note, '?');
    digits[0] = (char)('0' + number / 10);
    digits[1] = (char)('0' + number % 10);
    IGNORE(write(STDERR_FILENO, note, sizeof(note) - 1));
    _exit(1);
}

/* A sanitizer's handlers say more, and stay. */
static void catch_crashes(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction present;
        if (sigaction(signals[i], NULL, &present) == 0 && present.sa_handler == SIG_DFL)
            signal(signals[i], note_crash);
    }
}

static bool confine(const struct jail_plan *plan, int control, struct error *err)
{
    uid_t pid = 0;
    json_object_seed(0); /* while there is a /dev/urandom */
    if (!process_host_pid(&pid, err) ||
        !file_set(AT_FDCWD, "/proc/self/oom_score_adj", IMAGER_OOM_SCORE, err))
        return false;
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0)
        return fail_errno(err, "create namespaces");
    process_close_all_but(&control, 1);
    /* A change of user clears the signal, so it comes after that. */
    return root_enter_empty(err) && process_limit_data(IMAGER_MAX_MIB * MIB, err) &&
           process_limit(RLIMIT_CORE, 0, err) &&
           process_limit(RLIMIT_NPROC, IMAGER_MAX_THREADS, err) &&
           process_limit(RLIMIT_NOFILE, IMAGER_MAX_FDS, err) &&
           privilege_drop(IMAGER_UID_BASE + pid, IMAGER_UID_BASE + pid, err) &&
           (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 ||
            fail_errno(err, "tie to the launcher")) &&
           filter_load(&plan->filters[FILTER_IMAGER], err);
}

/* The server cannot signal another user's process, and the work may be deep in a library. */
static void *end_at_hangup(void *control)
{
    struct error ignored;
    IGNORE(wait_fd(*(int *)control, POLLRDHUP, wait_until_canceled(-1), &ignored));
    _exit(0);
}

_Noreturn void imager_jail_run(const struct jail_plan *plan, const struct passed_fds *fds)
{
    int control = fds->fd[IMAGER_FD_CONTROL];
    pthread_t watcher;
    struct error err;
    catch_crashes();
    if (process_detach(fds->fd[IMAGER_FD_NOTES], &err) && confine(plan, control, &err) &&
        (!(errno = pthread_create(&watcher, NULL, end_at_hangup, &control)) ||
         fail_errno(&err, "start a thread")))
        _exit(imager_serve(control));
    fprintf(stderr, "imager: %s\n", err.text);
    _exit(1);
}
