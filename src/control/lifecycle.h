/* What each operation does to a sandbox in each state. No I/O. */
#pragma once

#include "node/node.h"
#include "store/records.h"

/* `after` is SANDBOX_NONE for a refusal. Otherwise `during` is that when there is nothing to do. */
struct transition {
    enum sandbox_state during, after;
};

struct transition lifecycle_transition(enum sandbox_state state, enum verb verb);
/*
 * Where the verb leads, from any state that allows it; SANDBOX_NONE if it leaves the state as it
 * is. The table says that of a rollback too, whose end depends on its checkpoint.
 */
enum sandbox_state lifecycle_goal(enum verb verb);
/* Whether the verb changes just the sandbox's settings, and has no state of its own. */
bool lifecycle_only_revises(enum verb verb);
/* What a sandbox that was recorded in `state` is in truth, given what became of its machine. */
enum sandbox_state lifecycle_observe(enum sandbox_state state, enum machine_state machine);
/* Whether it is about to run, so that a command may wait for that. */
bool lifecycle_arriving(const struct sandbox *sandbox);
