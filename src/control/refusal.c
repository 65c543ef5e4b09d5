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

bool refusal_is_quota(const struct refusal *why)
{
    static const char *const reasons[] = {REASON_QUOTA, REASON_CHECKPOINT_QUOTA, REASON_VCPU_QUOTA,
                                          REASON_MEMORY_QUOTA, REASON_STORAGE_QUOTA};
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (text_equal(why->reason, reasons[i]))
            return true;
    return false;
}

bool is_beyond_change(const struct sandbox *sandbox)
{
    return sandbox->desired == SANDBOX_DELETED || sandbox->forget_at;
}

bool check_changeable(const struct sandbox *sandbox, struct refusal *why)
{
    return !is_beyond_change(sandbox) ||
           refuse_not_running(why, sandbox->forget_at ? SANDBOX_FAILED : SANDBOX_DELETING);
}
