/* What the node itself asks of a machine's agent. Each call is bounded. */
#pragma once

#include "node/fleet.h"
#include "wire/agent.h"

/* A connection for one request. Start from {0}, and keep it in place. */
struct guest_call {
    struct fleet *fleet;
    struct guest_link link;
};

#define autocall __attribute__((cleanup(guest_call_end)))
void guest_call_end(struct guest_call *call);
MUST_USE bool guest_call_begin(struct guest_call *call, struct fleet *fleet, const char *machine_id,
                               struct wait wait, struct error *err);

/* Waits until a booting guest answers. */
MUST_USE bool guest_await_boot(struct fleet *fleet, const char *machine_id, struct wait wait,
                               struct error *err);
MUST_USE bool guest_activate(struct fleet *fleet, const char *machine_id,
                             const struct agent_activation *activation, struct wait wait,
                             struct error *err);
MUST_USE bool guest_warm_up(struct fleet *fleet, const char *machine_id, enum warm_up depth,
                            struct wait wait, struct error *err);
/*
 * For a used disk: guest_trust without the step for Java, which would run as root whatever a user
 * of the guest has left under the name of keytool.
 */
MUST_USE bool guest_mend_trust(struct fleet *fleet, const char *machine_id,
                               const struct trust *trust, struct wait wait, struct error *err);
MUST_USE bool guest_trust(struct fleet *fleet, const char *machine_id, const struct trust *trust,
                          struct wait wait, struct error *err);
/* True only once the disk is flushed too. */
MUST_USE bool guest_freeze(struct fleet *fleet, const char *machine_id, struct wait wait,
                           struct error *err);
/* ERR_UNSUPPORTED, with the remedy, if the agent is too old. */
MUST_USE bool guest_measure(struct fleet *fleet, const char *machine_id, struct agent_stats *out,
                            struct wait wait, struct error *err);
