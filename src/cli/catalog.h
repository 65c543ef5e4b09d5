/*
 * What the commands' own tables say, for completion and the manual. A command builds its table as
 * it starts, so it is started, and goes no further than its call of cli_parse or group_main.
 */
#pragma once

#include "cli/group.h"
#include "cli/options.h"

/* What they get is valid during the call. They may visit further commands. */
struct catalog_visitor {
    void (*command)(const struct cli_syntax *syntax, void *context);
    void (*group)(const struct command_group *group, void *context);
    void *context;
};

void catalog_visit(const struct subcommand *command, const struct catalog_visitor *visitor);
/* `help` has no table, and hidden commands are not for people. */
bool catalog_has(const struct subcommand *command);

/* True if this was a visit, after which the command must return. */
bool catalog_take_syntax(const struct cli_syntax *syntax);
bool catalog_take_group(const struct command_group *group);
