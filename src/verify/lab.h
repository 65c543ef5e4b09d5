/* A small, closed internet that records all it gets: a resolver, origins and the cables to them. */
#pragma once

#include "base/json.h"
#include "verify/cable.h"
#include "verify/network.h"
#include "verify/origins.h"
#include "verify/resolver.h"

/* probe.py, ending in a NUL. */
extern const char probe_source_start[];

enum cable_role {
    CABLE_SERVER,  /* all that the server's dialler sends */
    CABLE_CONTROL, /* from a guest straight to the hosts */
    CABLE_WATCH,   /* a copy of what a guest sends to its jail */
    CABLE_COUNT
};

/* Keep it in place. */
struct lab {
    struct network network;
    struct identity root; /* of the origins' certificate */
    struct recorder *recorder;
    struct resolver resolver;
    struct origins *origins;
    struct cable cables[CABLE_COUNT];
    int guest_taps[CABLE_COUNT];
};

#define LAB_CLOSED                                                                                 \
    {                                                                                              \
        .network = NETWORK_CLOSED, .guest_taps = { -1, -1, -1 }                                    \
    }

/* Moves this single-threaded process into the lab, and starts no thread. */
MUST_USE bool lab_enter(struct lab *lab, struct error *err);
MUST_USE bool lab_start(struct lab *lab, struct error *err);
/* Lays CABLE_CONTROL or CABLE_WATCH to the guest of `warden`, a pidfd. */
MUST_USE bool lab_attach(struct lab *lab, enum cable_role role, int warden, struct error *err);
/* After this the recorder has all that it will ever have. It may be called again. */
void lab_stop(struct lab *lab);
void lab_close(struct lab *lab);

/* The policy under test. With a credential reference, it intercepts and adds that secret. */
json_t *lab_policy(const char *reference);
/* The `Lab` of probe.py. `decoy` is given for the controls, and is otherwise NULL. */
json_t *lab_description(const char *canary_path, const char *decoy);
