#include "control/lifecycle.h"

#define ALREADY SANDBOX_NONE
/* clang-format off */
#define ANY_TIME(state)          [VERB_UPDATE]            = {state, state},                        \
                                 [VERB_ENABLE_SNAPSHOTS]  = {state, state},                        \
                                 [VERB_DISABLE_SNAPSHOTS] = {state, state},                        \
                                 [VERB_ROLLBACK]          = {SANDBOX_RESTORING, state},            \
                                 [VERB_DELETE]            = {SANDBOX_DELETING, SANDBOX_DELETED}
#define COPYING(during, state)   [VERB_CHECKPOINT] = {during, state}, [VERB_FORK] = {during, state}
#define STOPPING(during)         [VERB_STOP] = {during, SANDBOX_STOPPED},                          \
                                 [VERB_KILL] = {during, SANDBOX_STOPPED}

/*
 * A missing cell is a refusal. Operations on a sandbox run one at a time, so none ever begins in a
 * state such as `pausing`.
 */
static const struct transition transitions[SANDBOX_STATE_COUNT][VERB_COUNT] = {
    [SANDBOX_CREATING]  = {[VERB_CREATE]  = {SANDBOX_CREATING,   SANDBOX_RUNNING}},
    [SANDBOX_RUNNING]   = {[VERB_PAUSE]   = {SANDBOX_PAUSING,    SANDBOX_PAUSED},
                           [VERB_SUSPEND] = {SANDBOX_SUSPENDING, SANDBOX_SUSPENDED},
                           [VERB_WAKE]    = {ALREADY,            SANDBOX_RUNNING},
                           [VERB_RESUME]  = {ALREADY,            SANDBOX_RUNNING},
                           [VERB_RESTORE] = {ALREADY,            SANDBOX_RUNNING},
                           [VERB_START]   = {ALREADY,            SANDBOX_RUNNING},
                           [VERB_MIGRATE] = {SANDBOX_MIGRATING,  SANDBOX_RUNNING},
                           STOPPING(SANDBOX_STOPPING),
                           COPYING(SANDBOX_SUSPENDING, SANDBOX_RUNNING),
                           ANY_TIME(SANDBOX_RUNNING)},
    [SANDBOX_PAUSED]    = {[VERB_PAUSE]   = {ALREADY,            SANDBOX_PAUSED},
                           [VERB_SUSPEND] = {SANDBOX_SUSPENDING, SANDBOX_SUSPENDED},
                           [VERB_WAKE]    = {SANDBOX_RESUMING,   SANDBOX_RUNNING},
                           [VERB_RESUME]  = {SANDBOX_RESUMING,   SANDBOX_RUNNING},
                           [VERB_START]   = {SANDBOX_RESUMING,   SANDBOX_RUNNING},
                           [VERB_MIGRATE] = {SANDBOX_MIGRATING,  SANDBOX_PAUSED},
                           STOPPING(SANDBOX_STOPPING),
                           COPYING(SANDBOX_SUSPENDING, SANDBOX_PAUSED),
                           ANY_TIME(SANDBOX_PAUSED)},
    [SANDBOX_SUSPENDED] = {[VERB_SUSPEND] = {ALREADY,            SANDBOX_SUSPENDED},
                           [VERB_WAKE]    = {SANDBOX_RESTORING,  SANDBOX_RUNNING},
                           [VERB_RESTORE] = {SANDBOX_RESTORING,  SANDBOX_RUNNING},
                           [VERB_START]   = {SANDBOX_STARTING,   SANDBOX_RUNNING},
                           STOPPING(SANDBOX_STOPPING),
                           COPYING(SANDBOX_SUSPENDED, SANDBOX_SUSPENDED),
                           ANY_TIME(SANDBOX_SUSPENDED)},
    [SANDBOX_STOPPED]   = {[VERB_START]   = {SANDBOX_STARTING,   SANDBOX_RUNNING},
                           STOPPING(ALREADY),
                           COPYING(SANDBOX_STOPPED, SANDBOX_STOPPED),
                           ANY_TIME(SANDBOX_STOPPED)},
    [SANDBOX_FAILED]    = {[VERB_START]   = {SANDBOX_STARTING,   SANDBOX_RUNNING},
                           STOPPING(SANDBOX_STOPPING),
                           ANY_TIME(SANDBOX_FAILED)},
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
    if (verb == VERB_CREATE)
        return SANDBOX_RUNNING;
    enum sandbox_state goal = transitions[SANDBOX_RUNNING][verb].after;
    bool leads_back = goal == SANDBOX_RUNNING && transitions[SANDBOX_RUNNING][verb].during;
    return leads_back ? SANDBOX_NONE : goal;
}

bool lifecycle_only_revises(enum verb verb)
{
    return transitions[SANDBOX_RUNNING][verb].during == SANDBOX_RUNNING;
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
    case SANDBOX_STARTING:
        return true;
    case SANDBOX_PAUSING:
    case SANDBOX_PAUSED:
    case SANDBOX_SUSPENDING:
    case SANDBOX_SUSPENDED:
    case SANDBOX_STOPPING:
    case SANDBOX_STOPPED:
    case SANDBOX_MIGRATING:
    case SANDBOX_FAILED:
        return sandbox->desired == SANDBOX_RUNNING;
    default:
        return false;
    }
}
