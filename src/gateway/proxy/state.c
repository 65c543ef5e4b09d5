#include "gateway/proxy/state.h"

#include "gateway/proxy/credentials.h"
#include "gateway/tls/interception.h"

enum {
    ORIGIN_HANDSHAKE_MS = 30 * 1000
};

struct proxy proxy_on(struct flow *flow)
{
    return (struct proxy){.flow = flow, .wait = wait_until_canceled(flow->cancel_fd)};
}

void proxy_free(struct proxy *proxy)
{
    peer_free(&proxy->guest);
    peer_free(&proxy->origin);
    mask_drop(&proxy->mask);
    config_drop(&proxy->mask_config);
}

static bool verify_origin(struct proxy *proxy, int fd, enum tls_protocols protocols,
                          struct tls **out, struct error *err)
{
    autoconfig struct config *config = flow_config(proxy->flow);
    autotlscontext struct tls_context *context = NULL;
    if (!config->interception)
        return fail(err, ERR_SYSTEM, "the gateway has no roots to verify it against");
    if (interception_as_client(config->interception, &context, err) &&
        tls_connect(fd, context, proxy->flow->host.text, protocols, out,
                    wait_within(proxy->wait, ORIGIN_HANDSHAKE_MS), err))
        return true;
    if (err->kind == ERR_DENIED)
        err->kind = ERR_PRECONDITION;
    return false;
}

bool proxy_dial(struct proxy *proxy, enum tls_protocols protocols, struct error *err)
{
    proxy_hang_up(proxy);
    if (proxy->early_failure.kind) {
        *err = proxy->early_failure;
        proxy->early_failure.kind = ERR_NONE;
        return false;
    }
    int fd = -1;
    autotls struct tls *tls = NULL;
    if (!flow_dial(proxy->flow, &fd, err) ||
        (proxy_is_tls(proxy) && !verify_origin(proxy, fd, protocols, &tls, err)))
        return false;
    if (tls && protocols == TLS_HTTP2 && tls_protocol(tls) != TLS_HTTP2)
        return fail(err, ERR_UNSUPPORTED, "it does not speak HTTP/2");
    proxy->origin = peer_on(fd, pointer_move(&tls), (struct slice){0});
    proxy->origin.moved = &proxy->flow->forwarded;
    return true;
}

void proxy_hang_up(struct proxy *proxy)
{
    peer_send(&proxy->origin);
    buf_clear(&proxy->origin.outbox);
    peer_finish(&proxy->origin);
    peer_free(&proxy->origin);
}

const struct mask *proxy_mask(struct proxy *proxy)
{
    autoconfig struct config *config = flow_config(proxy->flow);
    if (config != proxy->mask_config) {
        mask_drop(&proxy->mask);
        config_drop(&proxy->mask_config);
        proxy->mask = credentials_mask(config);
        proxy->mask_config = pointer_move(&config);
    }
    return proxy->mask;
}

void proxy_log_refusal(struct proxy *proxy, const char *reason)
{
    autoruling struct ruling ruling = {0};
    flow_refuse(proxy->flow, &ruling, "%s", reason);
    flow_log(proxy->flow, NULL, &ruling);
}
