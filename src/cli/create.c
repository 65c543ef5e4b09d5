#include "cli/cli.h"
#include "cli/creation.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/sandboxes.h"

static bool create_and_print(struct creation *creation, struct client *client, bool json,
                             struct error *err)
{
    while (!creation_perform(creation, client, err))
        if (!creation_requeue(creation, client, err))
            return false;
    if (!json) {
        output_line(creation->sandbox_id);
        return true;
    }
    json_auto_t *sandbox = NULL;
    if (!sandboxes_get(client, creation->sandbox_id, &sandbox, err))
        return false;
    output_json(sandbox);
    return true;
}

int create_main(int argc, char **argv)
{
    autocreation struct creation creation = {0};
    const char *state = NULL;
    bool json = false, quiet = false;
    const struct cli_option options[] = {
        CREATION_OPTIONS(&creation),
        {"json", 0, NULL, "print the whole sandbox, as JSON", .flag = &json},
        {"quiet", 'q', NULL, NULL, .flag = &quiet},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "create",
        .about = "Create a sandbox, wait until it runs, and print its id. It stays until\n"
                 "'airlock rm', and by default is suspended after 6 hours without access.\n"
                 "Starts a local server if none is running.",
        .examples = "airlock create --name dev --cpus 2 --memory 2g\n"
                    "airlock create --from ready --idle-timeout 10m --max-lifetime 1d\n"
                    "id=$(airlock create --env-file .env)",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;

    autoclient struct client client = {0};
    struct error err = {0};
    if (!creation_prepare(&creation, &err) ||
        !endpoint_find(state, IF_ABSENT_START, &client.endpoint, &err) ||
        !creation_find_origin(&creation, &client, &err) || !interrupts_catch(&err))
        return cli_fail(&err);
    if (create_and_print(&creation, &client, json && !quiet, &err))
        return 0;
    status = interrupts_exit_status(&err, CLI_EXIT_FAILURE);
    creation_undo(&creation, &client);
    return status;
}
