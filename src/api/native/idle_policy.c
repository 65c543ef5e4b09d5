#include "api/native/idle_policy.h"

#include "api/duration.h"
#include "api/fields.h"
#include "api/render.h"
#include "base/text.h"

#define SETS "auto_lifecycle.condition_sets"
#define STAGES "auto_lifecycle.stages"

static const struct {
    const char *kind, *source;
} set_forms[IDLE_CLOCK_COUNT] = {
    [IDLE_ACCESS] = {"inactivity", "access"},
    [IDLE_COMMAND] = {"inactivity", "command"},
    [IDLE_GUEST] = {"guest_activity"},
};

static bool parse_wake(const json_t *object, struct idle_policy *out, struct problem *problem)
{
    json_t *wake = NULL;
    json_t *causes = NULL;
    if (!field_value(object, "auto_lifecycle.wake", JSON_OBJECT, &wake, problem) ||
        !field_text_list(wake, "auto_lifecycle.wake.on", &causes, problem))
        return false;
    for (size_t i = 0; i < json_array_size(causes); i++) {
        const char *cause = json_string_value(json_array_get(causes, i));
        if (text_equal(cause, "access"))
            out->wake_on_access = true;
        else if (text_equal(cause, "command"))
            out->wake_on_command = true;
        else
            return reject_field(problem, STATUS_BAD_SHAPE, "auto_lifecycle.wake.on",
                                "auto_lifecycle.wake.on takes access and command");
    }
    return true;
}

static bool has_text(const json_t *object, const char *key, const char *text)
{
    const char *found = json_text_at(object, key);
    return found && text_equal(found, text);
}

static bool parse_set(const char *name, const json_t *set, struct idle_policy *out,
                      struct problem *problem)
{
    enum idle_clock clock = 0;
    while (clock < IDLE_CLOCK_COUNT && !text_equal(name, idle_clock_names[clock]))
        clock++;
    if (clock == IDLE_CLOCK_COUNT)
        return reject_field(problem, STATUS_BAD_SHAPE, SETS,
                            SETS " takes access_idle, command_idle and guest_activity");
    if (json_is_null(set))
        return true;
    const char *source = set_forms[clock].source;
    if (!has_text(set, "kind", set_forms[clock].kind) ||
        (source && !has_text(set, "activity_source", source)))
        return reject_field(problem, STATUS_BAD_SHAPE, SETS, SETS ".%s must have kind %s%s%s", name,
                            set_forms[clock].kind, source ? " and activity_source " : "",
                            source ? source : "");
    out->declared[clock] = true;
    return clock != IDLE_GUEST || field_period(set, SETS ".guest_activity.max_guest_idle_extension",
                                               &out->guest_extension_ms, problem);
}

static bool parse_stage(const json_t *object, struct idle_stage *out, struct problem *problem)
{
    int clock = 0;
    int action = 0;
    if (!field_required(object, STAGES ".condition_set", problem) ||
        !field_required(object, STAGES ".at", problem) ||
        !field_required(object, STAGES ".action", problem) ||
        !field_choice(object, STAGES ".condition_set", idle_clock_names, &clock, problem) ||
        !field_choice(object, STAGES ".action", idle_action_names, &action, problem))
        return false;
    *out = (struct idle_stage){clock, action};
    return field_period(object, STAGES ".at", &out->after_ms, problem);
}

bool parse_idle_policy(json_t *object, struct idle_policy *out, struct problem *problem)
{
    json_t *sets = NULL;
    json_t *stages = NULL;
    *out = (struct idle_policy){0};
    if (!parse_wake(object, out, problem) ||
        !field_value(object, SETS, JSON_OBJECT, &sets, problem) ||
        !field_value(object, STAGES, JSON_ARRAY, &stages, problem))
        return false;
    const char *name = NULL;
    json_t *set = NULL;
    json_object_foreach (sets, name, set)
        if (!parse_set(name, set, out, problem))
            return false;
    if (json_array_size(stages) > IDLE_STAGES_MAX)
        return reject_field(problem, STATUS_BAD_REQUEST, STAGES, STAGES " has more than %d entries",
                            IDLE_STAGES_MAX);
    for (; out->stage_count < json_array_size(stages); out->stage_count++)
        if (!parse_stage(json_array_get(stages, out->stage_count), &out->stage[out->stage_count],
                         problem))
            return false;
    return true;
}

bool parse_idle_fields(const json_t *body, struct idle_policy *out, bool *given,
                       struct problem *problem)
{
    static const char *const actions[] = {"suspend", "delete", NULL};
    int64_t timeout_ms = 0;
    int action = -1;
    json_t *policy = NULL;
    if (!field_seconds(body, "idle_timeout", &timeout_ms, problem) ||
        !field_choice(body, "idle_action", actions, &action, problem) ||
        !field_value(body, "auto_lifecycle", JSON_OBJECT, &policy, problem))
        return false;
    if (policy && (timeout_ms || action >= 0))
        return reject_field(problem, STATUS_BAD_REQUEST, "auto_lifecycle",
                            "give auto_lifecycle, or idle_timeout and idle_action, not both");
    if (action >= 0 && !timeout_ms)
        return reject_field(problem, STATUS_BAD_REQUEST, "idle_action",
                            "idle_action needs an idle_timeout");
    *given = policy || timeout_ms;
    if (policy)
        return parse_idle_policy(policy, out, problem);
    *out = idle_policy_simple(timeout_ms, action == 1 ? IDLE_DELETE : IDLE_SUSPEND);
    return true;
}

json_t *render_idle_policy(const struct idle_policy *policy)
{
    json_t *causes = json_array();
    json_t *sets = json_object();
    json_t *stages = json_array();
    if (policy->wake_on_access)
        json_array_append_new(causes, json_string("access"));
    if (policy->wake_on_command)
        json_array_append_new(causes, json_string("command"));
    for (enum idle_clock clock = 0; clock < IDLE_CLOCK_COUNT; clock++) {
        int64_t extension_ms = clock == IDLE_GUEST ? policy->guest_extension_ms : 0;
        if (policy->declared[clock])
            json_object_set_new(sets, idle_clock_names[clock],
                                json_pack("{ss ss* so*}", "kind", set_forms[clock].kind,
                                          "activity_source", set_forms[clock].source,
                                          "max_guest_idle_extension",
                                          extension_ms ? duration_render(extension_ms) : NULL));
    }
    for (size_t i = 0; i < policy->stage_count; i++) {
        const struct idle_stage *stage = &policy->stage[i];
        json_array_append_new(stages, json_pack("{ss so ss}", "condition_set",
                                                idle_clock_names[stage->clock], "at",
                                                duration_render(stage->after_ms), "action",
                                                idle_action_names[stage->action]));
    }
    return json_pack("{s{so} so so}", "wake", "on", causes, "condition_sets", sets, "stages",
                     stages);
}

void render_idle_timeout(json_t *object, const struct sandbox *sandbox)
{
    const struct idle_policy policy = idle_policy_of(sandbox);
    const struct idle_stage *stage = idle_policy_timeout(&policy);
    json_object_update_new(
        object, json_pack("{so so ss?}", "expires_at",
                          render_time(stage ? idle_stage_time(sandbox, &policy, stage) : 0),
                          "idle_timeout", duration_render(stage ? stage->after_ms : 0),
                          "idle_action", stage ? idle_action_names[stage->action] : NULL));
}
