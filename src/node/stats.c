#include "node/stats.h"

#include "node/guest.h"

bool stats_gather(struct fleet *fleet, const char *machine_id, struct machine_stats *out,
                  struct wait wait, struct error *err)
{
    struct agent_stats guest;
    if (!guest_measure(fleet, machine_id, &guest, wait, err))
        return false;
    struct gateway_counts gateway = {0};
    bool reachable = gateways_count(machine_id, &gateway, wait, err);
    *out = (struct machine_stats){
        .memory_max = guest.memory_max,
        .memory_current = guest.memory_current,
        .memory_cache = guest.memory_cache,
        .pids_max = guest.pids_max,
        .pids_current = guest.pids_current,
        .cpu_usage_usec = guest.cpu_usage_usec,
        .network_tx_bytes = guest.network_tx_bytes,
        .network_rx_bytes = guest.network_rx_bytes,
        .disk_total_bytes = guest.disk_total_bytes,
        .disk_used_bytes = guest.disk_used_bytes,
        .gateway_reachable = reachable,
        .connections_active = gateway.active,
        .connections_total = gateway.total,
        .connections_denied = gateway.denied,
        .bytes_forwarded = gateway.bytes_forwarded,
    };
    return true;
}
