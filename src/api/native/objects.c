#include "api/native/objects.h"

#include "api/duration.h"
#include "api/native/idle_policy.h"
#include "api/problem.h"
#include "api/render.h"
#include "base/base64.h"
#include "base/text.h"
#include "control/deadline.h"
#include "control/network.h"

static json_t *text_or_null(const char *text)
{
    return text[0] ? json_repaired_string(text_slice(text)) : json_null();
}

static json_t *bytes_or_null(struct slice bytes)
{
    return bytes.size ? json_repaired_string(bytes) : json_null();
}

static json_t *amount_or_null(uint32_t amount)
{
    return amount ? json_integer(amount) : json_null();
}

json_t *render_resources(const struct resources *resources)
{
    return json_pack("{so so so}", "vcpu", amount_or_null(resources->vcpus), "memory_mib",
                     amount_or_null(resources->memory_mib), "disk_mib",
                     amount_or_null(resources->disk_mib));
}

static json_t *render_condition(const char *type, const char *status, const char *reason,
                                json_t *message)
{
    return json_pack("{ss ss ss so}", "condition_type", type, "status", status, "reason", reason,
                     "message", message);
}

static json_t *render_conditions(const struct sandbox *sandbox)
{
    const char *state = sandbox_state_names[sandbox->state];
    bool placed = sandbox->node_id[0];
    return json_pack(
        "[oo]",
        render_condition("ready", sandbox->state == SANDBOX_RUNNING ? "true" : "false", state,
                         json_sprintf("the sandbox's state is %s", state)),
        render_condition("network_ready", placed ? "true" : "unknown",
                         placed ? "placed" : "not_placed",
                         json_sprintf("the sandbox is %s a node", placed ? "on" : "not on")));
}

static void set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

json_t *render_digest(const char *digest)
{
    return digest[0] ? json_sprintf("sha256:%s", digest) : json_null();
}

static json_t *render_periodic(const struct periodic *periodic)
{
    return periodic->interval_ms
               ? json_pack("{so sI}", "interval", duration_render(periodic->interval_ms), "keep",
                           (json_int_t)periodic->keep)
               : json_null();
}

static json_t *render_deadline(const struct sandbox *sandbox)
{
    enum verb verb = VERB_COUNT;
    int64_t at = deadline_next(sandbox, &verb);
    return at ? json_pack("{so ss}", "at", render_time(at), "action", verb_names[verb])
              : json_null();
}

json_t *render_sandbox(const struct sandbox *sandbox, bool in_cluster)
{
    bool failed = sandbox->state == SANDBOX_FAILED;
    const struct idle_policy idle_policy = idle_policy_of(sandbox);
    json_t *out = json_object();
    set(out, "id", json_string(sandbox->id));
    set(out, "name", text_or_null(sandbox->name));
    set(out, "state", json_string(sandbox_state_names[sandbox->state]));
    set(out, "failure_code", text_or_null(failed ? "runtime_failure" : ""));
    set(out, "failure_message", text_or_null(failed ? sandbox->failure : ""));
    set(out, "conditions", render_conditions(sandbox));
    set(out, "template", json_string(sandbox->template_reference));
    set(out, "template_digest", render_digest(sandbox->template_digest));
    set(out, "runtime", text_or_null(sandbox->runtime));
    set(out, "resources", render_resources(&sandbox->requested));
    set(out, "allocated", render_resources(&sandbox->allocated));
    set(out, "metadata", json_incref(sandbox->metadata));
    set(out, "network_policy", sandbox_policy(sandbox));
    set(out, "network_policy_inherited", json_boolean(!json_is_object(sandbox->network_policy)));
    set(out, "created_at", render_time(sandbox->created_at));
    set(out, "updated_at", render_time(sandbox->updated_at));
    render_idle_timeout(out, sandbox);
    set(out, "auto_lifecycle", render_idle_policy(&idle_policy));
    set(out, "max_lifetime", duration_render(sandbox->lifetime_ms));
    set(out, "delete_at", render_time(idle_delete_time(sandbox)));
    set(out, "deadline", render_deadline(sandbox));
    set(out, "periodic_snapshots", render_periodic(&sandbox->periodic));
    set(out, "parent_id", text_or_null(sandbox->parent_id));
    set(out, "snapshot_id", text_or_null(sandbox->checkpoint_id));
    if (in_cluster)
        set(out, "node_id", text_or_null(sandbox->node_id));
    return out;
}

