#include "store/records.h"

const char *const sandbox_state_names[SANDBOX_STATE_COUNT] = {
    [SANDBOX_NONE] = "",
    [SANDBOX_CREATING] = "creating",
    [SANDBOX_RUNNING] = "running",
    [SANDBOX_PAUSING] = "pausing",
    [SANDBOX_PAUSED] = "paused",
    [SANDBOX_RESUMING] = "resuming",
    [SANDBOX_SUSPENDING] = "suspending",
    [SANDBOX_SUSPENDED] = "suspended",
    [SANDBOX_RESTORING] = "restoring",
    [SANDBOX_STOPPING] = "stopping",
    [SANDBOX_STOPPED] = "stopped",
    [SANDBOX_STARTING] = "starting",
    [SANDBOX_MIGRATING] = "migrating",
    [SANDBOX_FAILED] = "failed",
    [SANDBOX_DELETING] = "deleting",
    [SANDBOX_DELETED] = "deleted",
};

const char *const verb_names[VERB_COUNT] = {
    [VERB_CREATE] = "create",
    [VERB_PAUSE] = "pause",
    [VERB_SUSPEND] = "suspend",
    [VERB_WAKE] = "wake",
    [VERB_DELETE] = "delete",
    [VERB_UPDATE] = "update",
    [VERB_RESUME] = "resume",
    [VERB_RESTORE] = "restore",
    [VERB_START] = "start",
    [VERB_STOP] = "stop",
    [VERB_KILL] = "kill",
    [VERB_CHECKPOINT] = "checkpoint",
    [VERB_ROLLBACK] = "rollback",
    [VERB_FORK] = "fork",
    [VERB_ENABLE_SNAPSHOTS] = "enable_snapshots",
    [VERB_DISABLE_SNAPSHOTS] = "disable_snapshots",
    [VERB_MIGRATE] = "migrate",
};

const char *const trigger_names[TRIGGER_COUNT] = {
    [TRIGGER_REQUEST] = "request",       [TRIGGER_IDLE] = "idle_policy",
    [TRIGGER_LIFETIME] = "max_lifetime", [TRIGGER_ACCESS] = "access",
    [TRIGGER_SCHEDULE] = "schedule",     [TRIGGER_FORK] = "fork",
    [TRIGGER_DEADLINE] = "deadline",     [TRIGGER_DRAIN] = "drain",
};

const char *const operation_state_names[OPERATION_STATE_COUNT] = {
    [OPERATION_QUEUED] = "queued",       [OPERATION_RUNNING] = "running",
    [OPERATION_SUCCEEDED] = "succeeded", [OPERATION_FAILED] = "failed",
    [OPERATION_CANCELED] = "canceled",
};

struct resources resources_or(struct resources chosen, struct resources fallback)
{
    return (struct resources){chosen.vcpus ? chosen.vcpus : fallback.vcpus,
                              chosen.memory_mib ? chosen.memory_mib : fallback.memory_mib,
                              chosen.disk_mib ? chosen.disk_mib : fallback.disk_mib};
}

static json_t *amount_or_nothing(uint32_t amount)
{
    return amount ? json_integer(amount) : NULL;
}

json_t *resources_to_json(struct resources resources)
{
    return json_pack("{so* so* so*}", "vcpu", amount_or_nothing(resources.vcpus), "memory_mib",
                     amount_or_nothing(resources.memory_mib), "disk_mib",
                     amount_or_nothing(resources.disk_mib));
}

static uint32_t amount_at(const json_t *object, const char *key)
{
    return (uint32_t)json_integer_value(json_object_get(object, key));
}

struct resources resources_from_json(const json_t *object)
{
    return (struct resources){amount_at(object, "vcpu"), amount_at(object, "memory_mib"),
                              amount_at(object, "disk_mib")};
}

void sandbox_free(struct sandbox *sandbox)
{
    json_decref(sandbox->env);
    json_decref(sandbox->metadata);
    json_decref(sandbox->network_policy);
    json_decref(sandbox->idle_policy);
    json_decref(sandbox->ingress);
    sandbox->env = sandbox->metadata = sandbox->network_policy = sandbox->idle_policy = NULL;
    sandbox->ingress = NULL;
}
