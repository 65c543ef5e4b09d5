/*
 * Starting a command. All that touches the sandbox's files happens in the child, so no state of
 * those files, and no frozen or starved cgroup, can hold up the agent.
 */
#pragma once

#include "guest/command.h"

/* The agent's ends are non-blocking, and the caller's to close. Those that are not used are -1. */
struct spawned {
    pid_t pid;
    int input, output, errors; /* a terminal is both input and output */
    int outcome;               /* for spawn_outcome, once readable */
};

MUST_USE bool spawn(const struct command *command, int cgroup, struct spawned *out,
                    struct error *err);
/* True if the program was started. Otherwise the child is exiting, and `err` is its reason. */
MUST_USE bool spawn_outcome(int outcome, struct error *err);
