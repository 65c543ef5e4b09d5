/* A cluster's workers, which its operators know as nodes. */
#include "api/native/page.h"
#include "api/render.h"
#include "base/text.h"
#include "control/cluster/cluster.h"

#define NODES "/admin/api/v1/nodes"

static json_t *render_node(const struct worker_status *status)
{
    const struct worker_record *worker = status->record;
    const char *runtime = status->node.runtime;
    return json_pack(
        "{ss so ss ss sb sI ss? sb sI sI sI sI sI so}", "id", worker->id, "name",
        json_repaired_string(text_slice(worker->name)), "address", worker->address, "state",
        worker_state_names[worker->state], "draining", worker->drain != DRAIN_NONE, "generation",
        (json_int_t)worker->generation, "runtime", runtime && *runtime ? runtime : NULL, "emulated",
        status->node.emulated, "sandboxes", (json_int_t)status->sandboxes, "operations",
        (json_int_t)status->operations, "memory_capacity_mib",
        (json_int_t)status->usage.memory_capacity_mib, "memory_reserved_mib",
        (json_int_t)status->usage.memory_reserved_mib, "pool_ready",
        (json_int_t)status->usage.pool_ready, "renewed_at", render_time(worker->renewed_at));
}

static void add_node(void *context, const struct worker_status *status)
{
    struct page *page = context;
    if (strcmp(status->record->id, page->after) > 0)
        page_add(page, status->record->id, render_node(status));
}

static bool list_nodes(struct call *call)
{
    autopage struct page page = {0};
    return page_open(call, "nodes", &page) &&
           control_list_workers(call->control, add_node, &page, &call->problem.why.error) &&
           page_respond(call, &page);
}

static bool drain_node(struct call *call)
{
    return control_drain_worker(call->control, call->node_reference, DRAIN_ASKED,
                                &call->problem.why.error) &&
           call_respond_ok(call);
}

static bool undrain_node(struct call *call)
{
    return control_drain_worker(call->control, call->node_reference, DRAIN_NONE,
                                &call->problem.why.error) &&
           call_respond_ok(call);
}

static bool remove_node(struct call *call)
{
    return control_remove_worker(call->control, call->node_reference, &call->problem.why.error) &&
           call_respond_with_nothing(call);
}

const struct route node_routes[] = {
    {"GET", NODES, NULL, list_nodes, .role = ROLE_OPERATOR},
    {"POST", NODES "/{node}", "drain", drain_node, .role = ROLE_OPERATOR},
    {"POST", NODES "/{node}", "undrain", undrain_node, .role = ROLE_OPERATOR},
    {"DELETE", NODES "/{node}", NULL, remove_node, .role = ROLE_OPERATOR},
    {0},
};
