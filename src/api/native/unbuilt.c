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

static bool check_network_policy(const json_t *body, struct problem *problem)
{
    static const char *const versions[] = {"v1", NULL};
    static const char *const actions[] = {"deny", "allow", NULL};
    static const char *const switches[] = {"off", "on", NULL};
    json_t *policy = NULL;
    if (!field_value(body, "network_policy", JSON_OBJECT, &policy, problem))
        return false;
    if (!policy)
        return true;
    int version = 0;
    int allows = 0;
    int intercepts = 0;
    json_t *egress = NULL;
    json_t *allowed = NULL;
    json_t *denied = NULL;
    json_t *credentials = NULL;
    if (!field_choice(policy, "network_policy.version", versions, &version, problem) ||
        !field_choice(policy, "network_policy.tls_interception", switches, &intercepts, problem) ||
        !field_value(policy, "network_policy.network_credential_rules", JSON_ARRAY, &credentials,
                     problem) ||
        !field_required(policy, "network_policy.egress", problem) ||
        !field_value(policy, "network_policy.egress", JSON_OBJECT, &egress, problem) ||
        !field_required(egress, "network_policy.egress.default_action", problem) ||
        !field_choice(egress, "network_policy.egress.default_action", actions, &allows, problem) ||
        !field_value(egress, "network_policy.egress.allow", JSON_ARRAY, &allowed, problem) ||
        !field_value(egress, "network_policy.egress.deny", JSON_ARRAY, &denied, problem))
        return false;
    size_t known = 1 + !!json_object_get(egress, "allow") + !!json_object_get(egress, "deny");
    if (json_object_size(egress) > known)
        return reject_field(problem, STATUS_BAD_SHAPE, "network_policy",
                            "network_policy.egress takes only default_action, allow and deny");
    return (!allows && !intercepts && !json_array_size(allowed) && !json_array_size(credentials)) ||
           unsupported("network_policy", "sandboxes have no network, so all egress is denied",
                       problem);
}

bool refuse_unbuilt(const json_t *body, struct problem *problem)
{
    json_t *mounts = NULL;
    return check_idle_policy(body, problem) && check_network_policy(body, problem) &&
           field_value(body, "volume_mounts", JSON_ARRAY, &mounts, problem) &&
           (!json_array_size(mounts) ||
            unsupported("volume_mounts", "there are no volumes", problem));
}
