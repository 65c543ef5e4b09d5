#include "cli/cli.h"
#include "cli/creation.h"
#include "cli/interrupt.h"
#include "cli/net.h"
#include "cli/remote.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

/*
 * A process that deletes the sandbox if we die without warning. That is common: it is how most
 * libraries enforce a timeout on a program that they run.
 */
struct janitor {
    pid_t pid;
    int lifeline; /* it wakes when this closes */
};

static _Noreturn void janitor_serve(int lifeline, struct creation *creation, struct client *client)
{
    interrupts_ignore();
    setsid();
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    char nothing = 0;
    struct error ignored = {0};
    if (read(lifeline, &nothing, 1) == 0 &&
        client_await_server(client, wait_for(SERVER_RETURN_WAIT_MS), &ignored))
        creation_undo(creation, client);
    _exit(0);
}

/* While `client` has no connection, so that the two processes share none. */
static bool janitor_hire(struct janitor *out, struct creation *creation, struct client *client,
                         struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "create a pipe");
    autoclose int reading = ends[0], writing = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(err, "fork");
    if (pid == 0) {
        fd_drop(&writing);
        janitor_serve(reading, creation, client);
    }
    *out = (struct janitor){pid, fd_move(&writing)};
    return true;
}

static void janitor_dismiss(struct janitor *janitor)
{
    if (!janitor->pid)
        return;
    kill(janitor->pid, SIGKILL);
    while (waitpid(janitor->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    fd_drop(&janitor->lifeline);
}

static int run_in_new_sandbox(const char *state, struct creation *creation, struct remote *remote)
{
    autoclient struct client client = {0};
    __attribute__((cleanup(janitor_dismiss))) struct janitor janitor = {0};
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_START, &client.endpoint, &err) ||
        !creation_find_checkpoint(creation, &client, &err) ||
        !janitor_hire(&janitor, creation, &client, &err) || !interrupts_catch(&err))
        return interrupts_exit_status(&err, CLI_EXIT_OWN_FAILURE);
    int status = creation_perform(creation, &client, &err)
                     ? remote_run(remote, &client, creation->sandbox_id)
                     : interrupts_exit_status(&err, CLI_EXIT_OWN_FAILURE);
    if (status && status != CLI_EXIT_OWN_FAILURE && *creation->sandbox_id && !remote->quiet)
        net_explain_refusals(&client, creation->sandbox_id);
    if (creation_undo(creation, &client))
        return status;
    janitor.pid = 0; /* it tries again once we have gone */
    return status ? status : CLI_EXIT_OWN_FAILURE;
}

int run_main(int argc, char **argv)
{
    autocreation struct creation creation = {0};
    autoremote struct remote remote = {0};
    const char *state = NULL;
    bool always_so = false;
    const struct cli_option options[] = {
        CREATION_OPTIONS(&creation),
        REMOTE_OPTIONS(&remote),
        STATE_OPTION(&state),
        {"rm", 0, NULL, NULL, .flag = &always_so},
    };
    const struct cli_syntax syntax = {
        .command = "run",
        .operands = "[--] COMMAND [ARG...]",
        .about = "Run a command in a new sandbox, then delete the sandbox. Input, output,\n"
                 "signals and the exit status pass through. There is no shell unless you name\n"
                 "one. Starts a local server if none is running.",
        .examples = "airlock run -- uname -a\n"
                    "airlock run --memory 2g --timeout 5m -- python3 - < script.py\n"
                    "airlock run --allow example.com -- curl https://example.com\n"
                    "airlock run -e GREETING=hello -- sh -c 'echo $GREETING'",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
        .command_operand = 1,
        .failure_status = CLI_EXIT_OWN_FAILURE,
    };
    autoarguments struct arguments command = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &command, &status))
        return status;

    struct error err = {0};
    if (!creation_prepare(&creation, &err) ||
        !remote_prepare(&remote, command.item, command.count, NULL, &err))
        return interrupts_exit_status(&err, CLI_EXIT_OWN_FAILURE);
    return run_in_new_sandbox(state, &creation, &remote);
}
