/*
 * A pass stands for another token, its maker, for a while. It begins as the code of a login link,
 * which is then traded for a token.
 */
#pragma once

#include "store/store.h"

#define PASS_ID_PREFIX "link_"

struct pass {
    char hash[DIGEST_SIZE], id[ID_SIZE], maker_hash[DIGEST_SIZE];
    bool traded; /* `hash` is then the token's, and no longer the code's */
    int64_t expires_at;
};

/* Of its maker's that are like it in `traded`, only the newest `spared` stay beside it. */
MUST_USE bool store_add_pass(struct transaction *tx, const struct pass *pass, size_t spared,
                             struct error *err);
/* One that has expired is found too. */
MUST_USE bool store_find_pass(struct transaction *tx, const char *hash, bool traded,
                              struct pass *out, struct error *err);
/* Of two that race, one gets ERR_NOT_FOUND. */
MUST_USE bool store_delete_pass(struct transaction *tx, const char *hash, struct error *err);
