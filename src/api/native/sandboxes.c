/* The routes of sandboxes, their operations, and the server that holds them. */
#include "api/native/idle_policy.h"
#include "api/native/objects.h"
#include "api/native/page.h"
#include "api/native/requests.h"
#include "api/native/state_requests.h"
#include "api/telemetry/metrics.h"
#include "base/text.h"

enum {
    CREATE_INLINE_MS = 1000,
    DELETES_MAX = 1000, /* by one request */
};

struct wait call_patience(const struct call *call, int64_t wait_ms)
{
    return wait_ms > 0 ? wait_within(call_wait(call), wait_ms) : wait_for(0);
}

struct submission call_submission(struct call *call, json_t *request)
{
    json_auto_t *described = request;
    int64_t wait_ms = call_preferred_wait_ms(call);
    call->shows_end = wait_ms >= 0;
    return (struct submission){call_key(call, described), call_patience(call, wait_ms)};
}

static bool describe_operation(struct call *call, const struct operation *operation, json_t **out)
{
    autonames struct names children = {0};
    if (operation->verb == VERB_FORK && operation->state == OPERATION_SUCCEEDED &&
        !control_list_children(call->control, operation, &children, &call->problem.why.error))
        return false;
    *out = render_operation(operation, &children);
    return true;
}

bool respond_accepted(struct call *call, const struct operation *operation)
{
    json_t *ended = NULL;
    return (!call->shows_end || !operation_finished(operation) ||
            describe_operation(call, operation, &ended)) &&
           call_respond(call, STATUS_ACCEPTED, render_accepted(operation, ended));
}

bool create_sandbox(struct call *call)
{
    json_auto_t *body = NULL;
    struct sandbox_request request;
    struct idle_policy idle_policy;
    if (!call_read_json(call, &body) || !parse_create(body, &request, &idle_policy, &call->problem))
        return false;
    struct submission submission = call_submission(call, describe_create(&request));
    if (!call->shows_end)
        submission.patience = call_patience(call, CREATE_INLINE_MS);
    call->shows_end = true;
    struct operation operation;
    return control_create(call->control, &call->caller, &request, &submission, &operation,
                          &call->problem.why) &&
           respond_accepted(call, &operation);
}

static bool submit_verb(struct call *call, enum verb verb)
{
    const struct submission submission = call_submission(call, NULL);
    struct operation operation;
    return control_change(call->control, &call->caller, call->sandbox_id, verb, &submission,
                          &operation, &call->problem.why) &&
           respond_accepted(call, &operation);
}

bool delete_sandbox(struct call *call)
{
    return submit_verb(call, VERB_DELETE);
}

/* For a route whose action is a verb's name. */
bool change_sandbox(struct call *call)
{
    enum verb verb = 0;
    while (!text_equal(verb_names[verb], call->route->action))
        verb++;
    return submit_verb(call, verb);
}

bool set_timeout(struct call *call)
{
    json_auto_t *body = NULL;
    int64_t timeout_ms = 0;
    if (!call_read_json(call, &body) || !parse_timeout(body, &timeout_ms, &call->problem))
        return false;
    json_auto_t *described = json_pack("[I]", (json_int_t)timeout_ms);
    const struct request_key key = call_key(call, described);
    autosandbox struct sandbox sandbox = {0};
    if (!control_set_timeout(call->control, &call->caller, call->sandbox_id, timeout_ms, &key,
                             &sandbox, &call->problem.why))
        return false;
    json_t *answer = json_pack("{ss}", "sandbox_id", sandbox.id);
    render_idle_timeout(answer, &sandbox);
    json_object_del(answer, "idle_action");
    return call_respond(call, STATUS_OK, answer);
}

bool get_operation(struct call *call)
{
    struct operation operation;
    json_t *described = NULL;
    return control_get_operation(call->control, &call->caller, call->operation_id,
                                 call_patience(call, call_preferred_wait_ms(call)), &operation,
                                 &call->problem.why.error) &&
           describe_operation(call, &operation, &described) &&
           call_respond(call, STATUS_OK, described);
}

