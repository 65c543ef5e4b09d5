/* Ways in to a guest's TCP ports. As in control.h. */
#pragma once

#include "control/visit.h"

#define REASON_PORT_CLOSED "port_not_open" /* ERR_CLOSED: nothing listens there */

enum {
    INGRESS_TLS_PORTS_MAX = 64,
    INGRESS_HOST_SIZE = 280,
};

enum visibility {
    VISIBILITY_NONE,
    VISIBILITY_PRIVATE, /* to those who have the traffic token */
    VISIBILITY_PUBLIC,
    VISIBILITY_COUNT
};

extern const char *const visibility_names[VISIBILITY_COUNT];

/* What holds for the ports of a sandbox that have no exposure of their own. {0} shows none. */
struct ingress {
    enum visibility visibility;
    char host[INGRESS_HOST_SIZE]; /* replaces a request's Host; ${PORT} in it is the port */
    size_t tls_port_count;
    uint16_t tls_port[INGRESS_TLS_PORTS_MAX]; /* these speak HTTPS, with any certificate */
};

/* The stored form, for sandbox_request. */
json_t *ingress_to_json(const struct ingress *ingress);
struct ingress ingress_of(const struct sandbox *sandbox);

/* A control_visit_stream, whose `link.fd` then is a tunnel to that port: see wire/tunnel.h. */
MUST_USE bool control_dial_port(struct control *control, const struct caller *caller,
                                const char *sandbox_id, uint16_t port, struct visit *out,
                                struct wait wait, struct refusal *why);
