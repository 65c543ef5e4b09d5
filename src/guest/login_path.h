/*
 * Most distributions' /etc/profile replaces PATH, and then reads /etc/profile.d. A script there
 * gives a login shell back the PATH that its command was given.
 */
#pragma once

#include "base/file.h"
#include "guest/command.h"

/* Writes the script, if /etc/profile calls for it. */
MUST_USE bool login_path_install(struct error *err);
/* Adds the variable that the script reads and removes, if this command will run the script. */
void login_path_add_variable(const struct command *command, struct names *variables);

/* Whether this is a shell that will read /etc/profile. `argv` is as in a command. */
bool is_login_shell(struct slice argv);
