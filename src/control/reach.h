/*
 * The node's calls that are no part of an operation, from any member: on its own node if that has
 * the sandbox, and otherwise on the sandbox's worker. One that is out of reach is ERR_UNAVAILABLE.
 */
#pragma once

#include "control/watch.h"
#include "node/node.h"

struct control;

/* The worker counts the link as `watch` is counted here, and may refuse it as watch.h would. */
MUST_USE bool reach_dial(struct control *control, const struct sandbox *sandbox,
                         struct watch *watch, struct guest_link *out, struct wait wait,
                         struct refusal *why);
/* Whether the link has ended for want of its worker, while the guest may be well. */
bool reach_was_lost(const struct guest_link *link);

MUST_USE bool reach_measure(struct control *control, const struct sandbox *sandbox,
                            struct machine_stats *out, struct wait wait, struct error *err);
/* ERR_NOT_FOUND if the sandbox has no machine. */
MUST_USE bool reach_decisions(struct control *control, const struct sandbox *sandbox,
                              uint64_t after, size_t limit, json_t **out, struct wait wait,
                              struct error *err);

enum {
    SCOUTED_WORKERS_MAX = 2
};

/* Whom a listing asks about its templates. Start from {0}. */
struct template_scout {
    char runtime[WORD_SIZE]; /* of the node that answered, or "" */
    bool chosen;
    size_t next, count;
    char worker_id[SCOUTED_WORKERS_MAX][ID_SIZE];
};

/* Of this member's node, or of a ready worker's. `out` is empty if none answers. */
void reach_template(struct control *control, struct template_scout *scout,
                    const struct machine_spec *spec, struct template_usage *out);
