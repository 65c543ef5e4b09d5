#include "guest/stats.h"

#include "guest/cgroup.h"
#include "guest/disks.h"
#include "guest/egress.h"

void handle_measure(struct connection *connection, const struct wire_message *request)
{
    (void)request;
    struct agent_stats stats = {0};
    cgroups_measure(&stats);
    egress_measure(&stats);
    disks_measure(&stats);

    struct buf *out = &connection->outbox;
    size_t start = connection_begin_ok(connection);
    wire_put_number(out, AGENT_TAG_MEMORY_MAX, stats.memory_max);
    wire_put_number(out, AGENT_TAG_MEMORY_CURRENT, stats.memory_current);
    wire_put_number(out, AGENT_TAG_MEMORY_CACHE, stats.memory_cache);
    wire_put_number(out, AGENT_TAG_PIDS_MAX, stats.pids_max);
    wire_put_number(out, AGENT_TAG_PIDS_CURRENT, stats.pids_current);
    wire_put_number(out, AGENT_TAG_CPU_USAGE_USEC, stats.cpu_usage_usec);
    wire_put_number(out, AGENT_TAG_NETWORK_TX_BYTES, stats.network_tx_bytes);
    wire_put_number(out, AGENT_TAG_NETWORK_RX_BYTES, stats.network_rx_bytes);
    wire_put_number(out, AGENT_TAG_DISK_TOTAL_BYTES, stats.disk_total_bytes);
    wire_put_number(out, AGENT_TAG_DISK_USED_BYTES, stats.disk_used_bytes);
    wire_end(out, start);
    connection_finish(connection);
}
