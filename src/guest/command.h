/* A request to start a process, and what follows from it. No I/O. */
#pragma once

#include "base/file.h"
#include "guest/accounts.h"
#include "wire/agent_messages.h"

/* It points into the request. */
struct command {
    struct slice argv, env;  /* strings, each followed by a NUL */
    struct slice listed_env; /* the end of `env` */
    struct slice cwd, user, tag;
    int64_t timeout_ms;
    bool open_stdin, make_cwd;
    uint16_t cols, rows; /* both 0 without a terminal */
};

MUST_USE bool command_parse(const struct wire_message *request, struct command *out,
                            struct error *err);
/* NULL-terminated, pointing into the command. Free the array. */
char **command_arguments(const struct command *command);
/* Adds KEY=value for the defaults and the command's own, each key once. */
void command_environment(const struct command *command, const struct account *account,
                         struct names *out);
/* The absolute path of the folder to start in. Free the result. */
char *command_folder(const struct command *command, const struct account *account);
