#include "api/telemetry/metrics.h"

#include "api/problem.h"
#include "api/telemetry/otlp.h"
#include "control/cluster/cluster.h"
#include "control/measures.h"

#include <inttypes.h>

#define MEDIA_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum {
    STATUS_CLASS_COUNT = 6
};

static struct histogram requests[STATUS_CLASS_COUNT];

void metrics_count_request(int status, int64_t duration_ms)
{
    histogram_add(&requests[MIN_OF(status / 100, STATUS_CLASS_COUNT - 1)], duration_ms);
}

static void put_family(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP airlock_%s %s\n# TYPE airlock_%s %s\n", name, help, name, type);
}

static void put_single(struct buf *out, const char *name, const char *type, const char *help,
                       uint64_t value)
{
    put_family(out, name, type, help);
    buf_printf(out, "airlock_%s %" PRIu64 "\n", name, value);
}

static void put_label(struct buf *out, const char *name, const char *value)
{
    buf_printf(out, "%s=\"", name);
    for (; *value; value++)
        if (*value == '\n')
            buf_append_text(out, "\\n");
        else
            buf_printf(out, *value == '"' || *value == '\\' ? "\\%c" : "%c", *value);
    buf_append_text(out, "\"");
}

/* One that is empty is left out, unless it is `expected`. */
static void put_histogram(struct buf *out, const char *name, const char *labels,
                          const struct histogram *histogram, bool expected)
{
    autobuf struct buf lines = {0};
    uint64_t total = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUND_COUNT; i++) {
        total += histogram->count[i];
        buf_printf(&lines, "airlock_%s_bucket{%s,le=\"", name, labels);
        if (i < HISTOGRAM_BOUND_COUNT)
            buf_printf(&lines, "%g", (double)histogram_bounds_ms[i] / 1000);
        else
            buf_append_text(&lines, "+Inf");
        buf_printf(&lines, "\"} %" PRIu64 "\n", total);
    }
    buf_printf(&lines, "airlock_%s_sum{%s} %.3f\n", name, labels, (double)histogram->sum_ms / 1000);
    buf_printf(&lines, "airlock_%s_count{%s} %" PRIu64 "\n", name, labels, total);
    if (total || expected)
        buf_append(out, lines.data, lines.size);
}

static void put_requests(struct buf *out)
{
    put_family(out, "request_duration_seconds", "histogram",
               "Requests to the management APIs, by the class of their status.");
    for (int digit = 0; digit < STATUS_CLASS_COUNT; digit++) {
        autofree char *labels =
            digit ? must_format("status=\"%dxx\"", digit) : must_strdup("status=\"none\"");
        put_histogram(out, "request_duration_seconds", labels, &requests[digit], false);
    }
}

static void put_operations(struct buf *out, bool runs_them)
{
    put_family(out, "operation_duration_seconds", "histogram",
               "Operations that ended here, from their acceptance.");
    for (enum verb verb = 0; verb < VERB_COUNT; verb++) {
        for (enum operation_state state = 0; state < OPERATION_STATE_COUNT; state++) {
            autofree char *labels = must_format("kind=\"%s\",state=\"%s\"", verb_names[verb],
                                                operation_state_names[state]);
            put_histogram(out, "operation_duration_seconds", labels,
                          operation_durations(verb, state),
                          runs_them && verb == VERB_CREATE &&
                              (state == OPERATION_SUCCEEDED || state == OPERATION_FAILED));
        }
    }
}

static void put_node(struct buf *out, const struct node_measures *node)
{
    const struct node_usage *usage = &node->usage;
    put_single(out, "pool_hits_total", "counter", "Creates that took a pooled VM.",
               usage->pool_hits);
    put_single(out, "pool_misses_total", "counter", "Creates that found none.", usage->pool_misses);
    put_single(out, "pool_ready", "gauge", "VMs that wait in pools.", usage->pool_ready);
    put_single(out, "pool_target", "gauge", "VMs that the pools ask for.", usage->pool_target);
    put_single(out, "memory_capacity_bytes", "gauge", "Memory for all VMs, with overcommit.",
               usage->memory_capacity_mib * MIB);
    put_single(out, "memory_reserved_bytes", "gauge", "What VMs have of it, pooled ones too.",
               usage->memory_reserved_mib * MIB);
    put_single(out, "egress_denials_total", "counter",
               "Lookups, connections and requests that gateways refused.", node->egress_denials);
}

