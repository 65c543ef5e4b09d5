#include "cli/manual.h"

#include "cli/catalog.h"
#include "cli/cli.h"
#include "cli/config.h"
#include "image/stock.h"

#include <stdio.h>
#include <string.h>

struct entry {
    const char *term, *meaning;
};

static const char description[] =
    "Airlock gives each task a microVM of its own, and controls its credentials and outbound "
    "traffic from outside the VM. This one program is both the server and its client. A command "
    "that needs a local server starts one, through sudo if need be. To begin:";

static const char configuration[] =
    "Each option of 'airlock serve' can be a line 'name = value' in " CONFIG_DEFAULT_PATH
    ", except --config, --detach, --stop and --purge. An option that can be repeated takes a line "
    "for each value, and one without a value takes true or false. A # starts a comment. Relative "
    "paths start at the file's folder. The command line wins over the environment, and both win "
    "over the file; a list on the command line replaces the file's.";

static const struct entry environment[] = {
    {"AIRLOCK_URL, AIRLOCK_TOKEN", "The server that commands go to, and a token for it."},
    {STATE_VARIABLE, "The state folder of the local server."},
    {CONFIG_VARIABLE, "Another configuration file, or " CONFIG_NONE "."},
    {"AIRLOCK_CACHE", "Another folder for the guest kernel and the stock template."},
    {"AIRLOCK_FIRECRACKER", "Firecracker's file, if it is not on PATH."},
    {"AIRLOCK_CA_FILE", "The authorities to trust for a server's certificate."},
    {"AIRLOCK_COMPLETION_WAIT", "How long completion waits for a server: 1s; 0 never asks one."},
};

static const struct entry files[] = {
    {CONFIG_DEFAULT_PATH, "The server's configuration."},
    {"/etc/airlock/airlock.env", "Variables for the systemd service, such as a cluster's logins."},
    {CLI_DEFAULT_STATE, "The state folder: sandboxes, templates, secrets and records."},
    {STOCK_DEFAULT_CACHE, "The guest kernel and the stock template."},
    {"~/.config/airlock/login.json", "What 'airlock login' saved."},
};

static const struct entry statuses[] = {
    {"0, 1, 2", "Success, failure and wrong usage. But run and exec pass their command's status "
                "on, and keep to the following for themselves."},
    {"124", "The timeout ran out."},
    {"125", "Airlock failed."},
    {"126, 127", "The program cannot be run, or does not exist."},
    {"128 + N", "Signal N ended the command."},
};

/* Roff would take some of these for its own, and set the others as typography that no shell reads.
 */
static void put_text(const char *text)
{
    static const char special[] = "\\-'`\"~^.";
    static const char *const escapes[] = {"\\e",   "\\-",   "\\(aq", "\\(ga",
                                          "\\(dq", "\\(ti", "\\(ha", "\\&."};
    for (const char *at = text; *at; at++) {
        const char *found = strchr(special, *at);
        if (found && (*at != '.' || at == text || at[-1] == '\n'))
            fputs(escapes[found - special], stdout);
        else
            putchar(*at);
    }
}

static void put_between(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    put_text(text);
    fputs(after, stdout);
}

static void put_example(const char *lines)
{
    put_between(".PP\n.RS 4\n.EX\n", lines, "\n.EE\n.RE\n");
}

/* A line that starts with a blank keeps its place by itself. */
static void put_paragraphs(const char *text)
{
    autofree char *copy = must_strdup(text);
    char *rest = copy;
    puts(".PP");
    for (const char *line = NULL; (line = strsep(&rest, "\n"));)
        put_between(*line ? "" : ".PP", line, "\n");
}

static void put_option(const struct cli_option *option)
{
    puts(".TP");
    if (option->letter)
        printf("\\fB\\-%c\\fR, ", option->letter);
    put_between("\\fB\\-\\-", option->name, "\\fR");
    if (option->value_name)
        put_between(" \\fI", option->value_name, "\\fR");
    put_between("\n", option->help, "\n");
}

static void put_alias(const struct subcommand *command)
{
    if (command->alias)
        put_between(".PP\nAlso named \\fB", command->alias, "\\fR.\n");
}

static void put_command(const struct cli_syntax *syntax, void *command)
{
    put_between(".SS \"airlock ", syntax->command, syntax->option_count ? " [OPTIONS]" : "");
    put_between(syntax->operands ? " " : "", syntax->operands ? syntax->operands : "", "\"\n");
    put_paragraphs(syntax->about);
    put_alias(command);
    for (size_t i = 0; i < syntax->option_count; i++)
        if (syntax->options[i].help)
            put_option(&syntax->options[i]);
    if (syntax->examples)
        put_example(syntax->examples);
}

static void put_group(const struct command_group *group, void *command)
{
    if (command) {
        put_between(".SS \"airlock ", group->name, " COMMAND\"\n");
        put_paragraphs(group->about);
        put_alias(command);
    }
    for (const struct subcommand *at = group->subcommands; at < group->subcommands + group->count;
         at++)
        if (catalog_has(at))
            catalog_visit(at, &(struct catalog_visitor){put_command, put_group, (void *)at});
}

static void put_entries(const char *heading, const struct entry *entries, size_t count)
{
    printf(".SH \"%s\"\n", heading);
    for (size_t i = 0; i < count; i++) {
        put_between(".TP\n\\fB", entries[i].term, "\\fR\n");
        put_between("", entries[i].meaning, "\n");
    }
}

static void put_page(const struct command_group *program)
{
    puts(".TH AIRLOCK 1 \"\" \"Airlock " AIRLOCK_VERSION "\" \"User Commands\"\n"
         ".nr HY 0\n.nh\n.ds AD l\n.ad l\n"
         ".SH NAME\nairlock \\- run untrusted code in microVMs\n"
         ".SH SYNOPSIS\n\\fBairlock\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n.SH DESCRIPTION");
    put_paragraphs(description);
    put_example("airlock run -- uname -a");
    for (size_t i = 0; i < program->count; i++)
        if (program->subcommands[i].summary) {
            put_between(".TP 15\n.PD 0\n\\fB", program->subcommands[i].name, "\\fR\n");
            put_between("", program->subcommands[i].summary, "\n");
        }
    puts(".PD\n.SH COMMANDS\nEach also takes \\fB\\-h\\fR or \\fB\\-\\-help\\fR.");
    put_group(program, NULL);
    puts(".SH CONFIGURATION");
    put_paragraphs(configuration);
    put_entries("ENVIRONMENT", environment, COUNT_OF(environment));
    put_entries("FILES", files, COUNT_OF(files));
    put_entries("EXIT STATUS", statuses, COUNT_OF(statuses));
    puts(".SH \"SEE ALSO\"\nThe guides start at \\fIshare/doc/airlock/README.md\\fR, below /usr or "
         "the prefix of the installation.");
}

int manual_print(const struct command_group *program, int argc, char **argv)
{
    const struct cli_syntax syntax = {
        .command = "manual",
        .about = "Print the manual page, in roff. An installed Airlock has it as 'man airlock'.",
        .examples = "airlock manual | man -l -",
    };
    int status = 0;
    if (cli_parse(&syntax, argc, argv, NULL, &status))
        put_page(program);
    return status;
}
