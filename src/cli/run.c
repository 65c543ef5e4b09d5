#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/throwaway.h"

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
    return throwaway_run(state, &creation, &remote);
}
