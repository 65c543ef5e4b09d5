/* What the proxy holds for one flow, whichever version of HTTP it speaks. Only for this folder. */
#pragma once

#include "gateway/flow.h"
#include "gateway/proxy/mask.h"
#include "gateway/proxy/peer.h"

enum {
    /* These hold only while no request is under way: a quiet response has no deadline. */
    PROXY_HANDSHAKE_MS = 60 * 1000,
    PROXY_IDLE_MS = 10 * 60 * 1000,
};

struct proxy {
    struct flow *flow;
    struct wait wait; /* ends when the flow is cut */
    struct peer guest, origin;
    enum tls_protocols protocol; /* of both */
    struct error early_failure;  /* of a dial that no request has been told of yet */
    struct mask *mask;
    struct config *mask_config;
};

#define autoproxy __attribute__((cleanup(proxy_free)))
struct proxy proxy_on(struct flow *flow);
void proxy_free(struct proxy *proxy);

static inline bool proxy_is_tls(const struct proxy *proxy)
{
    return proxy->flow->carrier == CARRIER_TLS;
}

/*
 * Replaces the origin's connection. Under TLS, it offers `protocols` and verifies the origin.
 * ERR_DENIED is the policy's refusal, and ERR_PRECONDITION a certificate that is not trusted.
 */
MUST_USE bool proxy_dial(struct proxy *proxy, enum tls_protocols protocols, struct error *err);
void proxy_hang_up(struct proxy *proxy);

/* For every secret of this moment, so a long response follows rotations. Valid until the next. */
const struct mask *proxy_mask(struct proxy *proxy);
/* Logs a refusal that belongs to no request. */
void proxy_log_refusal(struct proxy *proxy, const char *reason);

/* Each serves the guest until the flow should end, and says how it should. */
enum ending http1_serve(struct proxy *proxy);
enum ending http2_serve(struct proxy *proxy);
