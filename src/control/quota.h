/*
 * The controller's own: holding organisations to their quotas. Each check runs in the transaction
 * that records what it admits, and those of one organisation are serial. Nothing is refused that
 * takes no more than it has, so an organisation that is over a quota can always get under it.
 */
#pragma once

#include "control/internal.h"
#include "store/charges.h"

struct step;

struct standing {
    struct amounts quota; /* with the server's default for the number of sandboxes */
    struct org_usage usage;
};

/* Adds what the organisation's pools take, which the counters lack. */
MUST_USE bool quota_add_pools(struct transaction *tx, const char *org_id, struct amounts *total,
                              struct error *err);
/* Whether `wanted` fits in place of `held`, which the use includes. */
MUST_USE bool quota_check(const struct standing *standing, enum amount amount, int64_t held,
                          int64_t wanted, struct refusal *why);

/* Just before an operation and its sandbox are recorded. It may settle a new sandbox's shape. */
MUST_USE bool quota_admit_order(const struct control *control, struct transaction *tx,
                                struct sandbox *sandbox, const struct operation *operation,
                                struct refusal *why);
MUST_USE bool quota_admit_children(const struct control *control, struct transaction *tx,
                                   const struct sandbox *source, uint32_t count,
                                   struct refusal *why);
/* Last in an operation's plan, when the shape of its VM is known. A refusal is left in it. */
MUST_USE bool quota_admit_step(struct step *step, struct transaction *tx,
                               const struct sandbox *sandbox);

/* Before the pool is stored. */
MUST_USE bool quota_admit_pool(const struct control *control, struct transaction *tx,
                               const struct stored_pool *pool, struct refusal *why);
/* Whether a stored pool may be filled: a moved tag or a lower quota may have left no room. */
MUST_USE bool quota_check_pools(const struct control *control, struct transaction *tx,
                                const char *org_id, struct refusal *why);

/* In a transaction of its own. Replaces what the build's last VM was charged; {0} is for none. */
MUST_USE bool quota_hold_for_build(struct control *control, const struct build *build,
                                   struct resources shape, struct error *err);

/* quota_blobs.c */
/* In a transaction of its own. Only tells whether a file of this size would fit. */
MUST_USE bool quota_check_storage(const struct library *library, const char *org_id, uint64_t size,
                                  struct refusal *why);
/* Charges for the blob, unless the organisation has it already. Roll back after a refusal. */
MUST_USE bool quota_admit_blob(const struct library *library, struct transaction *tx,
                               const char *org_id, const char *digest, struct refusal *why);
/* Refunds the blobs that an organisation no longer names, and charges for any that it got free. */
MUST_USE bool quota_settle_blobs(const struct library *library, struct error *err);
