/*
 * The gateways of the running VMs. One thread replaces those that die, and renews their
 * intermediates. Calls are thread-safe.
 */
#pragma once

#include "base/json.h"
#include "gateway/gateway.h"
#include "node/dialling.h"
#include "node/trust.h"

struct gateways {
    struct launcher *launcher;
    const struct trust *trust;
    struct dialling dialling;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct post *first;
    uint64_t posts_made, denials;
    int exits; /* an epoll set of the gateways and the dialler */
    int wake_event, stop_event;
    pthread_t keeper;
    bool keeping;
};

/* The pointers are borrowed. After a failure, too, call gateways_close. */
MUST_USE bool gateways_open(struct gateways *gateways, struct launcher *launcher,
                            const struct trust *trust, const struct dialler_options *options,
                            struct error *err);
/* The gateways of kept VMs go on running. Gateways that are all zeros are no error. */
void gateways_close(struct gateways *gateways);

/* For a jail that was just launched: starts one that denies all, and does not wait for it. */
MUST_USE bool gateways_add(struct gateways *gateways, const char *machine_id, struct error *err);
/* For a pooled VM: does ahead of time what its first policy would wait for. */
MUST_USE bool gateways_warm_up(struct gateways *gateways, const char *machine_id,
                               struct error *err);
/* Takes over the one that an earlier server left, or has it replaced. */
void gateways_adopt(struct gateways *gateways, const char *machine_id);
/* As set_egress in node.h. It cannot be canceled, as that would cost the sandbox its network. */
MUST_USE bool gateways_configure(struct gateways *gateways, const char *machine_id,
                                 struct slice egress, struct error *err);
/* Once the launcher has ended the machine's jail, and with it the gateway. */
void gateways_forget(struct gateways *gateways, const char *machine_id);

/* As count_denials in node.h. */
uint64_t gateways_count_denials(struct gateways *gateways);
/* Only asks: a gateway that does not answer, or is too old to, is left as it is. */
MUST_USE bool gateways_count(const char *machine_id, struct gateway_counts *out, struct wait wait,
                             struct error *err);
/* As read_decisions in node.h. */
MUST_USE bool gateways_read_decisions(const char *machine_id, uint64_t after, size_t limit,
                                      json_t **out, struct wait wait, struct error *err);
