#include "node/jail/firewall.h"

#include <nftables/libnftables.h>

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

bool firewall_install(const struct vm *vm, struct error *err)
{
    if (!vm->config.rates.net_mib_per_s || vm->driver->limits_network)
        return true;
    autobuf struct buf rules = {0};
    buf_append_text(&rules, "table inet airlock {\n");
    add_rate_limit(&rules, vm->config.rates.net_mib_per_s);
    buf_append_text(&rules, "}\n");
    return load(buf_text(&rules), err);
}
