/*
 * Idempotency for what happens in a guest and leaves no record. A cluster keeps the keys in its
 * database, since a repeat may come to any replica.
 */
#pragma once

#include "control/control.h"

enum {
    FILE_KEY_KEPT_MS = 10 * 60 * 1000,
    FILE_KEY_REPLAY_MS = 60 * 1000,
    /* After this, a replica that took a turn counts as dead. It is more than an append can take. */
    TURN_TAKEN_MAX_MS = 2 * 60 * 1000,
};

/* Start from {0}. */
struct shared_turn {
    struct control *control; /* NULL unless it is to be ended */
    char org_id[ID_SIZE], key[DIGEST_SIZE];
    int64_t taken_until;
};

bool control_shares_turns(const struct control *control);
/*
 * Waits while the same request runs anywhere. `*repeats` if it has just succeeded. Another request
 * under the key is REASON_KEY_REUSED.
 */
MUST_USE bool control_take_turn(struct control *control, const struct caller *caller,
                                const struct request_key *key, struct shared_turn *out,
                                bool *repeats, struct wait wait, struct refusal *why);
/* Does nothing the second time. A failure is only logged. */
void shared_turn_end(struct shared_turn *turn, bool succeeded);
