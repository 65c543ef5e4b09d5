#include "node/jail/firewall.h"

#include "gateway/gateway.h"
#include "wire/machine.h"

#include <nftables/libnftables.h>

/*
 * Nothing here keeps a guest in: the namespace has no way out. The rules lead the guest to its
 * gateway, and tell it at once what cannot pass. The agent's link is not tracked, so a guest that
 * fills the table of connections does not cut it.
 */
static void add_steering(struct buf *rules)
{
    buf_printf(rules,
               "chain screen { type filter hook prerouting priority raw + 1; policy drop;\n"
               "  iifname " AGENT_TAP " ip saddr " AGENT_GUEST_ADDRESS
               " ip daddr " AGENT_HOST_ADDRESS " tcp sport %d notrack accept;\n"
               "  iifname " EGRESS_TAP " ip saddr " EGRESS_GUEST_ADDRESS " jump workload; }\n"
               "chain workload { meta l4proto tcp accept; udp dport 53 accept; reject; }\n"
               "chain steer { type nat hook prerouting priority -100;\n"
               "  udp dport 53 redirect to :%d;\n"
               "  tcp dport 53 redirect to :%d;\n"
               "  meta l4proto tcp redirect to :%d; }\n"
               "chain admit { type filter hook input priority filter;\n"
               "  iifname " EGRESS_TAP " ip daddr != " EGRESS_HOST_ADDRESS " drop; }\n"
               "chain untrack { type filter hook output priority raw;\n"
               "  oifname " AGENT_TAP " notrack; }\n",
               AGENT_PORT, GATEWAY_DNS_PORT, GATEWAY_DNS_PORT, GATEWAY_TCP_PORT);
}

/* For a VMM with no limiter of its own. Dropping is enough, since TCP then slows down. */
static void add_rate_limit(struct buf *rules, uint32_t mib_per_s)
{
    static const char *const directions[][2] = {{"prerouting", "iifname"},
                                                {"postrouting", "oifname"}};
    for (size_t i = 0; i < COUNT_OF(directions); i++)
        buf_printf(rules,
                   "chain limit_%s { type filter hook %s priority raw;\n"
                   "  %s " EGRESS_TAP " limit rate over %u mbytes/second drop; }\n",
                   directions[i][0], directions[i][0], directions[i][1], mib_per_s);
}

static bool load(const char *rules, struct error *err)
{
    struct nft_ctx *nft = nft_ctx_new(NFT_CTX_DEFAULT);
    if (!nft)
        return fail(err, ERR_SYSTEM, "start libnftables");
    nft_ctx_buffer_error(nft);
    bool loaded = nft_run_cmd_from_buffer(nft, rules) == 0 ||
                  fail(err, ERR_SYSTEM, "nftables: %s", nft_ctx_get_error_buffer(nft));
    nft_ctx_free(nft);
    return loaded;
}

bool firewall_prepare(struct error *err)
{
    /* Otherwise all but the first few rejections in each second would be silent. */
    return file_set(AT_FDCWD, "/proc/sys/net/ipv4/icmp_ratemask", "0", err);
}

bool firewall_install(const struct vm *vm, struct error *err)
{
    autobuf struct buf rules = {0};
    buf_append_text(&rules, "table inet airlock {\n");
    add_steering(&rules);
    if (vm->config.rates.net_mib_per_s && !vm->driver->limits_network)
        add_rate_limit(&rules, vm->config.rates.net_mib_per_s);
    buf_append_text(&rules, "}\n");
    return load(buf_text(&rules), err);
}
