/* A running sandbox's figures, once or as a stream. */
#include "control/stats.h"

#include "api/native/call.h"
#include "base/text.h"
#include "http/sse.h"

enum {
    SAMPLE_INTERVAL_MS = 1000,
    CPU_PERIOD_USEC = 100000,
};

static json_t *stats_object(const char *sandbox_id, const struct sandbox_stats *stats)
{
    const struct machine_stats *machine = &stats->machine;
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {
        {"memory_max", machine->memory_max},
        {"memory_current", machine->memory_current},
        {"pids_max", machine->pids_max},
        {"pids_current", machine->pids_current},
        {"cpu_usage_usec", machine->cpu_usage_usec},
        {"network_tx_bytes", machine->network_tx_bytes},
        {"network_rx_bytes", machine->network_rx_bytes},
        {"disk_total_bytes", machine->disk_total_bytes},
        {"disk_used_bytes", machine->disk_used_bytes},
        {"tcp_active_connections", machine->connections_active},
        {"tcp_total_connections", machine->connections_total},
        {"tcp_denied_connections", machine->connections_denied},
        {"udp_active_mappings", 0}, /* a gateway forwards no UDP */
        {"bytes_forwarded", machine->bytes_forwarded},
    };
    json_t *object =
        json_pack("{ss so sb}", "sandbox_id", sandbox_id, "cpu_max",
                  json_sprintf("%u %d", stats->vcpus * CPU_PERIOD_USEC, CPU_PERIOD_USEC),
                  "net_gateway_reachable", machine->gateway_reachable);
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        json_object_set_new(object, figures[i].name, json_integer((json_int_t)figures[i].value));
    return object;
}

bool get_stats(struct call *call)
{
    struct sandbox_stats stats;
    return control_get_stats(call->control, &call->caller, call->sandbox_id, &stats,
                             call_wait(call), &call->problem.why) &&
           call_respond(call, STATUS_OK, stats_object(call->sandbox_id, &stats));
}

/* Takes over `fields`. */
static void put_event(struct buf *out, const char *type, json_t *fields)
{
    autobuf struct buf text = {0};
    json_auto_t *event = json_pack("{ss}", "type", type);
    json_object_update_new(event, fields);
    json_append(&text, event);
    sse_put_event(out, type, NULL, buf_slice(&text));
}

/* Replaces the contents of `out`. */
static bool put_sample(struct call *call, struct stats_reader *reader, struct buf *out)
{
    struct sandbox_stats stats;
    bool sampled = false;
    buf_clear(out);
    if (!stats_reader_sample(reader, &stats, &sampled, call_wait(call), &call->problem.why))
        return false;
    if (sampled)
        put_event(out, "metrics", stats_object(call->sandbox_id, &stats));
    else
        sse_put_keep_alive(out);
    return true;
}

static void follow(struct call *call, struct stats_reader *reader)
{
    autobuf struct buf event = {0};
    struct error *err = &call->problem.why.error;
    while (wait_sleep(SAMPLE_INTERVAL_MS, call_wait(call), err) && put_sample(call, reader, &event))
        if (!exchange_write(call->exchange, buf_slice(&event), err))
            return;
    buf_clear(&event);
    put_event(&event, "error", call_render_problem(call));
    exchange_end_stream(call->exchange, buf_slice(&event));
}

bool stream_metrics(struct call *call)
{
    autostats struct stats_reader reader = {0};
    autobuf struct buf first = {0};
    struct error err;
    if (!control_open_stats(call->control, &call->caller, call->sandbox_id, &reader,
                            &call->problem.why) ||
        !put_sample(call, &reader, &first))
        return false;
    if (!sse_begin(call->exchange, STATUS_OK, buf_slice(&first), &err))
        return true;
    if (text_equal(call->exchange->method, "HEAD"))
        exchange_end_stream(call->exchange, (struct slice){0});
    else
        follow(call, &reader);
    return true;
}
