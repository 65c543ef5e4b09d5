/* The routes about the server itself. */
#include "api/native/call.h"
#include "api/telemetry/metrics.h"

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
