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
    [SANDBOX_STOPPED] = "stopped",
    [SANDBOX_FAILED] = "failed",
    [SANDBOX_DELETING] = "deleting",
    [SANDBOX_DELETED] = "deleted",
};

const char *const verb_names[VERB_COUNT] = {
    [VERB_CREATE] = "create", [VERB_PAUSE] = "pause",   [VERB_SUSPEND] = "suspend",
    [VERB_WAKE] = "wake",     [VERB_DELETE] = "delete", [VERB_UPDATE] = "update",
};

const char *const operation_state_names[OPERATION_STATE_COUNT] = {
    [OPERATION_QUEUED] = "queued",       [OPERATION_RUNNING] = "running",
    [OPERATION_SUCCEEDED] = "succeeded", [OPERATION_FAILED] = "failed",
    [OPERATION_CANCELED] = "canceled",
};

const char *const session_state_names[SESSION_STATE_COUNT] = {
    [SESSION_PENDING] = "pending",
    [SESSION_ATTACHING] = "attaching",
    [SESSION_OPEN] = "open",
    [SESSION_CLOSED] = "closed",
};

void sandbox_free(struct sandbox *sandbox)
{
    json_decref(sandbox->env);
    json_decref(sandbox->metadata);
    json_decref(sandbox->network_policy);
    sandbox->env = sandbox->metadata = sandbox->network_policy = NULL;
}

void session_free(struct session *session)
{
    json_decref(session->command);
    session->command = NULL;
}
