/* What a sandbox has used, as a series. */
#include "api/e2b/call.h"
#include "api/render.h"
#include "control/history.h"

static const int64_t SECONDS_MAX = INT64_MAX / 1000 - 1;

static void add_sample(void *list, const struct usage_sample *sample)
{
    json_array_append_new(
        list, json_pack("{so sI sI sf sI sI sI sI sI}", "timestamp", render_time(sample->taken_at),
                        "timestampUnix", (json_int_t)sample->taken_at / 1000, "cpuCount",
                        (json_int_t)sample->vcpus, "cpuUsedPct", (double)sample->cpu_permille / 10,
                        "memUsed", (json_int_t)sample->memory_used, "memTotal",
                        (json_int_t)sample->memory_total, "memCache",
                        (json_int_t)sample->memory_cache, "diskUsed", (json_int_t)sample->disk_used,
                        "diskTotal", (json_int_t)sample->disk_total));
}

static bool get_metrics(struct e2b_call *call)
{
    autosandbox struct sandbox sandbox = {0};
    json_auto_t *series = json_array();
    int64_t start = 0, end = SECONDS_MAX;
    return e2b_query_number(call, "start", SECONDS_MAX, &start) &&
           e2b_query_number(call, "end", SECONDS_MAX, &end) &&
           (start <= end || reject(&call->problem, STATUS_BAD_REQUEST, "start is after end")) &&
           e2b_load_sandbox(call, &sandbox) &&
           control_list_samples(call->control, &call->caller, sandbox.id, start * 1000,
                                end * 1000 + 999, add_sample, series, e2b_wait(call),
                                &call->problem.why.error) &&
           e2b_respond(call, STATUS_OK, json_incref(series));
}

const struct e2b_route e2b_metric_routes[] = {
    {"GET", "/sandboxes/{sandbox}/metrics", get_metrics},
    {0},
};
