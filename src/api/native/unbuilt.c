#include "api/native/unbuilt.h"

#include "api/native/fields.h"

static bool unsupported(const char *name, const char *fact, struct problem *problem)
{
    return reject_field(problem, STATUS_BAD_REQUEST, name, "this %s is not supported: %s", name,
                        fact);
}

static bool check_idle_policy(const json_t *body, struct problem *problem)
{
    static const char fact[] = "sandboxes do not pause, wake or end by themselves";
    static const char *const actions[] = {"suspend", "delete", NULL};
    uint64_t timeout_ms = 0;
    int action = -1;
    json_t *policy = NULL;
    json_t *wake = NULL;
    json_t *triggers = NULL;
    json_t *stages = NULL;
    if (!field_duration(body, "idle_timeout", &timeout_ms, problem) ||
        !field_choice(body, "idle_action", actions, &action, problem) ||
        !field_value(body, "auto_lifecycle", JSON_OBJECT, &policy, problem) ||
        !field_value(policy, "auto_lifecycle.wake", JSON_OBJECT, &wake, problem) ||
        !field_value(wake, "auto_lifecycle.wake.on", JSON_ARRAY, &triggers, problem) ||
        !field_value(policy, "auto_lifecycle.stages", JSON_ARRAY, &stages, problem))
        return false;
    if (timeout_ms || action >= 0)
        return unsupported(timeout_ms ? "idle_timeout" : "idle_action", fact, problem);
    return (!json_array_size(triggers) && !json_array_size(stages)) ||
           unsupported("auto_lifecycle", fact, problem);
}

bool refuse_unbuilt(const json_t *body, struct problem *problem)
{
    json_t *mounts = NULL;
    return check_idle_policy(body, problem) &&
           field_value(body, "volume_mounts", JSON_ARRAY, &mounts, problem) &&
           (!json_array_size(mounts) ||
            unsupported("volume_mounts", "there are no volumes", problem));
}
