#include "base/program.h"

#include "base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    OUTPUT_MAX_SIZE = 16 * MIB,
    COMPLAINT_MAX_SIZE = 300
};

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

char *program_find(const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? realpath(name, NULL) : NULL;
    const char *path = getenv("PATH");
    autofree char *folders =
        must_format("%s:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin", path ? path : "");
    char *rest = NULL;
    for (char *dir = strtok_r(folders, ":", &rest); dir; dir = strtok_r(NULL, ":", &rest)) {
        autofree char *candidate = must_format("%s/%s", dir, name);
        if (dir[0] == '/' && is_program(candidate))
            return pointer_move(&candidate);
    }
    return NULL;
}

static void read_tail(int fd, size_t max_size, struct buf *out)
{
    off_t end = lseek(fd, 0, SEEK_END);
    size_t size = end < 0 ? 0 : MIN_OF((size_t)end, max_size);
    buf_clear(out);
    ssize_t got = pread(fd, buf_reserve(out, size), size, end - (off_t)size);
    buf_commit(out, got < 0 ? 0 : (size_t)got);
}

static bool spawn(const char *const argv[], int out, int errors, pid_t *pid, struct error *err)
{
    autofree char *path = program_find(argv[0]);
    if (!path)
        return fail(err, ERR_PRECONDITION, "%s is not installed", argv[0]);
    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    int result = posix_spawn(pid, path, &actions, &attributes, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = result;
    return result == 0 || fail_errno(err, "run %s", path);
}

bool program_run(const char *const argv[], struct buf *output, struct wait wait, struct error *err)
{
    autoclose int out = output ? memfd_create("stdout", MFD_CLOEXEC) : -1;
    autoclose int errors = output ? memfd_create("stderr", MFD_CLOEXEC) : -1;
    if (output && (out < 0 || errors < 0))
        return fail_errno(err, "capture the output of %s", argv[0]);
    pid_t pid = 0;
    if (!spawn(argv, output ? out : STDERR_FILENO, output ? errors : STDERR_FILENO, &pid, err))
        return false;

    autoclose int process = pidfd_open(pid, 0);
    bool ended = process >= 0 ? wait_fd(process, POLLIN, wait, err) : fail_errno(err, "watch");
    if (!ended)
        kill(pid, SIGKILL);
    int status = 0;
    if (waitpid(pid, &status, 0) < 0)
        return fail_errno(err, "wait for %s", argv[0]);
    if (!ended)
        return fail_wrap(err, "%s", argv[0]);

    autobuf struct buf complaint = {0};
    if (output) {
        read_tail(out, OUTPUT_MAX_SIZE, output);
        read_tail(errors, COMPLAINT_MAX_SIZE, &complaint);
    }
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return code == 0 || fail(err, ERR_SYSTEM, "%s failed with status %d%s%s", argv[0], code,
                             complaint.size ? ": " : "", buf_text(&complaint));
}
