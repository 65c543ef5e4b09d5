/*
 * The private server is the child of a keeper, which waits for our end and then clears up. So there
 * is one way out, whether we finish, fail, are interrupted or are killed.
 */
#include "cli/cluster_access.h"
#include "cli/verify.h"

#include "base/file.h"
#include "base/program.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/config.h"
#include "cli/interrupt.h"
#include "cli/serve_state.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define UPSTREAM_CA_FILE "upstream-ca.pem"

enum {
    KEEPER_FD_TETHER = STDERR_FILENO + 1,
    STOP_WAIT_MS = 5 * 60 * 1000,
    READY_RETRY_MS = 20,
};

/* The keeper's exit status. */
enum {
    KEEPER_DONE,
    KEEPER_SERVER_FAILED,
    KEEPER_LEFT_FILES,
};

static _Noreturn void exec_server(const struct private_server *server, const char *self,
                                  const struct verify_options *options)
{
    char *upstream_ca = must_format("%s/" UPSTREAM_CA_FILE, server->folder);
    const char *argv[] = {self,
                          "serve",
                          "--config",
                          CONFIG_NONE,
                          "--state",
                          server->state,
                          "--vmm",
                          options->vmm,
                          "--pool=0",
                          "--min-memory=256",
                          "--listen=127.0.0.1:0",
                          "--data-listen=127.0.0.1:0",
                          "--dns",
                          LAB_RESOLVER_ADDRESS,
                          "--upstream-ca",
                          upstream_ca,
                          options->kernel ? "--kernel" : NULL,
                          options->kernel,
                          NULL};
    cluster_access_unset_variables();
    signal(SIGTERM, SIG_DFL);
    execv(self, (char *const *)argv);
    cli_say("run %s: %s", self, strerror(errno));
    _exit(CLI_EXIT_FAILURE);
}

/* True if it ended well. It may have been left stopped, in the middle of a round. */
static bool stop_server(pid_t pid, int process)
{
    struct error err;
    int status = 0;
    kill(pid, SIGCONT);
    kill(pid, SIGTERM);
    if (!wait_fd(process, POLLIN, wait_for(STOP_WAIT_MS), &err))
        kill(pid, SIGKILL);
    return waitpid(pid, &status, 0) == pid && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

/* The folder stays if its sandboxes do, since its records are the way to find them. */
static bool clear_away(const struct private_server *server, const char *self, const char *vmm)
{
    const char *purge[] = {self,      "serve",       "--purge", "--config", CONFIG_NONE,
                           "--state", server->state, "--vmm",   vmm,        NULL};
    autofree char *jails = must_format("%s/" STATE_JAILS_FOLDER, server->state);
    struct error err;
    bool no_jails = rmdir(jails) == 0 || errno == ENOENT;
    if ((no_jails || program_run(purge, NULL, wait_for(STOP_WAIT_MS), &err)) &&
        file_remove_tree(AT_FDCWD, server->folder, &err))
        return true;
    cli_say("%s", err.text);
    return false;
}

static _Noreturn void keep(const struct private_server *server, const char *self,
                           const struct verify_options *options, int tether)
{
    setsid();
    interrupts_ignore();
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(server->log, STDOUT_FILENO);
    dup2(server->log, STDERR_FILENO);
    dup3(tether, KEEPER_FD_TETHER, O_CLOEXEC);
    close_range(KEEPER_FD_TETHER + 1, ~0U, 0);

    pid_t pid = fork();
    if (pid == 0)
        exec_server(server, self, options);
    struct pollfd ends[] = {{KEEPER_FD_TETHER, POLLIN}, {pidfd_open(pid, 0), POLLIN}};
    struct error err;
    if (ends[1].fd >= 0)
        IGNORE(wait_any(ends, COUNT_OF(ends), wait_until_canceled(-1), &err));
    bool stopped = pid > 0 && stop_server(pid, ends[1].fd);
    if (!clear_away(server, self, options->vmm))
        _exit(KEEPER_LEFT_FILES);
    _exit(stopped ? KEEPER_DONE : KEEPER_SERVER_FAILED);
}

static bool make_folder(struct private_server *server, struct error *err)
{
    /* Not /tmp, which is often in memory. */
    const char *chosen = getenv("TMPDIR");
    const char *parent = chosen && *chosen == '/' ? chosen : "/var/tmp";
    autofree char *folder = must_format("%s/airlock-verify-XXXXXX", parent);
    if (!mkdtemp(folder))
        return fail_errno(err, "create a folder in %s", parent);
    server->state = must_format("%s/state", folder);
    server->folder = pointer_move(&folder);
    return true;
}

static bool fill_folder(struct private_server *server, const char *upstream_ca, struct error *err)
{
    autoclose int folder = -1;
    return file_open(AT_FDCWD, server->folder, O_RDONLY | O_DIRECTORY, &folder, err) &&
           (fchmod(folder, 0755) == 0 || fail_errno(err, "open up %s", server->folder)) &&
           file_replace(folder, UPSTREAM_CA_FILE, text_slice(upstream_ca), 0644, err) &&
           file_open(folder, STATE_LOG_FILE, O_RDWR | O_CREAT | O_APPEND, &server->log, err);
}

static bool start_keeper(struct private_server *server, const struct verify_options *options,
                         struct error *err)
{
    autofree char *self = realpath("/proc/self/exe", NULL);
    int ends[2];
    if (!self || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "prepare to start a server");
    autoclose int far = ends[1];
    server->tether = ends[0];
    server->keeper = fork();
    if (server->keeper == 0)
        keep(server, self, options, far);
    return server->keeper > 0 || fail_errno(err, "fork");
}

/* The tether becomes readable when the keeper has gone, as it does if the server fails. */
static bool await_server(const struct private_server *server, struct endpoint *out,
                         struct error *err)
{
    const struct wait wait = wait_interruptibly(VERIFY_HANG_GUARD_MS);
    struct error ignored;
    do {
        if (wait_fd(server->tether, POLLIN, wait_for(0), &ignored))
            return fail(err, ERR_SYSTEM, "the private server did not start");
        if (state_await_server(server->state, wait, &ignored))
            return endpoint_find_local(server->state, IF_ABSENT_FAIL, out, err);
    } while (wait_sleep(READY_RETRY_MS, wait, err));
    return fail_wrap(err, "wait for the private server");
}

bool private_server_start(struct private_server *server, const struct verify_options *options,
                          const char *upstream_ca, struct endpoint *out, struct error *err)
{
    if (!make_folder(server, err))
        return false;
    if (fill_folder(server, upstream_ca, err) && start_keeper(server, options, err))
        return await_server(server, out, err);
    struct error ignored;
    IGNORE(file_remove_tree(AT_FDCWD, server->folder, &ignored));
    return false;
}

bool private_server_stop(struct private_server *server, struct error *err)
{
    int status = 0;
    fd_drop(&server->tether);
    while (server->keeper > 0 && waitpid(server->keeper, &status, 0) < 0 && errno == EINTR)
        continue;
    server->keeper = 0;
    if (WIFEXITED(status) && WEXITSTATUS(status) != KEEPER_LEFT_FILES)
        return WEXITSTATUS(status) == KEEPER_DONE ||
               fail(err, ERR_SYSTEM, "the private server ended with a failure");
    return fail(
        err, ERR_SYSTEM,
        "%s is left over: run 'sudo airlock serve --stop --purge --state %s', then remove it",
        server->folder, server->state);
}

void private_server_free(struct private_server *server)
{
    fd_drop(&server->tether);
    fd_drop(&server->log);
    free(server->folder);
    free(server->state);
}