json_t *render_snapshot(const struct checkpoint *checkpoint)
{
    bool ready = checkpoint->state == CHECKPOINT_READY;
    json_t *out = json_object();
    set(out, "id", json_string(checkpoint->id));
    set(out, "sandbox_id", json_string(checkpoint->sandbox_id));
    set(out, "snapshot_type", json_string(checkpoint->has_memory ? "full" : "disk"));
    set(out, "state", json_string(checkpoint_state_names[checkpoint->state]));
    set(out, "label", text_or_null(checkpoint->name));
    set(out, "retention_tier", json_string(checkpoint_tier_names[checkpoint->tier]));
    set(out, "size_bytes", ready ? json_integer(checkpoint->size) : json_null());
    set(out, "resources", render_resources(&checkpoint->resources));
    set(out, "template", json_string(checkpoint->template_reference));
    set(out, "template_digest", render_digest(checkpoint->template_digest));
    set(out, "failure_reason", json_null());
    set(out, "created_at", render_time(checkpoint->created_at));
    return out;
}

static json_t *render_kind(const struct operation *operation)
{
    if (operation->verb == VERB_ENABLE_SNAPSHOTS)
        return json_string("enable_sandbox_snapshots");
    if (operation->verb == VERB_DISABLE_SNAPSHOTS)
        return json_string("disable_sandbox_snapshots");
    return json_sprintf("%s_sandbox", verb_names[operation->verb]);
}

static const char *snapshot_taken(const struct operation *operation)
{
    return operation->verb == VERB_CHECKPOINT ? operation->checkpoint_id : NULL;
}

static json_t *render_fork_result(const struct names *children)
{
    json_t *results = json_array();
    for (size_t i = 0; i < children->count; i++)
        json_array_append_new(results, json_pack("{ss}", "sandbox_id", children->name[i]));
    return json_pack("{ss so}", "type", "fork", "results", results);
}

static json_t *render_result(const struct operation *operation, const struct names *children)
{
    if (operation->verb == VERB_FORK)
        return render_fork_result(children);
    bool create = operation->verb == VERB_CREATE;
    json_t *response =
        create ? json_null() : json_pack("{sb}", "already_completed", operation->already_done);
    return json_pack("{ss ss ss ss? so ss*}", "type", "sandbox", "sandbox_id",
                     operation->sandbox_id, "state", sandbox_state_names[operation->outcome],
                     "action",
                     create || operation->verb == VERB_UPDATE ? NULL : verb_names[operation->verb],
                     "controller_response", response, "snapshot_id", snapshot_taken(operation));
}

static json_t *render_terminal_error(const struct operation *operation)
{
    json_t *out =
        json_pack("{ss so so}", "operation_id", operation->id, "kind", render_kind(operation),
                  "message", json_repaired_string(text_slice(operation->refusal.error.text)));
    render_facts(out, &operation->refusal, operation->sandbox_id);
    return out;
}

json_t *render_operation(const struct operation *operation, const struct names *children)
{
    const char *state = operation_state_names[operation->state];
    bool succeeded = operation->state == OPERATION_SUCCEEDED;
    bool failed = operation_finished(operation) && !succeeded;
    int64_t updated_at = MAX_OF(operation->created_at, operation->started_at);
    json_t *out = json_object();
    set(out, "id", json_string(operation->id));
    set(out, "kind", render_kind(operation));
    set(out, "state", json_string(state));
    set(out, "trigger", json_string(trigger_names[operation->trigger]));
    set(out, "target_type", json_string("sandbox"));
    set(out, "target_id", json_string(operation->sandbox_id));
    set(out, "progress_message", json_sprintf("%s %s", verb_names[operation->verb], state));
    set(out, "terminal_error_code",
        text_or_null(failed ? problem_operation_code(&operation->refusal) : ""));
    set(out, "terminal_error", failed ? render_terminal_error(operation) : json_null());
    set(out, "result", succeeded ? render_result(operation, children) : json_null());
    set(out, "created_at", render_time(operation->created_at));
    set(out, "started_at", render_time(operation->started_at));
    set(out, "completed_at", render_time(operation->completed_at));
    set(out, "updated_at", render_time(MAX_OF(updated_at, operation->completed_at)));
    return out;
}

