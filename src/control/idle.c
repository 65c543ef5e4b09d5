#include "control/idle.h"

#include "base/text.h"
#include "control/deadline.h"
#include "control/refusal.h"

enum {
    SAMPLES_PER_STAGE = 4,
    SAMPLE_MIN_MS = 1000,
    SAMPLE_MAX_MS = 60 * 1000,
    BUSY_US_PER_MS = 50, /* 5 % of a CPU */
};

const char *const idle_clock_names[] = {
    [IDLE_ACCESS] = "access_idle",
    [IDLE_COMMAND] = "command_idle",
    [IDLE_GUEST] = "guest_activity",
    NULL,
};

const char *const idle_action_names[] = {
    [IDLE_NONE] = "none", [IDLE_PAUSE] = "pause",   [IDLE_SUSPEND] = "suspend",
    [IDLE_STOP] = "stop", [IDLE_DELETE] = "delete", NULL,
};

struct idle_policy idle_policy_simple(int64_t timeout_ms, enum idle_action action)
{
    return (struct idle_policy){.wake_on_access = action == IDLE_SUSPEND,
                                .declared = {[IDLE_ACCESS] = true},
                                .stage_count = 1,
                                .stage = {{IDLE_ACCESS, action, timeout_ms}}};
}

const struct idle_stage *idle_policy_timeout(const struct idle_policy *policy)
{
    return policy->stage_count == 1 && policy->stage[0].clock == IDLE_ACCESS ? policy->stage : NULL;
}

bool idle_policy_check(const struct idle_policy *policy, struct refusal *why)
{
    static const char field[] = "auto_lifecycle.stages";
    struct idle_stage last[IDLE_CLOCK_COUNT] = {0};
    for (size_t i = 0; i < policy->stage_count; i++) {
        const struct idle_stage *stage = &policy->stage[i];
        const char *clock = idle_clock_names[stage->clock];
        if (!policy->declared[stage->clock])
            return refuse_field(why, field, "stage %zu uses %s, which is not in condition_sets", i,
                                clock);
        if (stage->after_ms <= last[stage->clock].after_ms)
            return refuse_field(why, field, "stage %zu must come later than the last one of %s", i,
                                clock);
        if (stage->action < last[stage->clock].action)
            return refuse_field(why, field, "stage %zu has a milder action than the last one of %s",
                                i, clock);
        last[stage->clock] = *stage;
    }
    return true;
}

json_t *idle_policy_to_json(const struct idle_policy *policy)
{
    json_t *declared = json_object();
    json_t *stages = json_array();
    for (enum idle_clock clock = 0; clock < IDLE_CLOCK_COUNT; clock++)
        json_object_set_new(declared, idle_clock_names[clock],
                            json_boolean(policy->declared[clock]));
    for (const struct idle_stage *at = policy->stage; at < policy->stage + policy->stage_count;
         at++)
        json_array_append_new(stages, json_pack("{ss ss sI}", "clock", idle_clock_names[at->clock],
                                                "action", idle_action_names[at->action], "after_ms",
                                                (json_int_t)at->after_ms));
    return json_pack("{sb sb so sI so}", "wake_on_access", policy->wake_on_access,
                     "wake_on_command", policy->wake_on_command, "declared", declared,
                     "guest_extension_ms", (json_int_t)policy->guest_extension_ms, "stages",
                     stages);
}

/* What is not among the names reads as the first. */
static int choice_at(const json_t *object, const char *key, const char *const *names)
{
    const char *text = json_text_at(object, key);
    for (int i = 0; text && names[i]; i++)
        if (text_equal(text, names[i]))
            return i;
    return 0;
}

struct idle_policy idle_policy_of(const struct sandbox *sandbox)
{
    const json_t *json = sandbox->idle_policy;
    struct idle_policy policy = idle_policy_simple(IDLE_DEFAULT_MS, IDLE_SUSPEND);
    policy.wake_on_access = json_is_true(json_object_get(json, "wake_on_access"));
    if (!json_is_object(json))
        return policy;
    const json_t *stages = json_object_get(json, "stages");
    policy.wake_on_command = json_is_true(json_object_get(json, "wake_on_command"));
    policy.guest_extension_ms = json_integer_value(json_object_get(json, "guest_extension_ms"));
    policy.stage_count = MIN_OF(json_array_size(stages), (size_t)IDLE_STAGES_MAX);
    for (enum idle_clock clock = 0; clock < IDLE_CLOCK_COUNT; clock++)
        policy.declared[clock] = json_is_true(
            json_object_get(json_object_get(json, "declared"), idle_clock_names[clock]));
    for (size_t i = 0; i < policy.stage_count; i++) {
        const json_t *stage = json_array_get(stages, i);
        policy.stage[i] = (struct idle_stage){
            choice_at(stage, "clock", idle_clock_names),
            choice_at(stage, "action", idle_action_names),
            json_integer_value(json_object_get(stage, "after_ms")),
        };
    }
    return policy;
}

