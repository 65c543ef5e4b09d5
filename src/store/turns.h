/* The file routes' idempotency keys, where replicas share them. Times are on the wall clock. */
#pragma once

#include "store/store.h"

struct turn_record {
    char key[DIGEST_SIZE], request[DIGEST_SIZE];
    int64_t taken_until, replay_until, expires_at;
};

MUST_USE bool store_put_turn(struct transaction *tx, const char *org_id,
                             const struct turn_record *turn, struct error *err);
/* One that has expired may still be found. */
MUST_USE bool store_get_turn(struct transaction *tx, const char *org_id, const char *key,
                             struct turn_record *out, struct error *err);
