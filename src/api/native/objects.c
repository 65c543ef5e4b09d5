#include "api/native/objects.h"

#include "api/native/problem.h"
#include "api/render.h"
#include "base/base64.h"
#include "base/text.h"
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

json_t *render_sandbox(const struct sandbox *sandbox)
{
    bool failed = sandbox->state == SANDBOX_FAILED;
    const char *digest = sandbox->template_digest;
    json_t *out = json_object();
    set(out, "id", json_string(sandbox->id));
    set(out, "name", text_or_null(sandbox->name));
    set(out, "state", json_string(sandbox_state_names[sandbox->state]));
    set(out, "failure_code", text_or_null(failed ? "runtime_failure" : ""));
    set(out, "failure_message", text_or_null(failed ? sandbox->failure : ""));
    set(out, "conditions", render_conditions(sandbox));
    set(out, "template", json_string(sandbox->template_reference));
    set(out, "template_digest", digest[0] ? json_sprintf("sha256:%s", digest) : json_null());
    set(out, "runtime", text_or_null(sandbox->runtime));
    set(out, "resources", render_resources(&sandbox->requested));
    set(out, "allocated", render_resources(&sandbox->allocated));
    set(out, "metadata", json_incref(sandbox->metadata));
    set(out, "network_policy", sandbox_policy(sandbox));
    set(out, "network_policy_inherited", json_boolean(!json_is_object(sandbox->network_policy)));
    set(out, "created_at", render_time(sandbox->created_at));
    set(out, "updated_at", render_time(sandbox->updated_at));
    set(out, "expires_at", json_null());
    set(out, "idle_timeout", json_null());
    set(out, "idle_action", json_null());
    return out;
}

static json_t *render_kind(const struct operation *operation)
{
    return json_sprintf("%s_sandbox", verb_names[operation->verb]);
}

static json_t *render_result(const struct operation *operation)
{
    bool create = operation->verb == VERB_CREATE;
    json_t *response =
        create ? json_null() : json_pack("{sb}", "already_completed", operation->already_done);
    return json_pack("{ss ss ss ss? so}", "type", "sandbox", "sandbox_id", operation->sandbox_id,
                     "state", sandbox_state_names[operation->outcome], "action",
                     create || operation->verb == VERB_UPDATE ? NULL : verb_names[operation->verb],
                     "controller_response", response);
}

static json_t *render_terminal_error(const struct operation *operation)
{
    json_t *out =
        json_pack("{ss so so}", "operation_id", operation->id, "kind", render_kind(operation),
                  "message", json_repaired_string(text_slice(operation->refusal.error.text)));
    render_facts(out, &operation->refusal, operation->sandbox_id);
    return out;
}

json_t *render_operation(const struct operation *operation)
{
    const char *state = operation_state_names[operation->state];
    bool succeeded = operation->state == OPERATION_SUCCEEDED;
    bool failed = operation_finished(operation) && !succeeded;
    int64_t updated_at = MAX_OF(operation->created_at, operation->started_at);
    json_t *out = json_object();
    set(out, "id", json_string(operation->id));
    set(out, "kind", render_kind(operation));
    set(out, "state", json_string(state));
    set(out, "target_type", json_string("sandbox"));
    set(out, "target_id", json_string(operation->sandbox_id));
    set(out, "progress_message", json_sprintf("%s %s", verb_names[operation->verb], state));
    set(out, "terminal_error_code",
        text_or_null(failed ? problem_operation_code(&operation->refusal) : ""));
    set(out, "terminal_error", failed ? render_terminal_error(operation) : json_null());
    set(out, "result", succeeded ? render_result(operation) : json_null());
    set(out, "created_at", render_time(operation->created_at));
    set(out, "started_at", render_time(operation->started_at));
    set(out, "completed_at", render_time(operation->completed_at));
    set(out, "updated_at", render_time(MAX_OF(updated_at, operation->completed_at)));
    return out;
}

/* The bytes are the guest's, so the count is bounded here as well. */
static json_t *render_argv(struct slice argv)
{
    json_t *out = json_array();
    struct reader reader = rd_start(argv);
    while (reader.left && json_array_size(out) < COMMAND_MAX_ARGUMENTS) {
        size_t size = strnlen((const char *)reader.at, reader.left);
        json_array_append_new(out, json_repaired_string(rd_take(&reader, size)));
        rd_take(&reader, MIN_OF(reader.left, 1));
    }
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
