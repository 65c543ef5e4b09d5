/*
 * One TCP connection of the guest, once its first bytes have been sorted: all that the proxy needs
 * of the gateway. A flow belongs to one thread.
 *
 * When a new configuration cuts a flow, its sockets are reset under it, so that every call on them
 * fails, and `cancel_fd` becomes readable. Every wait must include that descriptor.
 */
#pragma once

#include "gateway/config.h"

enum {
    ADVICE_SIZE = 1024
};

struct flow {
    enum carrier carrier; /* for the proxy: CARRIER_HTTP, or CARRIER_TLS to be intercepted */
    int guest;            /* non-blocking; never close it */
    int cancel_fd;
    uint16_t port;
    struct host host;           /* of TLS: the server name, or without one the address */
    bool refused;               /* of TLS: every request will be refused, so do not dial */
    _Atomic uint64_t forwarded; /* bytes to and from origins; any thread may read it */
};

struct flow_request {
    const char *method;
    const char *authority; /* as sent, with any port; NULL if there is none */
    const char *path;      /* "/path?query", or "*" */
};

struct credential {
    const struct binding *binding;
    const char *secret;
};

/* Start from {0}. Its pointers live as long as it does. */
struct ruling {
    bool allowed;
    char reason[REASON_SIZE];
    char advice[ADVICE_SIZE]; /* if refused: the body of the 403, as plain text */
    struct host host;         /* whom the request is for */
    bool redial; /* the origin's socket, if there is one, leads elsewhere: call flow_dial first */
    bool masked; /* the host has a credential rule: mask every secret of `config` in the response */
    struct credential credential[POLICY_MAX_BINDINGS]; /* none unless the flow is TLS */
    size_t credential_count;
    const json_t *header_rule; /* likewise */
    struct config *config;
};

#define autoruling __attribute__((cleanup(ruling_free)))
void ruling_free(struct ruling *ruling);

/* The configuration of this moment, held for the caller. */
struct config *flow_config(struct flow *flow);
/*
 * Judges a request under the current configuration; never waits. It refuses CONNECT, and an
 * authority that is malformed, has another port, or under TLS is not the flow's host.
 */
void flow_judge(struct flow *flow, const struct flow_request *request, struct ruling *out);
/* Makes `ruling` (judged, or {0}) a refusal for a reason of the caller's, such as bad framing. */
PRINTF_LIKE(3) void flow_refuse(struct flow *flow, struct ruling *ruling, const char *format, ...);
/*
 * Connects to the flow's host if it is TLS, else to that of the last allowed request. The flow
 * owns the socket, and has one at a time: this closes the one before. ERR_DENIED means that the
 * address is blocked or denied: pass the error's text to flow_refuse. Any other error is a 502.
 */
MUST_USE bool flow_dial(struct flow *flow, int *origin, struct error *err);
/* Records a request's final ruling, before it is forwarded or refused. `request` may be NULL. */
void flow_log(struct flow *flow, const struct flow_request *request, const struct ruling *ruling);
/* Both sockets will end in a reset instead of a clean close. */
void flow_abort(struct flow *flow);
