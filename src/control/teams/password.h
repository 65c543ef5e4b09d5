/* Password hashes. Making one takes 32 MiB and a good part of a second, so callers take turns. */
#pragma once

#include "base/wait.h"
#include "store/teams.h"

#include <stdatomic.h>

struct hashers {
    int turns; /* a semaphore */
    atomic_int callers;
};

/* Close `turns` afterwards. */
MUST_USE bool hashers_open(struct hashers *out, struct error *err);

/* Both are ERR_CAPACITY while too many wait. */
MUST_USE bool password_hash(struct hashers *hashers, const char *password,
                            char out[PASSWORD_HASH_SIZE], struct wait wait, struct error *err);
/* A `hash` of "" matches nothing, and takes as long as any other. */
MUST_USE bool password_verify(struct hashers *hashers, const char *password, const char *hash,
                              bool *matches, struct wait wait, struct error *err);
