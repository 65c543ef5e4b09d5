#include "control/refusal.h"

#include "base/text.h"

void refusal_set_reason(struct refusal *why, const char *reason)
{
    text_copy(why->reason, sizeof(why->reason), reason);
}

void refusal_set_not_running(struct refusal *why, enum sandbox_state state)
{
    why->state = state;
    refusal_set_reason(why, REASON_NOT_RUNNING);
    error_set(&why->error, ERR_CONFLICT, "the sandbox is not running: its state is %s",
              sandbox_state_names[state]);
}

void refusal_set_wrong_state(struct refusal *why, enum verb verb, enum sandbox_state state)
{
    refusal_set_not_running(why, state);
    error_wrap(&why->error, "cannot %s", verb_names[verb]);
}
