#include "base/text.h"
#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/throwaway.h"
#include "wire/machine.h"

#define FALLBACK_TERMINAL "xterm-256color"

static const char *const login_shell[] = {
    "/bin/sh", "-c",
    "SHELL=$(command -v bash) || SHELL=/bin/sh; export SHELL; "
    "[ -r " LOGIN_PATH_SCRIPT " ] && export " LOGIN_PATH_VARIABLE "=\"$PATH\"; "
    "exec \"$SHELL\" -l"};

/* Those that a minimal Debian or Alpine describes. Under any other, programs refuse to start. */
static const char *const common_terminals[] = {
    "dumb",          "linux", "screen", "screen-256color", "tmux",
    "tmux-256color", "vt100", "vt220",  "xterm",           FALLBACK_TERMINAL,
};

static void describe_terminal(json_t *env)
{
    const char *ours = getenv("TERM"), *colours = getenv("COLORTERM");
    const char *name = FALLBACK_TERMINAL;
    for (size_t i = 0; ours && i < COUNT_OF(common_terminals); i++)
        if (text_equal(ours, common_terminals[i]))
            name = ours;
    json_object_set_new(env, "TERM", json_string(name));
    if (colours)
        json_object_set_new(env, "COLORTERM", json_string(colours));
}

/* What follows "--" is the command, even if nothing came before. */
static bool names_sandbox(int argc, char **argv, const struct arguments *operands)
{
    for (int i = 1; i < argc && operands->count && !text_equal(argv[i], "--"); i++)
        if (argv[i] == operands->item[0])
            return true;
    return false;
}

static bool check_unused(const struct creation *creation, struct error *err)
{
    return creation_is_plain(creation) ||
           fail(err, ERR_INVALID,
                "options such as --template and --memory are for a new sandbox: leave out "
                "either them or the sandbox's name");
}

int shell_main(int argc, char **argv)
{
    autocreation struct creation creation = {0};
    autoremote struct remote remote = {.terminal = isatty(STDIN_FILENO)};
    const char *state = NULL;
    const struct cli_option options[] = {
        REMOTE_PLACE_OPTIONS(&remote),
        CREATION_OPTIONS(&creation),
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "shell",
        .operands = "[SANDBOX] [-- COMMAND [ARG...]]",
        .about = "Open a login shell, or run a command, on a terminal in a sandbox. Without\n"
                 "SANDBOX, a new one is made and then deleted. Every key goes to the guest, also\n"
                 "Ctrl-C. If it hangs, type Enter, ~ and . to leave.",
        .examples = "airlock shell\n"
                    "airlock shell -u root dev\n"
                    "airlock shell --memory 2g -- python3",
        .options = options,
        .option_count = COUNT_OF(options),
        .command_operand = 2,
        .failure_status = CLI_EXIT_OWN_FAILURE,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;

    size_t named = names_sandbox(argc, argv, &operands);
    bool has_command = operands.count > named;
    json_auto_t *env = json_object();
    struct error err = {0};
    if (remote.terminal)
        describe_terminal(env);
    /* They are the command's, and not the sandbox's. */
    autovariables struct variable_options variables = creation.variables;
    creation.variables = (struct variable_options){0};
    if (!variables_gather(&variables, env, &err) || !creation_prepare(&creation, &err) ||
        (named && !check_unused(&creation, &err)) ||
        !remote_prepare(&remote, has_command ? operands.item + named : login_shell,
                        has_command ? operands.count - named : COUNT_OF(login_shell), env, &err))
        return interrupts_exit_status(&err, CLI_EXIT_OWN_FAILURE);
    return named ? remote_run_in(&remote, state, operands.item[0])
                 : throwaway_run(state, &creation, &remote);
}