bool get_sandbox(struct call *call)
{
    autosandbox struct sandbox sandbox = {0};
    return control_get_sandbox(call->control, &call->caller, call->sandbox_id, &sandbox,
                               &call->problem.why.error) &&
           call_respond(call, STATUS_OK,
                        render_sandbox(&sandbox, call->native->settings->in_cluster));
}

struct sandbox_listing {
    struct page *page;
    bool in_cluster;
};

static bool add_sandbox(void *context, const struct sandbox *sandbox)
{
    const struct sandbox_listing *listing = context;
    return page_add(listing->page, sandbox->id, render_sandbox(sandbox, listing->in_cluster));
}

#define autofilter __attribute__((cleanup(filter_free)))

static void filter_free(struct sandbox_filter *filter)
{
    names_free(&filter->labels);
}

bool list_sandboxes(struct call *call)
{
    autopage struct page page = {0};
    if (!page_open(call, "sandboxes", &page))
        return false;
    autofilter struct sandbox_filter filter = {.before_id = page.after[0] ? page.after : NULL,
                                               .limit = page.limit + 1};
    struct sandbox_listing listing = {&page, call->native->settings->in_cluster};
    return parse_filter(&call->exchange->url, &filter, &call->problem) &&
           control_list_sandboxes(call->control, &call->caller, &filter, add_sandbox, &listing,
                                  &call->problem.why.error) &&
           page_respond(call, &page);
}

static void add_accepted(void *list, const struct operation *operation)
{
    json_array_append_new(list, render_accepted(operation, NULL));
}

/* A misspelt filter would widen the delete. */
static bool check_delete_filters(struct call *call)
{
    static const char *const known[] = {"label", "state", "template", "parent_id"};
    const struct url *url = &call->exchange->url;
    for (size_t i = 0; i < url->parameter_count; i++) {
        size_t at = 0;
        while (at < COUNT_OF(known) && !text_equal(url->parameter[i].key, known[at]))
            at++;
        if (at == COUNT_OF(known))
            return reject(
                &call->problem, STATUS_BAD_REQUEST,
                "a delete of many sandboxes takes only label, state, template and parent_id");
    }
    return url_query(url, "label") ||
           reject_field(&call->problem, STATUS_BAD_REQUEST, "label",
                        "a delete of many sandboxes needs a label, as in ?label=run=42");
}

bool delete_sandboxes(struct call *call)
{
    autofilter struct sandbox_filter filter = {.limit = DELETES_MAX};
    json_auto_t *accepted = json_array();
    bool more = false;
    return check_delete_filters(call) &&
           parse_filter(&call->exchange->url, &filter, &call->problem) &&
           control_delete_matching(call->control, &call->caller, &filter, add_accepted, accepted,
                                   &more, &call->problem.why) &&
           call_respond(call, STATUS_ACCEPTED,
                        json_pack("{sO sb}", "data", accepted, "more", more));
}

bool get_metrics(struct call *call)
{
    metrics_respond(call->exchange, call->control, true);
    return true;
}

bool get_info(struct call *call)
{
    struct control_status status = {0};
    control_status(call->control, &status);
    const struct node_usage *usage = &status.usage;
    json_auto_t *memory =
        json_pack("{sI sI}", "capacity_mib", (json_int_t)usage->memory_capacity_mib, "reserved_mib",
                  (json_int_t)usage->memory_reserved_mib);
    json_auto_t *pool =
        json_pack("{sI sI sI sI}", "target", (json_int_t)usage->pool_target, "ready",
                  (json_int_t)usage->pool_ready, "hits", (json_int_t)usage->pool_hits, "misses",
                  (json_int_t)usage->pool_misses);
    /* These add up what all organisations do. */
    const bool whole = call->caller.role == ROLE_OPERATOR;
    return call_respond(call, STATUS_OK,
                        json_pack("{ss ss sb si ss? sO* sO*}", "version", AIRLOCK_VERSION,
                                  "runtime", status.node.runtime, "emulated", status.node.emulated,
                                  "data_plane_port", call->native->data_plane_port,
                                  "data_plane_url", call->native->settings->data_url, "memory",
                                  whole ? memory : NULL, "pool", whole ? pool : NULL));
}
