#include "base/text.h"
#include "cli/cli.h"
#include "cli/completion.h"
#include "cli/manual.h"
#include "cli/suggest.h"
#include "node/jail/launcher.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

static int help_main(int argc, char **argv);
static int manual_main(int argc, char **argv);
static int offer_main(int argc, char **argv);

static const struct subcommand commands[] = {
    {"run", run_main, "Run a command in a new sandbox, then delete the sandbox"},
    {"create", create_main, "Create a sandbox and print its id"},
    {"exec", exec_main, "Run a command in an existing sandbox"},
    {"shell", shell_main, "Open a terminal in a sandbox"},
    {"cp", cp_main, "Copy files and folders to or from a sandbox"},
    {"port-forward", port_forward_main, "Reach a sandbox's ports from this machine"},
    {"logs", logs_main, "Show what a sandbox's commands have printed"},
    {"ls", ls_main, "List sandboxes", "ps"},
    {"inspect", inspect_main, "Show sandboxes in full, as JSON"},
    {"stats", stats_main, "Show what running sandboxes use"},
    {"pause", pause_main, "Freeze sandboxes, keeping them in memory"},
    {"suspend", suspend_main, "Save sandboxes to disk and free their memory"},
    {"wake", wake_main, "Let paused or suspended sandboxes run again", "unpause"},
    {"stop", stop_main, "Shut sandboxes down, keeping their disks"},
    {"kill", kill_main, "Cut sandboxes' power, keeping their disks"},
    {"start", start_main, "Let sandboxes run again, booting those that are stopped"},
    {"rm", rm_main, "Delete sandboxes", "delete"},
    {"fork", fork_main, "Copy a sandbox, with its memory and processes, into new ones"},
    {"checkpoint", checkpoint_main, "Save a sandbox's state, to come back to it", "snapshot"},
    {"rollback", rollback_main, "Take a sandbox back to one of its checkpoints"},
    {"template", template_main, "Make templates from images and Dockerfiles", "templates"},
    {"pool", pool_main, "Keep VMs ready, so that sandboxes start at once", "pools"},
    {"net", net_main, "Show and change what a sandbox may reach", "network"},
    {"secret", secret_main, "Store secrets that sandboxes use but never see", "secrets"},
    {"console", console_main, "Open the web console, by a one-time login link"},
    {"mcp", mcp_main, "Give an AI agent a sandbox, by the Model Context Protocol"},
    {"login", login_main, "Log in to a server, for the commands that follow"},
    {"logout", logout_main, "End that login"},
    {"whoami", whoami_main, "Show which server commands go to, and as whom"},
    {"org", org_main, "Manage organisations and their users", "orgs"},
    {"key", key_main, "Make and revoke service keys", "keys"},
    {"audit", audit_main, "Show who changed what"},
    {"serve", serve_main, "Run the server"},
    {"node", node_main, "List and drain a cluster's workers", "nodes"},
    {"cluster", cluster_main, "Make a join token, or move a machine into a cluster"},
    {"setup", setup_main, "Prepare the guest kernel and the stock template"},
    {"doctor", doctor_main, "Check what this host has and lacks"},
    {"verify", verify_main, "Test the guards on network, secrets and tokens"},
    {"env", env_main, "Print the variables that point clients at the local server"},
    {"completion", completion_main, "Print a script that completes commands in your shell"},
    {"manual", manual_main, "Print the manual page"},
    {"version", version_main, "Print the version", "--version"},
    {"help", help_main, "Show help for a command", "--help"},
    {"launcher", launcher_serve, NULL},
    {COMPLETION_COMMAND, offer_main, NULL},
};

static const struct command_group program = {
    "airlock", "Airlock gives each task a microVM of its own.", commands, COUNT_OF(commands)};

static int manual_main(int argc, char **argv)
{
    return manual_print(&program, argc, argv);
}

static int offer_main(int argc, char **argv)
{
    return completion_offer(&program, argc, argv);
}

static void print_overview(FILE *to)
{
    fprintf(to, "Usage: airlock COMMAND [OPTIONS]\n\n%s\n\nCommands:\n", program.about);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (commands[i].summary)
            fprintf(to, "  %-12s %s\n", commands[i].name, commands[i].summary);
    fputs("\nStart with 'airlock run -- uname -a'. 'airlock COMMAND --help' says more.\n", to);
}

static int dispatch(int argc, char **argv)
{
    const char *name = text_equal(argv[0], "-h") ? "help" : argv[0];
    struct suggestion suggestion = {.typed = name};
    for (const struct subcommand *at = commands; at < commands + COUNT_OF(commands); at++) {
        if (subcommand_is(at, name))
            return at->main(argc, argv);
        if (at->summary)
            suggestion_offer(&suggestion, at->name);
    }
    if (suggestion.best)
        cli_say("unknown command '%s'. Did you mean '%s'?", name, suggestion.best);
    else if (*name == '-')
        cli_say("the command comes first, then options such as '%s'", name);
    else
        cli_say("unknown command '%s'", name);
    fputs("See 'airlock --help'.\n", stderr);
    return CLI_EXIT_USAGE;
}

static int help_main(int argc, char **argv)
{
    if (argc > 1)
        return dispatch(text_equal(argv[1], "help") || *argv[1] == '-' ? 1 : 2,
                        (char *[]){argv[1], "--help", NULL});
    print_overview(stdout);
    return 0;
}

/* Otherwise the first socket that we open could be taken for one of them. */
static bool open_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    if (!open_standard_descriptors())
        return CLI_EXIT_FAILURE;
    signal(SIGPIPE, SIG_IGN);
    if (argc < 2) {
        print_overview(stderr);
        return CLI_EXIT_USAGE;
    }
    int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    if (errno == EPIPE)
        return CLI_EXIT_SIGNALED + SIGPIPE;
    cli_say("write the output: %s", strerror(errno));
    return CLI_EXIT_FAILURE;
}
