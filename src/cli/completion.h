/* Shell completion. The scripts know no command: at each Tab they ask the program. */
#pragma once

#include "cli/group.h"

/* Installed scripts call this by name, and outlive upgrades in running shells. */
#define COMPLETION_COMMAND "complete-words"

/* `airlock completion SHELL`. */
int completion_main(int argc, char **argv);
/*
 * Takes `words WORD...`, the last of which is being typed, or `bash LINE TAIL`, where TAIL is the
 * end of LINE that bash will replace. Prints "files", "folders" or "none", for what the shell is to
 * add by itself, and then a line for each candidate. For `words` that is its text, a tab and a
 * description; for `bash` it is the quoted text to insert.
 */
int completion_offer(const struct command_group *program, int argc, char **argv);
