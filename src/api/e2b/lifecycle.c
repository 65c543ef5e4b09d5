/* One sandbox, from its create to its kill. E2B's pause is a suspend, or without memory a stop. */
#include "api/e2b/objects.h"
#include "api/e2b/requests.h"
#include "base/text.h"
#include "control/stats.h"
#include "control/update.h"

static bool get_sandbox(struct e2b_call *call)
{
    autosandbox struct sandbox sandbox = {0};
    return e2b_load_sandbox(call, &sandbox) &&
           e2b_respond(
               call, STATUS_OK,
               e2b_render_detail(call->settings, &sandbox, call->caller.role >= ROLE_MEMBER));
}

static bool submit_verb(struct e2b_call *call, enum verb verb, struct wait patience,
                        struct operation *out)
{
    return control_change(call->control, &call->caller, call->sandbox_id, verb,
                          &(struct submission){.patience = patience}, out, &call->problem.why);
}

static bool kill_sandbox(struct e2b_call *call)
{
    autosandbox struct sandbox sandbox = {0};
    struct operation operation;
    return e2b_load_sandbox(call, &sandbox) &&
           submit_verb(call, VERB_DELETE, e2b_wait(call), &operation) &&
           (!operation_finished(&operation) || e2b_succeeded(call, &operation)) &&
           e2b_respond(call, STATUS_NO_CONTENT, NULL);
}

static bool check_guest_answers(struct e2b_call *call)
{
    struct refusal why = {0};
    struct sandbox_stats stats;
    return control_get_stats(call->control, &call->caller, call->sandbox_id, &stats, e2b_wait(call),
                             &why) ||
           !text_equal(why.reason, REASON_UNREACHABLE) ||
           reject(&call->problem, STATUS_UNAVAILABLE,
                  "the guest does not answer, so the sandbox was left running");
}

static bool reject_paused_already(struct e2b_call *call)
{
    return reject(&call->problem, STATUS_CONFLICT, "the sandbox is already paused");
}

static bool pause_sandbox(struct e2b_call *call)
{
    json_auto_t *body = NULL;
    autosandbox struct sandbox sandbox = {0};
    struct operation operation;
    bool memory = true, strict = false;
    if (!e2b_read_json(call, &body) || !field_flag(body, "memory", &memory, &call->problem) ||
        !field_flag(body, "requireHealthyGuest", &strict, &call->problem) ||
        !e2b_load_sandbox(call, &sandbox))
        return false;
    /* Another pause must not take the memory that the first one kept. */
    if (sandbox.desired != SANDBOX_RUNNING)
        return reject_paused_already(call);
    return (!strict || check_guest_answers(call)) &&
           submit_verb(call, memory ? VERB_SUSPEND : VERB_STOP, e2b_wait(call), &operation) &&
           e2b_succeeded(call, &operation) &&
           (!operation.already_done || reject_paused_already(call)) &&
           e2b_respond(call, STATUS_NO_CONTENT, NULL);
}

struct resumption {
    int64_t run_ms;
    bool memory;
    struct resources shape;
};

static bool read_resumption(struct e2b_call *call, int64_t default_ms, struct resumption *out)
{
    json_auto_t *body = NULL;
    *out = (struct resumption){default_ms, true};
    return e2b_read_json(call, &body) &&
           e2b_parse_seconds(body, "timeout", &out->run_ms, &call->problem) &&
           field_flag(body, "memory", &out->memory, &call->problem) &&
           e2b_parse_shape(body, &out->shape, &call->problem) &&
           (!json_is_true(json_object_get(body, "autoPause")) ||
            reject_unsupported(&call->problem, "setting autoPause after the create"));
}

static bool has_memory(const struct sandbox *sandbox)
{
    return sandbox->desired == SANDBOX_PAUSED || sandbox->desired == SANDBOX_SUSPENDED;
}

static bool same_size(struct resources a, struct resources b)
{
    return a.vcpus == b.vcpus && a.memory_mib == b.memory_mib;
}

/* For its next boot. */
static bool set_size(struct e2b_call *call, struct resources size, struct refusal *why)
{
    struct operation operation;
    return control_update(call->control, &call->caller, call->sandbox_id,
                          &(struct sandbox_update){.resources = {size.vcpus, size.memory_mib}},
                          &(struct submission){.patience = wait_for(0)}, &operation, why);
}

/* The stop saves what the guest had not synced. The kill is for a guest that is past doing that. */
static bool drop_memory(struct e2b_call *call)
{
    struct operation operation;
    return submit_verb(call, VERB_STOP, wait_for(0), &operation) &&
           submit_verb(call, VERB_KILL, wait_for(0), &operation);
}

/* A start would give up memory that cannot be restored, without being asked to. */
static enum verb verb_that_keeps_memory(enum sandbox_state state)
{
    if (state == SANDBOX_STOPPED || state == SANDBOX_FAILED)
        return VERB_START;
    return state == SANDBOX_PAUSED ? VERB_RESUME : VERB_RESTORE;
}

static bool submit_run(struct e2b_call *call, enum verb verb, int64_t run_ms, struct operation *out)
{
    const struct submission submission = e2b_submission(call);
    return control_start_for(call->control, &call->caller, call->sandbox_id, verb, run_ms,
                             &submission, out, &call->problem.why);
}

