/* A command with subcommands, such as `net`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct subcommand {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *summary; /* NULL hides it, at the top level */
    const char *alias;   /* may be NULL */
};

struct command_group {
    const char *name;
    const char *about;
    const struct subcommand *subcommands;
    size_t count;
};

/* By its name or its alias. */
bool subcommand_is(const struct subcommand *command, const char *name);
/* As the functions of cli.h. */
int group_main(const struct command_group *group, int argc, char **argv);
