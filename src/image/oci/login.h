/* The Authorization header for a registry, and what its refusals mean. */
#pragma once

#include "image/oci/request.h"

enum {
    LOGIN_MAX_TOKEN_SIZE = 32 * KIB,
    LOGIN_MAX_REPLY_SIZE = 256 * KIB,
};

/* Start from {0}. */
struct login {
    struct buf password;
    struct buf basic;         /* the header's value; empty without a login */
    struct buf authorization; /* what the registry gets; empty until it asks */
};

void login_free(struct login *login);
MUST_USE bool login_set(struct login *login, const char *username, const char *password,
                        struct error *err);
/* Renews `authorization`, as the challenge in the registry's `refusal` asks. */
MUST_USE bool login_answer(struct login *login, const struct requester *requester,
                           const struct answer *refusal, const struct origin *registry,
                           const char *repository, struct tree_pulse pulse, struct error *err);
/* Always false: says what an answer that is no success means. It repeats no secret. */
MUST_USE bool login_explain(const struct login *login, const struct answer *answer,
                            const struct origin *from, struct error *err);
