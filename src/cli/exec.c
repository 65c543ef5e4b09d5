#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/remote.h"
#include "cli/variables.h"

int exec_main(int argc, char **argv)
{
    autovariables struct variable_options variables = {0};
    autoremote struct remote remote = {0};
    const char *state = NULL;
    const struct cli_option options[] = {
        VARIABLE_OPTIONS(&variables),
        REMOTE_OPTIONS(&remote),
        {"detach", 'd', NULL, "start it without input, print its id and return",
         .flag = &remote.detach},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "exec",
        .operands = "SANDBOX [--] COMMAND [ARG...]",
        .about = "Run a command in a running sandbox, given by name, id or the start of an id.\n"
                 "Input, output, signals and the exit status pass through. There is no shell\n"
                 "unless you name one.",
        .examples = "airlock exec dev -- ls -l\n"
                    "airlock exec -u root dev -- sh -c 'id > /etc/motd'\n"
                    "airlock exec -d dev -- python3 -m http.server; airlock logs -f dev\n"
                    "tar -c src | airlock exec dev -- tar -x",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 2,
        .command_operand = 2,
        .failure_status = CLI_EXIT_OWN_FAILURE,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;

    if (remote.detach && remote.interactive)
        return cli_misused(&syntax,
                           "a command started with --detach has no input, so leave out -i");

    json_auto_t *env = json_object();
    struct error err = {0};
    if (!variables_gather(&variables, env, &err) ||
        !remote_prepare(&remote, operands.item + 1, operands.count - 1, env, &err))
        return interrupts_exit_status(&err, CLI_EXIT_OWN_FAILURE);
    return remote_run_in(&remote, state, operands.item[0]);
}
