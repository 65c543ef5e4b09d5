#include "cli/throwaway.h"

#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/net.h"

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
    janitor->pid = 0;
}

/* Each attempt has a key of its own, which its janitor has to know. */
static bool create(struct creation *creation, struct client *client, struct janitor *janitor,
                   struct error *err)
{
    while (!creation_perform(creation, client, err)) {
        if (!creation_requeue(creation, client, err))
            return false;
        janitor_dismiss(janitor);
        if (!janitor_hire(janitor, creation, client, err))
            return false;
    }
    return true;
}

int throwaway_run(const char *state, struct creation *creation, struct remote *remote)
{
    autoclient struct client client = {0};
    __attribute__((cleanup(janitor_dismiss))) struct janitor janitor = {0};
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_START, &client.endpoint, &err) ||
        !creation_find_origin(creation, &client, &err) ||
        !janitor_hire(&janitor, creation, &client, &err) || !interrupts_catch(&err))
        return interrupts_exit_status(&err, CLI_EXIT_OWN_FAILURE);
    int status = create(creation, &client, &janitor, &err)
                     ? remote_run(remote, &client, creation->sandbox_id)
                     : interrupts_exit_status(&err, CLI_EXIT_OWN_FAILURE);
    if (status && status != CLI_EXIT_OWN_FAILURE && *creation->sandbox_id && !remote->quiet)
        net_explain_refusals(&client, creation->sandbox_id);
    if (creation_undo(creation, &client))
        return status;
    janitor.pid = 0; /* it tries again once we have gone */
    return status ? status : CLI_EXIT_OWN_FAILURE;
}
