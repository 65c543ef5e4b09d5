/* The controller's own: finding a worker for an operation. */
#pragma once

#include "control/internal.h"
#include "store/assignments.h"

struct placement {
    char node_id[ID_SIZE]; /* "" if no worker takes work */
    bool fits;             /* as far as its last report tells */
};

/* The best for the operation, wherever the sandbox is now. `avoided_id` may be NULL. */
MUST_USE bool placement_choose(struct transaction *tx, const struct sandbox *sandbox,
                               const struct operation *operation, const char *avoided_id,
                               struct placement *out, struct error *err);
/* For the first in the queue of a sandbox that no working node has. May load `backlogs`. */
MUST_USE bool placement_place(struct transaction *tx, struct backlogs *backlogs,
                              const struct sandbox *sandbox, const struct operation *operation,
                              struct placement *out, struct error *err);
/* The best for a sandbox whose memory `saver` has yet to save, but for that worker itself. */
MUST_USE bool placement_choose_like(struct transaction *tx, const struct sandbox *sandbox,
                                    const struct node_info *saver, struct placement *out,
                                    struct error *err);
/* In a transaction on the whole store: places the operations that have had no worker. */
MUST_USE bool placement_assign_waiting(struct transaction *tx, struct error *err);
