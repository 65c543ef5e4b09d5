#include "cli/throwaway.h"

#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/janitor.h"
#include "cli/net.h"

struct chore {
    struct creation *creation;
    struct client *client; /* has no connection at the fork, so that the two processes share none */
};

static void undo_if_orphaned(int lifeline, void *context)
{
    const struct chore *chore = context;
    char nothing = 0;
    struct error ignored = {0};
    if (read(lifeline, &nothing, 1) == 0 &&
        client_await_server(chore->client, wait_for(SERVER_RETURN_WAIT_MS), &ignored))
        creation_undo(chore->creation, chore->client);
}

/* Each attempt has a key of its own, which its janitor has to know. */
static bool create(struct creation *creation, struct client *client, struct janitor *janitor,
                   struct error *err)
{
    while (!creation_perform(creation, client, err)) {
        if (!creation_requeue(creation, client, err))
            return false;
        janitor_dismiss(janitor);
        if (!janitor_hire(janitor, undo_if_orphaned, &(struct chore){creation, client}, err))
            return false;
    }
    return true;
}

int throwaway_run(const char *state, struct creation *creation, struct remote *remote)
{
    autoclient struct client client = {0};
    autojanitor struct janitor janitor = {0};
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_START, &client.endpoint, &err) ||
        !creation_find_origin(creation, &client, &err) ||
        !janitor_hire(&janitor, undo_if_orphaned, &(struct chore){creation, &client}, &err) ||
        !interrupts_catch(&err))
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
