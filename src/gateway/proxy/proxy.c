#include "gateway/proxy/proxy.h"

#include "base/text.h"
#include "gateway/proxy/state.h"
#include "gateway/tls/interception.h"

static void serve(struct proxy *proxy)
{
    enum ending ending = proxy->protocol == TLS_HTTP2 ? http2_serve(proxy) : http1_serve(proxy);
    proxy_hang_up(proxy);
    peer_close(&proxy->guest, ending, proxy->wait);
    if (ending == ENDING_BROKEN)
        flow_abort(proxy->flow);
}

void proxy_plain(struct flow *flow, struct slice unread)
{
    autoproxy struct proxy proxy = proxy_on(flow);
    struct slice preface = text_slice("PRI * ");
    bool http2 = unread.size >= preface.size && !memcmp(unread.data, preface.data, preface.size);
    proxy.protocol = http2 ? TLS_HTTP2 : TLS_HTTP1;
    proxy.guest = peer_on(flow->guest, NULL, unread);
    serve(&proxy);
}

/* Only a client that offers both versions makes us ask the origin before a request is judged. */
static enum tls_protocols choose_protocol(struct proxy *proxy, enum tls_protocols offered)
{
    if (offered != (TLS_HTTP1 | TLS_HTTP2))
        return offered == TLS_HTTP2 ? TLS_HTTP2 : TLS_HTTP1;
    struct error err = {0};
    if (!proxy->flow->refused && proxy_dial(proxy, offered, &err))
        return tls_protocol(proxy->origin.tls) == TLS_HTTP2 ? TLS_HTTP2 : TLS_HTTP1;
    proxy->early_failure = err;
    return TLS_HTTP1;
}

static bool certificate_for(struct flow *flow, struct tls_context **out, struct error *err)
{
    autoconfig struct config *config = flow_config(flow);
    if (!config->interception)
        return fail(err, ERR_SYSTEM, "the gateway has no certificate authority");
    return interception_as_host(config->interception, flow->host.text, out, err);
}

static bool accept_guest(struct proxy *proxy, struct error *err)
{
    struct tls *tls = proxy->guest.tls;
    autotlscontext struct tls_context *context = NULL;
    enum tls_protocols offered = TLS_UNNAMED;
    if (!tls_read_hello(tls, &offered, wait_within(proxy->wait, PROXY_HANDSHAKE_MS), err) ||
        !certificate_for(proxy->flow, &context, err))
        return false;
    proxy->protocol = choose_protocol(proxy, offered);
    return tls_accept(tls, context, proxy->protocol, wait_within(proxy->wait, PROXY_HANDSHAKE_MS),
                      err);
}

void proxy_intercept(struct flow *flow, struct slice unread)
{
    autoproxy struct proxy proxy = proxy_on(flow);
    proxy.guest = peer_on(flow->guest, tls_server_on(flow->guest, unread), (struct slice){0});
    struct error err = {0};
    if (accept_guest(&proxy, &err)) {
        serve(&proxy);
    } else if (!flow->refused && err.kind != ERR_CANCELED) {
        autofree char *reason =
            must_format("interception failed (%s); a client that has its own list of authorities "
                        "needs Airlock's root, or the host in tls_interception_exemptions",
                        err.text);
        proxy_log_refusal(&proxy, reason);
    }
}
