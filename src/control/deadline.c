#include "control/deadline.h"

#include "base/text.h"

bool deadline_at_rest(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_PAUSED || sandbox->state == SANDBOX_SUSPENDED ||
           sandbox->state == SANDBOX_STOPPED || sandbox->state == SANDBOX_FAILED;
}

void deadline_follow(struct sandbox *sandbox, enum sandbox_state origin, int64_t now)
{
    struct deadline *deadline = &sandbox->deadline;
    if (sandbox->state == origin)
        return;
    if (sandbox->state != SANDBOX_RUNNING) {
        deadline->at = 0;
        deadline->rested_at = deadline->rested_at ? deadline->rested_at : now;
        return;
    }
    int64_t run_ms = deadline->next_run_ms ? deadline->next_run_ms : deadline->usual_run_ms;
    deadline->at = deadline->goal ? now + run_ms : 0;
    deadline->next_run_ms = deadline->rested_at = 0;
}

/* When its present run is ended, or 0. */
static int64_t deadline_run_end(const struct sandbox *sandbox)
{
    /* A run that a crash or the host's reboot cut short still has to be cleared away. */
    bool applies = !deadline_at_rest(sandbox) || sandbox->deadline.goal == SANDBOX_DELETED;
    return applies ? sandbox->deadline.at : 0;
}

int64_t deadline_rest_start(const struct sandbox *sandbox)
{
    /* No operation has noted the end of a run that was cut short. */
    return sandbox->deadline.rested_at ? sandbox->deadline.rested_at : sandbox->updated_at;
}

int64_t deadline_rest_end(const struct sandbox *sandbox)
{
    int64_t retention_ms = sandbox->deadline.retention_ms;
    return retention_ms && deadline_at_rest(sandbox) ? deadline_rest_start(sandbox) + retention_ms
                                                     : 0;
}

int64_t deadline_next(const struct sandbox *sandbox, enum verb *verb)
{
    int64_t run_end = deadline_run_end(sandbox);
    int64_t rest_end = deadline_rest_end(sandbox);
    *verb = VERB_DELETE;
    if (!run_end || (rest_end && rest_end < run_end))
        return rest_end;
    if (sandbox->deadline.goal != SANDBOX_DELETED)
        *verb = sandbox->deadline.goal == SANDBOX_STOPPED ? VERB_STOP : VERB_SUSPEND;
    return run_end;
}

json_t *deadline_bequeath(const struct deadline *deadline, int64_t first_run_ms)
{
    enum sandbox_state goal = deadline->goal || !first_run_ms ? deadline->goal : SANDBOX_DELETED;
    return json_pack("{ss sI sI sI}", "goal", sandbox_state_names[goal], "next_run_ms",
                     (json_int_t)first_run_ms, "usual_run_ms",
                     (json_int_t)MAX_OF(deadline->usual_run_ms, first_run_ms), "retention_ms",
                     (json_int_t)deadline->retention_ms);
}

struct deadline deadline_inherit(const json_t *bequest)
{
    struct deadline deadline = {
        .next_run_ms = json_integer_value(json_object_get(bequest, "next_run_ms")),
        .usual_run_ms = json_integer_value(json_object_get(bequest, "usual_run_ms")),
        .retention_ms = json_integer_value(json_object_get(bequest, "retention_ms")),
    };
    const char *goal = json_text_at(bequest, "goal");
    for (enum sandbox_state state = 0; goal && state < SANDBOX_STATE_COUNT; state++)
        if (text_equal(goal, sandbox_state_names[state]))
            deadline.goal = state;
    return deadline;
}
