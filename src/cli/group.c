#include "cli/group.h"

#include "base/text.h"
#include "cli/catalog.h"
#include "cli/cli.h"
#include "cli/suggest.h"

#include <stdio.h>

static void print_overview(const struct command_group *group, FILE *to)
{
    fprintf(to, "Usage: airlock %s COMMAND [OPTIONS]\n\n%s\n\nCommands:\n", group->name,
            group->about);
    for (size_t i = 0; i < group->count; i++)
        fprintf(to, "  %-9s %s\n", group->subcommands[i].name, group->subcommands[i].summary);
    fprintf(to, "\n'airlock %s COMMAND --help' says more.\n", group->name);
}

bool subcommand_is(const struct subcommand *command, const char *name)
{
    return text_equal(name, command->name) || (command->alias && text_equal(name, command->alias));
}

int group_main(const struct command_group *group, int argc, char **argv)
{
    if (catalog_take_group(group))
        return 0;
    if (argc < 2) {
        print_overview(group, stderr);
        return CLI_EXIT_USAGE;
    }
    const char *name = argv[1];
    if (text_equal(name, "--help") || text_equal(name, "-h") || text_equal(name, "help")) {
        print_overview(group, stdout);
        return 0;
    }
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < group->count; i++) {
        const struct subcommand *at = &group->subcommands[i];
        if (subcommand_is(at, name))
            return at->main(argc - 1, argv + 1);
        suggestion_offer(&suggestion, at->name);
    }
    if (suggestion.best)
        cli_say("unknown command '%s %s'. Did you mean '%s'?", group->name, name, suggestion.best);
    else
        cli_say("'%s' is followed by a command such as '%s', not by '%s'", group->name,
                group->subcommands[0].name, name);
    fprintf(stderr, "See 'airlock %s --help'.\n", group->name);
    return CLI_EXIT_USAGE;
}
