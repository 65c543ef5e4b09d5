/*
 * What each record costs its organisation. The charge is kept in the record's row, and whatever
 * changes it moves the organisation's counters by the difference, so no request counts rows.
 */
#pragma once

#include "store/checkpoints.h"
#include "store/limits.h"

/* What a sandbox is to be charged, given what it has been. No I/O. */
struct amounts sandbox_charge(const struct sandbox *sandbox, const struct amounts *so_far);
/* In bytes. No I/O. */
int64_t checkpoint_charge(const struct checkpoint *checkpoint);

/* Nothing, for one that is not stored. */
MUST_USE bool store_get_sandbox_charge(struct transaction *tx, const struct sandbox *sandbox,
                                       struct amounts *out, struct error *err);
/* For a VM that an operation is about to make. It holds until the sandbox's state has settled. */
MUST_USE bool store_set_sandbox_charge(struct transaction *tx, const struct sandbox *sandbox,
                                       const struct amounts *charge, struct error *err);
/* For a build's VM, or {0} for none. A build that has ended is charged nothing. */
MUST_USE bool store_charge_build(struct transaction *tx, const char *org_id, const char *id,
                                 struct resources shape, struct error *err);

/* An organisation pays for a blob once, whatever names it. `*is_new` unless it did already. */
MUST_USE bool store_charge_blob(struct transaction *tx, const char *org_id, const char *digest,
                                int64_t size, bool *is_new, struct error *err);
MUST_USE bool store_refund_blob(struct transaction *tx, const char *org_id, const char *digest,
                                struct error *err);
/*
 * Sets two objects, each from organisations to objects with digests for keys: the blobs that a
 * release or a cache entry names and nobody pays for, and those of which the opposite holds.
 */
MUST_USE bool store_audit_blobs(struct transaction *tx, json_t *unpaid, json_t *unused,
                                struct error *err);

/* For the store's own files, after a put. */
MUST_USE bool charge_sandbox(struct transaction *tx, const struct sandbox *sandbox,
                             struct error *err);
MUST_USE bool charge_checkpoint(struct transaction *tx, const struct checkpoint *checkpoint,
                                struct error *err);
/* After a statement that has discarded some. */
MUST_USE bool refund_checkpoints(struct transaction *tx, struct error *err);