enum org_gauge {
    ORG_SANDBOXES,
    ORG_ACTIVE,
    ORG_VCPUS,
    ORG_MEMORY,
    ORG_STORAGE,
    ORG_GAUGE_COUNT
};

static const struct {
    const char *name, *help;
} org_gauges[ORG_GAUGE_COUNT] = {
    [ORG_SANDBOXES] = {"org_sandboxes", "An organisation's sandboxes, in any state."},
    [ORG_ACTIVE] = {"org_active_sandboxes", "Those that hold a VM, or are about to."},
    [ORG_VCPUS] = {"org_vcpus", "The vCPUs of its sandboxes and builds."},
    [ORG_MEMORY] = {"org_memory_bytes", "The memory of its sandboxes and builds."},
    [ORG_STORAGE] = {"org_storage_bytes", "What counts against its quota of storage."},
};

/* A family's lines must stand together, so each has a buffer. */
static void add_org(void *context, const char *org_id, const char *org_name,
                    const struct org_usage *usage)
{
    struct buf *lines = context;
    const int64_t *used = usage->used.of;
    const int64_t values[ORG_GAUGE_COUNT] = {[ORG_SANDBOXES] = used[AMOUNT_SANDBOXES],
                                             [ORG_ACTIVE] = usage->active_sandboxes,
                                             [ORG_VCPUS] = used[AMOUNT_VCPUS],
                                             [ORG_MEMORY] = used[AMOUNT_MEMORY] * (int64_t)MIB,
                                             [ORG_STORAGE] = used[AMOUNT_STORAGE]};
    for (enum org_gauge i = 0; i < ORG_GAUGE_COUNT; i++) {
        buf_printf(&lines[i], "airlock_%s{org_id=\"%s\",", org_gauges[i].name, org_id);
        put_label(&lines[i], "org", org_name);
        buf_printf(&lines[i], "} %" PRId64 "\n", values[i]);
    }
}

static void count_worker(void *counts, const struct worker_status *status)
{
    ((uint64_t *)counts)[status->record->state]++;
}

static void put_records(struct buf *out, struct control *control)
{
    struct buf lines[ORG_GAUGE_COUNT] = {0};
    uint64_t workers[WORKER_STATE_COUNT] = {0};
    struct backlog_size queue;
    struct error err;
    bool read = control_measure_records(control, &queue, add_org, lines, &err) &&
                control_list_workers(control, count_worker, workers, &err);
    put_single(out, "database_up", "gauge", "Whether the records could be read.", read);
    for (enum org_gauge i = 0; i < ORG_GAUGE_COUNT; i++) {
        if (read) {
            put_family(out, org_gauges[i].name, "gauge", org_gauges[i].help);
            buf_append(out, lines[i].data, lines[i].size);
        }
        buf_free(&lines[i]);
    }
    if (!read)
        return;
    put_single(out, "operations_unfinished", "gauge", "Operations that wait or run.",
               (uint64_t)queue.operations);
    put_family(out, "workers", "gauge", "Workers, by state.");
    for (enum worker_state state = 0; state < WORKER_STATE_COUNT; state++)
        buf_printf(out, "airlock_workers{state=\"%s\"} %" PRIu64 "\n", worker_state_names[state],
                   workers[state]);
}

void metrics_respond(struct http_exchange *exchange, struct control *control, bool of_records)
{
    autobuf struct buf text = {0};
    struct node_measures node;
    bool has_node = control && control_measure_node(control, &node);
    put_requests(&text);
    put_operations(&text, has_node);
    if (has_node)
        put_node(&text, &node);
    if (control && of_records)
        put_records(&text, control);
    put_single(&text, "spans_dropped_total", "counter", "Spans that did not reach the collector.",
               otlp_count_dropped());
    exchange_respond(exchange, STATUS_OK, MEDIA_TYPE, buf_slice(&text));
}
