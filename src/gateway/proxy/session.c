#include "gateway/proxy/session.h"

#include "gateway/proxy/credentials.h"
#include "gateway/tls/interception.h"

enum {
    ORIGIN_HANDSHAKE_MS = 30 * 1000
};

struct session session_on(struct flow *flow)
{
    return (struct session){.flow = flow, .wait = wait_until_canceled(flow->cancel_fd)};
}

void session_free(struct session *session)
{
    peer_free(&session->guest);
    peer_free(&session->origin);
    mask_drop(&session->mask);
    config_drop(&session->mask_config);
}

static bool verify_origin(struct session *session, int fd, enum tls_protocols protocols,
                          struct tls **out, struct error *err)
{
    autoconfig struct config *config = flow_config(session->flow);
    autotlscontext struct tls_context *context = NULL;
    if (!config->interception)
        return fail(err, ERR_SYSTEM, "the gateway has no roots to verify it against");
    if (interception_as_client(config->interception, &context, err) &&
        tls_connect(fd, context, session->flow->host.text, protocols, out,
                    wait_within(session->wait, ORIGIN_HANDSHAKE_MS), err))
        return true;
    if (err->kind == ERR_DENIED)
        err->kind = ERR_PRECONDITION;
    return false;
}

bool session_dial(struct session *session, enum tls_protocols protocols, struct error *err)
{
    session_hang_up(session);
    if (session->early_failure.kind) {
        *err = session->early_failure;
        session->early_failure.kind = ERR_NONE;
        return false;
    }
    int fd = -1;
    autotls struct tls *tls = NULL;
    if (!flow_dial(session->flow, &fd, err) ||
        (session_is_tls(session) && !verify_origin(session, fd, protocols, &tls, err)))
        return false;
    if (tls && protocols == TLS_HTTP2 && tls_protocol(tls) != TLS_HTTP2)
        return fail(err, ERR_UNSUPPORTED, "it does not speak HTTP/2");
    session->origin = peer_on(fd, pointer_move(&tls), (struct slice){0});
    return true;
}

void session_hang_up(struct session *session)
{
    peer_send(&session->origin);
    buf_clear(&session->origin.outbox);
    peer_finish(&session->origin);
    peer_free(&session->origin);
}

const struct mask *session_mask(struct session *session)
{
    autoconfig struct config *config = flow_config(session->flow);
    if (config != session->mask_config) {
        mask_drop(&session->mask);
        config_drop(&session->mask_config);
        session->mask = credentials_mask(config);
        session->mask_config = pointer_move(&config);
    }
    return session->mask;
}

void session_log_refusal(struct session *session, const char *reason)
{
    autoruling struct ruling ruling = {0};
    flow_refuse(session->flow, &ruling, "%s", reason);
    flow_log(session->flow, NULL, &ruling);
}
