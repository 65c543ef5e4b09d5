#include "cli/catalog.h"

#include "base/text.h"

static const struct catalog_visitor *current;

void catalog_visit(const struct subcommand *command, const struct catalog_visitor *visitor)
{
    const struct catalog_visitor *outer = current;
    current = visitor;
    /* With --help, so that a command that reads its arguments in another way does no harm. */
    command->main(2, (char *[]){(char *)command->name, "--help", NULL});
    current = outer;
}

bool catalog_has(const struct subcommand *command)
{
    return command->summary && !text_equal(command->name, "help");
}

bool catalog_take_syntax(const struct cli_syntax *syntax)
{
    if (current)
        current->command(syntax, current->context);
    return current != NULL;
}

bool catalog_take_group(const struct command_group *group)
{
    if (current)
        current->group(group, current->context);
    return current != NULL;
}
