/* The installation's root certificate, and how a template comes to trust it. */
#pragma once

#include "gateway/tls/authority.h"
#include "wire/agent.h"

struct trust {
    struct identity root;
    uint32_t subject_hash;
    struct buf host_roots; /* PEM; empty if the host has none */
    int origin_roots;      /* a sealed file of those and the operator's, for gateways */
};

/* Without a `root` to copy, opens the working folder's, or makes it. `extra_roots` is PEM. */
MUST_USE bool trust_open(struct trust *trust, const struct identity *root, struct slice extra_roots,
                         struct error *err);
void trust_close(struct trust *trust);

/* What a guest's agent is given. It points into `trust`. */
struct agent_trust trust_for_guest(const struct trust *trust);
/* For root to run in a guest that has the certificate: adds it to Java's key stores. */
extern const char trust_java_script[];
