#include "control/measures.h"

#include "base/clock.h"
#include "base/log_json.h"
#include "control/internal.h"

/* They outlast the controller, which a worker starts anew when it joins again. */
static struct histogram durations[VERB_COUNT][OPERATION_STATE_COUNT];

const struct histogram *operation_durations(enum verb verb, enum operation_state outcome)
{
    return &durations[verb][outcome];
}

bool control_measure_node(struct control *control, struct node_measures *out)
{
    struct node *node = control->node;
    if (!node)
        return false;
    node->op->usage(node, &out->usage);
    out->egress_denials = node->op->count_denials(node);
    return true;
}

bool control_measure_records(struct control *control, struct backlog_size *queue,
                             usage_visitor *visit, void *context, struct error *err)
{
    autobacklogs struct backlogs backlogs = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !store_load_backlogs(&tx, &backlogs, err))
        return false;
    *queue = backlog_of(&backlogs, NULL);
    return store_list_usage(&tx, visit, context, err);
}

void measure_enter(const struct operation *operation, struct trace_span *out)
{
    trace_enter(operation->request_id, operation->traceparent);
    span_begin(out, verb_names[operation->verb]);
    /* The acceptance is known to the millisecond, and by another member's clock. */
    out->start_ns = MIN_OF(operation->created_at * NS_PER_MS, clock_wall_ns());
    span_add_text(out, "airlock.operation_id", operation->id);
    span_add_text(out, "airlock.sandbox_id", operation->sandbox_id);
    span_add_text(out, "airlock.org_id", operation->org_id);
    span_add_text(out, "airlock.node_id", operation->node_id);
    SPAN("queue and plan");
    enclosing_span.start_ns = out->start_ns;
}

void measure_leave(struct trace_span *span)
{
    span_end(span);
    trace_leave();
}

void measure_end(const struct operation *operation)
{
    int64_t duration_ms = operation->completed_at - operation->created_at;
    const char *error = operation->refusal.error.text;
    histogram_add(&durations[operation->verb][operation->state], duration_ms);
    if (log_uses_json())
        log_event("operation",
                  json_pack("{ss ss ss ss ss ss sI ss*}", "operation_id", operation->id, "kind",
                            verb_names[operation->verb], "state",
                            operation_state_names[operation->state], "trigger",
                            trigger_names[operation->trigger], "sandbox_id", operation->sandbox_id,
                            "org_id", operation->org_id, "duration_ms", (json_int_t)duration_ms,
                            "error", error[0] ? error : NULL));
}
