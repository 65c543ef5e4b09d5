#include "cli/cli.h"
#include "cli/output.h"
#include "cli/sandboxes.h"

int inspect_main(int argc, char **argv)
{
    const char *state = NULL;
    bool always_so = false;
    const struct cli_option options[] = {
        {"json", 0, NULL, NULL, .flag = &always_so},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "inspect",
        .operands = "SANDBOX...",
        .about = "Show sandboxes in full, as a JSON array.",
        .examples = "airlock inspect dev | jq -r '.[0].state'",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    autoarguments struct arguments refs = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &refs, &status))
        return status;

    autoclient struct client client = {0};
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err))
        return cli_fail(&err);
    json_auto_t *found = json_array();
    for (size_t i = 0; i < refs.count; i++) {
        json_t *sandbox = NULL;
        if (sandboxes_find(&client, refs.item[i], &sandbox, &err))
            json_array_append_new(found, sandbox);
        else
            status = cli_fail(&err);
    }
    output_json(found);
    return status;
}
