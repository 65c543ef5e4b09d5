#include "base/text.h"
#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/mcp/loop.h"

enum {
    USUAL_SANDBOXES = 8,
    USUAL_CHECKPOINTS = 32,
    MAX_SANDBOXES = 100,
    MAX_CHECKPOINTS = 1000,
};

static bool is_text(const char *option)
{
    return !option || utf8_valid(text_slice(option));
}

static int serve(struct mcp_settings *settings, const struct mcp_streams *streams)
{
    struct mcp_session session = {0};
    struct error err = {0};
    int status = mcp_session_begin(&session, settings, streams, &err) && interrupts_catch(&err)
                     ? mcp_serve(&session, streams)
                     : cli_fail(&err);
    if (!mcp_session_end(&session) && !status)
        status = CLI_EXIT_FAILURE;
    /* Such a thread still uses the session. */
    if (session.has_stragglers)
        _exit(status);
    mcp_session_free(&session);
    return status;
}

int mcp_main(int argc, char **argv)
{
    autocreation struct creation creation = {0};
    struct mcp_settings settings = {.creation = &creation,
                                    .max_sandboxes = USUAL_SANDBOXES,
                                    .max_checkpoints = USUAL_CHECKPOINTS};
    const struct cli_option options[] = {
        CREATION_OPTIONS(&creation),
        {"sandbox", 0, "SANDBOX", "use this sandbox instead of a new one",
         .text = &settings.attach_to},
        {"user", 'u', "USER", "act as this user, such as root", .text = &settings.user},
        {"workdir", 'w', "DIR", "where commands and relative paths start",
         .text = &settings.folder},
        {"keep", 0, NULL, "delete nothing at the end", .flag = &settings.keep},
        {"max-sandboxes", 0, "N", "the first one and its forks (default: 8)",
         .number = &settings.max_sandboxes, .min = 1, .max = MAX_SANDBOXES},
        {"max-checkpoints", 0, "N", "of all sandboxes together (default: 32)",
         .number = &settings.max_checkpoints, .max = MAX_CHECKPOINTS},
        STATE_OPTION(&settings.state),
    };
    const struct cli_syntax syntax = {
        .command = "mcp",
        .about = "Serve the Model Context Protocol on standard input and output: an agent gets\n"
                 "tools to run commands, read and write files, checkpoint, roll back and fork.\n"
                 "These options fix what its sandbox may reach; the agent cannot widen that.\n"
                 "The sandbox is made at the first tool call, and deleted at the end.",
        .examples = "airlock mcp --memory 2g --allow example.com\n"
                    "airlock mcp --secret GIT_TOKEN@git.example.com/team/app\n"
                    "airlock mcp --sandbox dev",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    if (creation.policy.file && text_equal(creation.policy.file, "-"))
        return cli_misused(&syntax, "standard input carries the protocol: give --policy a file");
    if (!is_text(settings.user) || !is_text(settings.folder))
        return cli_misused(&syntax, "--user and --workdir must be UTF-8");
    if (isatty(STDIN_FILENO))
        cli_say("waiting for an MCP client, which usually starts this command itself; Ctrl-D ends");

    autostreams struct mcp_streams streams = {-1, -1};
    struct error err = {0};
    if (!mcp_streams_take(&streams, &err) || !creation_prepare(&creation, &err))
        return cli_fail(&err);
    if (settings.attach_to && (creation.queue.given || !creation_is_plain(&creation)))
        return cli_misused(&syntax, "--sandbox takes a sandbox as it is: leave out the options of "
                                    "a new one, and change its policy with 'airlock net'");
    return serve(&settings, &streams);
}
