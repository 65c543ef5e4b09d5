/* The manual page, written in roff from the commands' own tables. */
#pragma once

#include "cli/group.h"

/* `airlock manual`. */
int manual_print(const struct command_group *program, int argc, char **argv);
