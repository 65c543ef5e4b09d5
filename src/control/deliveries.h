/*
 * The controller's own: bringing a change to the gateways of many sandboxes. Each gets an update,
 * in the transaction that stores the change. A create or wake that has read the old records is thus
 * always followed by an update, which can be waited for, and which a restart does not lose.
 */
#pragma once

#include "control/internal.h"

/* Start from {0}. */
struct deliveries {
    struct delivery *item;
    size_t count;
};

#define autodeliveries __attribute__((cleanup(deliveries_free)))
void deliveries_free(struct deliveries *deliveries);

/* With the submit mutex held. `sandbox_ids` is an array. */
MUST_USE bool deliveries_plan(struct transaction *tx, const char *org_id, const json_t *sandbox_ids,
                              struct deliveries *out, struct error *err);
/* After the commit, with the mutex still held. */
void deliveries_queue(struct control *control, const struct deliveries *deliveries);
/* Up to ROTATION_WAIT_MS for all. `subject` names what was stored, for a failure's text. */
MUST_USE bool deliveries_await(struct control *control, const struct deliveries *deliveries,
                               const char *subject, struct wait wait, struct error *err);