/* The strongest action that has nothing left to do in this state. */
static enum idle_action reached(enum sandbox_state state)
{
    switch (state) {
    case SANDBOX_PAUSED:
        return IDLE_PAUSE;
    case SANDBOX_SUSPENDED:
        return IDLE_SUSPEND;
    case SANDBOX_STOPPED:
    case SANDBOX_FAILED:
        return IDLE_STOP;
    case SANDBOX_DELETING:
        return IDLE_DELETE;
    default:
        return IDLE_NONE;
    }
}

int64_t idle_stage_time(const struct sandbox *sandbox, const struct idle_policy *policy,
                        const struct idle_stage *stage)
{
    const struct clocks *clocks = &sandbox->clocks;
    if (stage->action <= reached(sandbox->state))
        return 0;
    int64_t since = stage->clock == IDLE_COMMAND ? clocks->commanded_at : clocks->accessed_at;
    int64_t extension = stage->clock == IDLE_GUEST ? MAX_OF(clocks->busy_at - since, 0) : 0;
    if (policy->guest_extension_ms)
        extension = MIN_OF(extension, policy->guest_extension_ms);
    return since + extension + stage->after_ms;
}

int64_t idle_delete_time(const struct sandbox *sandbox)
{
    return sandbox->lifetime_ms ? sandbox->created_at + sandbox->lifetime_ms : 0;
}

static int64_t checkpoint_time(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_RUNNING && sandbox->periodic.interval_ms
               ? sandbox->clocks.checkpointed_at + sandbox->periodic.interval_ms
               : 0;
}

int64_t idle_sample_time(const struct sandbox *sandbox)
{
    const struct idle_policy policy = idle_policy_of(sandbox);
    for (size_t i = 0; sandbox->state == SANDBOX_RUNNING && i < policy.stage_count; i++) {
        int64_t share = policy.stage[i].after_ms / SAMPLES_PER_STAGE;
        if (policy.stage[i].clock == IDLE_GUEST)
            return sandbox->clocks.sampled_at + MIN_OF(MAX_OF(share, SAMPLE_MIN_MS), SAMPLE_MAX_MS);
    }
    return 0;
}

void idle_take_sample(struct clocks *clocks, const struct guest_use *use, int64_t now)
{
    /* A guest that cannot tell may be hard at work. Asking it takes long, so it is left alone. */
    if (!use) {
        clocks->busy_at = clocks->sampled_at = now + SAMPLE_MAX_MS;
        return;
    }
    /* The counters are its own, and may wrap. */
    uint64_t cpu_us = use->cpu_us - (uint64_t)clocks->sampled_cpu_us;
    if (clocks->sampled_at && (use->network_bytes != (uint64_t)clocks->sampled_bytes ||
                               cpu_us > (uint64_t)(now - clocks->sampled_at) * BUSY_US_PER_MS))
        clocks->busy_at = now;
    clocks->sampled_at = now;
    clocks->sampled_cpu_us = (int64_t)use->cpu_us;
    clocks->sampled_bytes = (int64_t)use->network_bytes;
}

void idle_restart_clocks(struct clocks *clocks, int64_t now)
{
    clocks->accessed_at = clocks->commanded_at = now;
    clocks->sampled_at = 0;
}

static bool has_come(int64_t time, int64_t now)
{
    return time && time <= now;
}

bool idle_due(const struct sandbox *sandbox, int64_t now, enum verb *verb, enum trigger *trigger)
{
    static const enum verb verbs[IDLE_ACTION_COUNT] = {
        [IDLE_NONE] = VERB_CHECKPOINT, [IDLE_PAUSE] = VERB_PAUSE,   [IDLE_SUSPEND] = VERB_SUSPEND,
        [IDLE_STOP] = VERB_STOP,       [IDLE_DELETE] = VERB_DELETE,
    };
    if (has_come(idle_delete_time(sandbox), now)) {
        *verb = VERB_DELETE;
        *trigger = TRIGGER_LIFETIME;
        return true;
    }
    if (has_come(deadline_next(sandbox, verb), now)) {
        *trigger = TRIGGER_DEADLINE;
        return true;
    }
    const struct idle_policy policy = idle_policy_of(sandbox);
    enum idle_action action = IDLE_NONE;
    for (size_t i = 0; i < policy.stage_count; i++)
        if (has_come(idle_stage_time(sandbox, &policy, &policy.stage[i]), now))
            action = MAX_OF(action, policy.stage[i].action);
    *verb = verbs[action];
    *trigger = action ? TRIGGER_IDLE : TRIGGER_SCHEDULE;
    return action || has_come(checkpoint_time(sandbox), now);
}

static int64_t sooner(int64_t a, int64_t b)
{
    return a && b ? MIN_OF(a, b) : a + b;
}

int64_t idle_next_time(const struct sandbox *sandbox)
{
    const struct idle_policy policy = idle_policy_of(sandbox);
    int64_t next = sooner(idle_delete_time(sandbox),
                          sooner(checkpoint_time(sandbox), idle_sample_time(sandbox)));
    next = sooner(next, deadline_next(sandbox, &(enum verb){0}));
    for (size_t i = 0; i < policy.stage_count; i++)
        next = sooner(next, idle_stage_time(sandbox, &policy, &policy.stage[i]));
    return next;
}