static bool run_again(struct e2b_call *call, const struct sandbox *sandbox,
                      const struct resumption *asked, struct operation *out)
{
    bool rests = sandbox->desired != SANDBOX_RUNNING;
    if (!asked->memory)
        return (!rests || drop_memory(call)) && submit_run(call, VERB_START, asked->run_ms, out);
    enum verb guess = verb_that_keeps_memory(rests ? sandbox->desired : sandbox->state);
    if (!submit_run(call, guess, asked->run_ms, out))
        return false;
    /* The operations ahead of it may have left the sandbox in another state than expected. */
    enum verb fitting = verb_that_keeps_memory(out->origin);
    return out->state != OPERATION_FAILED || fitting == guess ||
           submit_run(call, fitting, asked->run_ms, out);
}

static bool resume(struct e2b_call *call, const struct sandbox *sandbox,
                   const struct resumption *asked)
{
    const struct resources planned = resources_or(sandbox->requested, sandbox->allocated);
    bool restores = asked->memory && has_memory(sandbox);
    if (restores && !same_size(resources_or(asked->shape, sandbox->allocated), sandbox->allocated))
        return reject_unsupported(&call->problem,
                                  "a new cpuCount or memoryMB without a reboot (memory: false)");
    bool resizes = !restores && sandbox->desired != SANDBOX_RUNNING &&
                   !same_size(resources_or(asked->shape, planned), planned);
    if (resizes && !set_size(call, asked->shape, &call->problem.why))
        return false;
    struct operation operation;
    bool accepted = run_again(call, sandbox, asked, &operation);
    /* Or a size that the host has no room for would fail every later connect too. */
    if (resizes && (!accepted || operation.state == OPERATION_FAILED))
        IGNORE(set_size(call, planned, &(struct refusal){0}));
    return accepted && e2b_succeeded(call, &operation) &&
           e2b_respond(call,
                       e2b_state_of(sandbox) == E2B_PAUSED || !operation.already_done
                           ? STATUS_CREATED
                           : STATUS_OK,
                       e2b_render_access(call->settings, sandbox));
}

static bool connect_sandbox(struct e2b_call *call)
{
    autosandbox struct sandbox sandbox = {0};
    struct resumption asked;
    struct refusal overtaken = {0};
    if (!read_resumption(call, E2B_TIMEOUT_MS, &asked) || !e2b_load_sandbox(call, &sandbox))
        return false;
    if (sandbox.state == SANDBOX_RUNNING &&
        control_change_deadline(call->control, &call->caller, sandbox.id, DEADLINE_EXTEND,
                                asked.run_ms, &overtaken))
        return e2b_respond(call, STATUS_OK, e2b_render_access(call->settings, &sandbox));
    return resume(call, &sandbox, &asked);
}

static bool resume_sandbox(struct e2b_call *call)
{
    autosandbox struct sandbox sandbox = {0};
    struct resumption asked;
    return read_resumption(call, E2B_V1_TIMEOUT_MS, &asked) && e2b_load_sandbox(call, &sandbox) &&
           (e2b_state_of(&sandbox) == E2B_PAUSED ||
            reject(&call->problem, STATUS_CONFLICT, "the sandbox is already running")) &&
           resume(call, &sandbox, &asked);
}

static bool change_deadline(struct e2b_call *call, enum deadline_change change, int64_t duration_ms)
{
    autosandbox struct sandbox sandbox = {0};
    struct refusal *why = &call->problem.why;
    if (!e2b_load_sandbox(call, &sandbox))
        return false;
    if (control_change_deadline(call->control, &call->caller, sandbox.id, change, duration_ms, why))
        return e2b_respond(call, STATUS_NO_CONTENT, NULL);
    /* These routes have no other status for it. */
    return text_equal(why->reason, REASON_NOT_RUNNING) && why->state != SANDBOX_DELETING &&
           reject(&call->problem, STATUS_NOT_FOUND,
                  "the sandbox is paused: connect resumes it, and takes a timeout");
}

static bool set_timeout(struct e2b_call *call)
{
    json_auto_t *body = NULL;
    int64_t run_ms = 0;
    return e2b_read_json(call, &body) && field_required(body, "timeout", &call->problem) &&
           e2b_parse_seconds(body, "timeout", &run_ms, &call->problem) &&
           change_deadline(call, DEADLINE_SET, run_ms);
}

static bool refresh_sandbox(struct e2b_call *call)
{
    json_auto_t *body = NULL;
    int64_t run_ms = E2B_V1_TIMEOUT_MS;
    return e2b_read_json(call, &body) &&
           e2b_parse_seconds(body, "duration", &run_ms, &call->problem) &&
           change_deadline(call, DEADLINE_EXTEND, run_ms);
}

static bool set_retention(struct e2b_call *call)
{
    json_auto_t *body = NULL;
    int64_t retention_ms = 0;
    return e2b_read_json(call, &body) && e2b_parse_retention(body, &retention_ms, &call->problem) &&
           change_deadline(call, DEADLINE_RETAIN, retention_ms);
}

const struct e2b_route e2b_lifecycle_routes[] = {
    {"GET", "/sandboxes/{sandbox}", get_sandbox},
    {"DELETE", "/sandboxes/{sandbox}", kill_sandbox},
    {"POST", "/sandboxes/{sandbox}/pause", pause_sandbox},
    {"POST", "/sandboxes/{sandbox}/connect", connect_sandbox},
    {"POST", "/v2/sandboxes/{sandbox}/connect", connect_sandbox},
    {"POST", "/sandboxes/{sandbox}/resume", resume_sandbox},
    {"POST", "/sandboxes/{sandbox}/timeout", set_timeout},
    {"POST", "/sandboxes/{sandbox}/refreshes", refresh_sandbox},
    {"PUT", "/sandboxes/{sandbox}/paused-retention", set_retention},
    {0},
};
