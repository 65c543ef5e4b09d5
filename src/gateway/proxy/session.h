/* What the proxy holds for one flow, whichever version of HTTP it speaks. Only for this folder. */
#pragma once

#include "gateway/flow.h"
#include "gateway/proxy/mask.h"
#include "gateway/proxy/peer.h"

enum {
    /* These hold only while no request is under way: a quiet response has no deadline. */
    SESSION_HANDSHAKE_MS = 60 * 1000,
    SESSION_IDLE_MS = 10 * 60 * 1000,
};

struct session {
    struct flow *flow;
    struct wait wait; /* ends when the flow is cut */
    struct peer guest, origin;
    enum tls_protocols protocol; /* of both */
    struct error early_failure;  /* of a dial that no request has been told of yet */
    struct mask *mask;
    struct config *mask_config;
};

#define autosession __attribute__((cleanup(session_free)))
struct session session_on(struct flow *flow);
void session_free(struct session *session);

static inline bool session_is_tls(const struct session *session)
{
    return session->flow->carrier == CARRIER_TLS;
}

/*
 * Replaces the origin's connection. Under TLS, it offers `protocols` and verifies the origin.
 * ERR_DENIED is the policy's refusal, and ERR_PRECONDITION a certificate that is not trusted.
 */
MUST_USE bool session_dial(struct session *session, enum tls_protocols protocols,
                           struct error *err);
void session_hang_up(struct session *session);

/* For every secret of this moment, so a long response follows rotations. Valid until the next. */
const struct mask *session_mask(struct session *session);
/* Logs a refusal that belongs to no request. */
void session_log_refusal(struct session *session, const char *reason);

/* Each serves the guest until the flow should end, and says how it should. */
enum ending http1_serve(struct session *session);
enum ending http2_serve(struct session *session);
