/* The routes of sandboxes, their operations, and the server that holds them. */
#include "api/native/objects.h"
#include "api/native/page.h"
#include "api/native/requests.h"

enum {
    CREATE_INLINE_MS = 1000
};

struct wait call_patience(const struct call *call, int64_t wait_ms)
{
    return wait_ms > 0 ? wait_within(call_wait(call), wait_ms) : wait_for(0);
}

bool respond_accepted(struct call *call, const struct operation *operation, bool waited)
{
    json_t *ended = waited && operation_finished(operation) ? render_operation(operation) : NULL;
    return call_respond(call, STATUS_ACCEPTED,
                        json_pack("{ss ss so*}", "operation_id", operation->id, "sandbox_id",
                                  operation->sandbox_id, "operation", ended));
}

bool create_sandbox(struct call *call)
{
    json_auto_t *body = NULL;
    struct sandbox_request request;
    if (!call_read_json(call, &body) || !parse_create(body, &request, &call->problem))
        return false;
    json_auto_t *described = describe_create(&request);
    int64_t wait_ms = call_preferred_wait_ms(call);
    const struct submission submission = {
        call_key(call, described), call_patience(call, wait_ms < 0 ? CREATE_INLINE_MS : wait_ms)};
    struct operation operation;
    return control_create(call->control, &call->caller, &request, &submission, &operation,
                          &call->problem.why) &&
           respond_accepted(call, &operation, true);
}

static bool change_sandbox(struct call *call, enum verb verb)
{
    int64_t wait_ms = call_preferred_wait_ms(call);
    const struct submission submission = {call_key(call, NULL), call_patience(call, wait_ms)};
    struct operation operation;
    return control_change(call->control, &call->caller, call->sandbox_id, verb, &submission,
                          &operation, &call->problem.why) &&
           respond_accepted(call, &operation, wait_ms >= 0);
}

bool delete_sandbox(struct call *call)
{
    return change_sandbox(call, VERB_DELETE);
}

bool pause_sandbox(struct call *call)
{
    return change_sandbox(call, VERB_PAUSE);
}

bool suspend_sandbox(struct call *call)
{
    return change_sandbox(call, VERB_SUSPEND);
}

bool wake_sandbox(struct call *call)
{
    return change_sandbox(call, VERB_WAKE);
}

bool get_operation(struct call *call)
{
    struct operation operation;
    return control_get_operation(call->control, &call->caller, call->operation_id,
                                 call_patience(call, call_preferred_wait_ms(call)), &operation,
                                 &call->problem.why.error) &&
           call_respond(call, STATUS_OK, render_operation(&operation));
}

bool get_sandbox(struct call *call)
{
    autosandbox struct sandbox sandbox = {0};
    return control_get_sandbox(call->control, &call->caller, call->sandbox_id, &sandbox,
                               &call->problem.why.error) &&
           call_respond(call, STATUS_OK, render_sandbox(&sandbox));
}

static bool add_sandbox(void *page, const struct sandbox *sandbox)
{
    return page_add(page, sandbox->id, render_sandbox(sandbox));
}

bool list_sandboxes(struct call *call)
{
    autopage struct page page = {0};
    if (!page_open(call, "sandboxes", &page))
        return false;
    const struct sandbox_filter filter = {.before_id = page.after[0] ? page.after : NULL,
                                          .ref = url_query(&call->exchange->url, "ref"),
                                          .limit = page.limit + 1};
    return control_list_sandboxes(call->control, &call->caller, &filter, add_sandbox, &page,
                                  &call->problem.why.error) &&
           page_respond(call, &page);
}

bool get_info(struct call *call)
{
    struct control_status status = {0};
    control_status(call->control, &status);
    const struct node_usage *usage = &status.usage;
    json_t *memory = json_pack("{sI sI}", "capacity_mib", (json_int_t)usage->memory_capacity_mib,
                               "reserved_mib", (json_int_t)usage->memory_reserved_mib);
    json_t *pool = json_pack("{sI sI sI sI}", "target", (json_int_t)usage->pool_target, "ready",
                             (json_int_t)usage->pool_ready, "hits", (json_int_t)usage->pool_hits,
                             "misses", (json_int_t)usage->pool_misses);
    return call_respond(call, STATUS_OK,
                        json_pack("{ss ss sb si so so}", "version", AIRLOCK_VERSION, "runtime",
                                  status.node.runtime, "emulated", status.node.emulated,
                                  "data_plane_port", call->native->data_plane_port, "memory",
                                  memory, "pool", pool));
}
