/* Starting a server in the background, and stopping one. */
#include "cli/serve.h"

#include "base/file.h"
#include "base/log.h"
#include "cli/cli.h"
#include "cli/serve_state.h"
#include "image/stock.h"

#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

enum {
    START_TIMEOUT_MS = 120000,
    STOP_TIMEOUT_MS = 20 * 60 * 1000, /* a suspend that is under way is finished first */
    RETRY_MS = 50,
    LOG_MAX_SIZE = 16 * MIB,
};

static bool open_log(const char *state, int *out, struct error *err)
{
    autofree char *path = must_format("%s/" STATE_LOG_FILE, state);
    autofree char *older = must_format("%s.1", path);
    struct stat status;
    if (lstat(path, &status) == 0 && status.st_size > LOG_MAX_SIZE)
        rename(path, older);
    return folder_make_all(state, 0755, err) &&
           file_open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW, out, err);
}

static _Noreturn void run_in_background(const struct serve_options *options, int log, int report)
{
    setsid();
    int nothing = open("/dev/null", O_RDONLY);
    dup2(nothing, STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    /* Whoever waits for the end of a pipe that we inherited would wait for ever. */
    int ready = STDERR_FILENO + 1;
    if (report != ready)
        dup3(report, ready, O_CLOEXEC);
    close_range((unsigned)ready + 1, ~0U, 0);

    struct error err;
    if (serve_run(options, &ready, &err))
        exit(0);
    if (ready < 0 || write(ready, &err, sizeof(err)) < 0 || err.kind != ERR_CONFLICT)
        log_error("%s", err.text);
    exit(CLI_EXIT_FAILURE);
}

static bool start_server(const struct serve_options *options, struct wait wait, struct error *err)
{
    autoclose int log = -1;
    int ends[2];
    if (!open_log(options->state, &log, err))
        return false;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(err, "create a pipe");
    autoclose int report = ends[0];
    pid_t pid = fork();
    if (pid == 0)
        run_in_background(options, log, ends[1]);
    close(ends[1]);
    size_t failure_size = 0;
    return (pid > 0 || fail_errno(err, "fork")) &&
           io_read_some(report, err, sizeof(*err), &failure_size, wait, err) && !failure_size;
}

bool serve_detach(const struct serve_options *options, struct error *err)
{
    /* Here, so that its progress is seen. */
    if (options->cluster.runs_sandboxes && !stock_prepare(false, err))
        return false;
    struct wait wait = wait_for(START_TIMEOUT_MS);
    /* Another server may be starting, or stopping, at the same moment. */
    do {
        pid_t other = 0;
        if (!state_find_server(options->state, &other, err))
            return false;
        if (!other && start_server(options, wait, err))
            return state_await_server(options->state, wait, err) ||
                   fail_wrap(err, "the server ended; see %s/" STATE_LOG_FILE, options->state);
        struct error ignored;
        if (!other && !(state_find_server(options->state, &other, &ignored) && other))
            return false;
        if (state_await_server(options->state, wait, err)) {
            cli_say(
                "a server runs on %s already, and keeps its flags: to change them, stop it first",
                options->state);
            return true;
        }
    } while (wait_sleep(RETRY_MS, wait, err));
    return fail_wrap(err, "wait for the server; see %s/" STATE_LOG_FILE, options->state);
}

bool serve_stop(const struct serve_options *options, struct error *err)
{
    pid_t pid = 0;
    if (!state_find_server(options->state, &pid, err))
        return false;
    if (pid <= 0) {
        if (!options->purge)
            cli_say("no server is running on %s", options->state);
        return true;
    }
    autoclose int server = pidfd_open(pid, 0);
    if (server < 0 || pidfd_send_signal(server, SIGTERM, NULL, 0) < 0)
        return errno == ESRCH || fail_errno(err, "stop process %d", pid);
    return wait_fd(server, POLLIN, wait_for(STOP_TIMEOUT_MS), err) ||
           fail_wrap(err, "wait for process %d to stop", pid);
}