json_t *render_accepted(const struct operation *operation, json_t *ended)
{
    return json_pack("{ss ss ss* so*}", "operation_id", operation->id, "sandbox_id",
                     operation->sandbox_id, "snapshot_id", snapshot_taken(operation), "operation",
                     ended);
}

json_t *render_event(const struct operation *operation, const struct event *event)
{
    static const char *const names[] = {[EVENT_CREATED] = "created",
                                        [EVENT_CLAIMED] = "claimed",
                                        [EVENT_REQUEUED] = "requeued",
                                        [EVENT_ENDED] = "completed"};
    const char *name = names[event->type];
    const char *state = operation_state_names[operation->state];
    json_t *facts = json_pack("{so ss ss}", "kind", render_kind(operation), "sandbox_id",
                              operation->sandbox_id, "trigger", trigger_names[operation->trigger]);
    if (event->type == EVENT_ENDED)
        set(facts, "state", json_string(state));
    if (event->type == EVENT_ENDED && operation->state != OPERATION_SUCCEEDED) {
        name = state;
        set(facts, "error", render_terminal_error(operation));
    }
    return json_pack("{ss sI so so so}", "operation_id", operation->id, "sequence",
                     (json_int_t)event->sequence, "event_type", json_sprintf("operation.%s", name),
                     "event", facts, "created_at", render_time(event->time));
}

/* The bytes are the guest's, so the count is bounded here as well. */
static json_t *render_argv(struct slice argv)
{
    json_t *out = json_array();
    for (struct reader rest = rd_start(argv);
         rest.left && json_array_size(out) < COMMAND_MAX_ARGUMENTS;)
        json_array_append_new(out, json_repaired_string(rd_string(&rest)));
    return out;
}

json_t *render_process(const struct process_info *process)
{
    const struct process_exit *exit = &process->exit;
    json_t *out = json_object();
    set(out, "process_id", json_repaired_string(text_slice(process->id)));
    set(out, "pid", json_integer(process->pid));
    set(out, "command", render_argv(process->argv));
    set(out, "cwd", bytes_or_null(process->cwd));
    set(out, "user", bytes_or_null(process->user));
    set(out, "tag", bytes_or_null(process->tag));
    if (exit->how == PROCESS_RUNNING)
        return out;
    set(out, "state", json_string("exited"));
    set(out, "exit_code", json_integer(exit->code));
    set(out, "exit_status", json_string(render_exit_status(exit)));
    if (exit->signal)
        set(out, "signal", json_integer(exit->signal));
    if (exit->ended_at_ms)
        set(out, "ended_at", render_time(exit->ended_at_ms));
    render_exit_cause(out, exit);
    return out;
}

static json_t *render_output(const struct buf *output, bool base64)
{
    if (!base64)
        return json_repaired_string(buf_slice(output));
    autobuf struct buf text = {0};
    base64_encode(&text, buf_slice(output));
    return json_stringn_nocheck(buf_text(&text), text.size);
}

json_t *render_exec_result(const struct exec_result *result, bool base64)
{
    json_t *out = json_object();
    set(out, "process_id", json_string(result->process_id));
    set(out, "exit_code", json_integer(result->exit.code));
    set(out, "status", json_string(render_exit_status(&result->exit)));
    set(out, "stdout", render_output(&result->out, base64));
    set(out, "stderr", render_output(&result->err, base64));
    set(out, "output_truncated", json_boolean(result->truncated));
    render_exit_cause(out, &result->exit);
    return out;
}
