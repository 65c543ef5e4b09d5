#include "gateway/proxy/proxy.h"

#include "base/text.h"
#include "gateway/proxy/session.h"
#include "gateway/tls/interception.h"

static void serve(struct session *session)
{
    enum ending ending =
        session->protocol == TLS_HTTP2 ? http2_serve(session) : http1_serve(session);
    session_hang_up(session);
    peer_close(&session->guest, ending, session->wait);
    if (ending == ENDING_BROKEN)
        flow_abort(session->flow);
}

void proxy_plain(struct flow *flow, struct slice unread)
{
    autosession struct session session = session_on(flow);
    struct slice preface = text_slice("PRI * ");
    bool http2 = unread.size >= preface.size && !memcmp(unread.data, preface.data, preface.size);
    session.protocol = http2 ? TLS_HTTP2 : TLS_HTTP1;
    session.guest = peer_on(flow->guest, NULL, unread);
    serve(&session);
}

/* Only a client that offers both versions makes us ask the origin before a request is judged. */
static enum tls_protocols choose_protocol(struct session *session, enum tls_protocols offered)
{
    if (offered != (TLS_HTTP1 | TLS_HTTP2))
        return offered == TLS_HTTP2 ? TLS_HTTP2 : TLS_HTTP1;
    struct error err = {0};
    if (!session->flow->refused && session_dial(session, offered, &err))
        return tls_protocol(session->origin.tls) == TLS_HTTP2 ? TLS_HTTP2 : TLS_HTTP1;
    session->early_failure = err;
    return TLS_HTTP1;
}

static bool certificate_for(struct flow *flow, struct tls_context **out, struct error *err)
{
    autoconfig struct config *config = flow_config(flow);
    if (!config->interception)
        return fail(err, ERR_SYSTEM, "the gateway has no certificate authority");
    return interception_as_host(config->interception, flow->host.text, out, err);
}

static bool accept_guest(struct session *session, struct error *err)
{
    struct tls *tls = session->guest.tls;
    autotlscontext struct tls_context *context = NULL;
    enum tls_protocols offered = TLS_UNNAMED;
    if (!tls_read_hello(tls, &offered, wait_within(session->wait, SESSION_HANDSHAKE_MS), err) ||
        !certificate_for(session->flow, &context, err))
        return false;
    session->protocol = choose_protocol(session, offered);
    return tls_accept(tls, context, session->protocol,
                      wait_within(session->wait, SESSION_HANDSHAKE_MS), err);
}

void proxy_intercept(struct flow *flow, struct slice unread)
{
    autosession struct session session = session_on(flow);
    session.guest = peer_on(flow->guest, tls_server_on(flow->guest, unread), (struct slice){0});
    struct error err = {0};
    if (accept_guest(&session, &err)) {
        serve(&session);
    } else if (!flow->refused && err.kind != ERR_CANCELED) {
        autofree char *reason =
            must_format("interception failed (%s); a client that has its own list of authorities "
                        "needs Airlock's root, or the host in tls_interception_exemptions",
                        err.text);
        session_log_refusal(&session, reason);
    }
}
