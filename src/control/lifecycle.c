#include "control/lifecycle.h"

#define ALREADY SANDBOX_NONE

/*
 * A missing cell is a refusal. Operations on a sandbox run one at a time, so none ever begins in a
 * state such as `pausing`.
 */
/* clang-format off */
static const struct transition transitions[SANDBOX_STATE_COUNT][VERB_COUNT] = {
    [SANDBOX_CREATING]  = {[VERB_CREATE]  = {SANDBOX_CREATING,   SANDBOX_RUNNING}},
    [SANDBOX_RUNNING]   = {[VERB_PAUSE]   = {SANDBOX_PAUSING,    SANDBOX_PAUSED},
                           [VERB_SUSPEND] = {SANDBOX_SUSPENDING, SANDBOX_SUSPENDED},
                           [VERB_WAKE]    = {ALREADY,            SANDBOX_RUNNING},
                           [VERB_UPDATE]  = {SANDBOX_RUNNING,    SANDBOX_RUNNING},
                           [VERB_DELETE]  = {SANDBOX_DELETING,   SANDBOX_DELETED}},
    [SANDBOX_PAUSED]    = {[VERB_PAUSE]   = {ALREADY,            SANDBOX_PAUSED},
                           [VERB_SUSPEND] = {SANDBOX_SUSPENDING, SANDBOX_SUSPENDED},
                           [VERB_WAKE]    = {SANDBOX_RESUMING,   SANDBOX_RUNNING},
                           [VERB_UPDATE]  = {SANDBOX_PAUSED,     SANDBOX_PAUSED},
                           [VERB_DELETE]  = {SANDBOX_DELETING,   SANDBOX_DELETED}},
    [SANDBOX_SUSPENDED] = {[VERB_SUSPEND] = {ALREADY,            SANDBOX_SUSPENDED},
                           [VERB_WAKE]    = {SANDBOX_RESTORING,  SANDBOX_RUNNING},
                           [VERB_UPDATE]  = {SANDBOX_SUSPENDED,  SANDBOX_SUSPENDED},
                           [VERB_DELETE]  = {SANDBOX_DELETING,   SANDBOX_DELETED}},
    [SANDBOX_STOPPED]   = {[VERB_DELETE]  = {SANDBOX_DELETING,   SANDBOX_DELETED}},
    [SANDBOX_FAILED]    = {[VERB_DELETE]  = {SANDBOX_DELETING,   SANDBOX_DELETED}},
    [SANDBOX_DELETING]  = {[VERB_DELETE]  = {SANDBOX_DELETING,   SANDBOX_DELETED}},
    [SANDBOX_DELETED]   = {[VERB_DELETE]  = {ALREADY,            SANDBOX_DELETED}},
};
/* clang-format on */

struct transition lifecycle_transition(enum sandbox_state state, enum verb verb)
{
    return transitions[state][verb];
}

enum sandbox_state lifecycle_goal(enum verb verb)
{
    return transitions[verb == VERB_CREATE ? SANDBOX_CREATING : SANDBOX_RUNNING][verb].after;
}

enum sandbox_state lifecycle_observe(enum sandbox_state state, enum machine_state machine)
{
    if (state != SANDBOX_RUNNING && state != SANDBOX_PAUSED && state != SANDBOX_SUSPENDED)
        return state;
    switch (machine) {
    case MACHINE_LIVE:
        /* A wake got as far as the VM. From `paused`, another one completes it. */
        return state == SANDBOX_SUSPENDED ? SANDBOX_PAUSED : state;
    case MACHINE_SUSPENDED:
        return SANDBOX_SUSPENDED;
    case MACHINE_STOPPED:
        return SANDBOX_STOPPED;
    case MACHINE_CRASHED:
    case MACHINE_MISSING:
        break;
    }
    return SANDBOX_FAILED;
}

bool lifecycle_arriving(const struct sandbox *sandbox)
{
    switch (sandbox->state) {
    case SANDBOX_CREATING:
    case SANDBOX_RESUMING:
    case SANDBOX_RESTORING:
        return true;
    case SANDBOX_PAUSING:
    case SANDBOX_PAUSED:
    case SANDBOX_SUSPENDING:
    case SANDBOX_SUSPENDED:
        return sandbox->desired == SANDBOX_RUNNING;
    default:
        return false;
    }
}
