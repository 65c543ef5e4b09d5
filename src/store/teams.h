/* Organisations, their users, and the tokens by which callers are known. */
#pragma once

#include "store/store.h"

#define USER_ID_PREFIX "usr_"
#define KEY_ID_PREFIX "key_"
#define LOGIN_ID_PREFIX "login_"

enum {
    ORG_NAME_MAX = 63,
    EMAIL_MAX = 254,
    KEY_NAME_MAX = 128,
    PASSWORD_HASH_SIZE = 160,
    TOKEN_HINT_SIZE = sizeof("abcd"),
    ENDED_KEY_KEPT_MS = 7 * 24 * HOUR_MS,
};

struct org {
    char id[ID_SIZE], name[ORG_NAME_MAX + 1];
    uint32_t rate_limit; /* requests per second; 0 leaves it to the server */
    int64_t created_at;
};

struct user {
    char id[ID_SIZE], org_id[ID_SIZE];
    char email[EMAIL_MAX + 1]; /* in lower case */
    char role[WORD_SIZE];
    char password_hash[PASSWORD_HASH_SIZE];
    int64_t created_at;
};

enum token_kind {
    TOKEN_LOCAL, /* from the owner's socket; it has no id */
    TOKEN_LOGIN,
    TOKEN_KEY,
    TOKEN_KIND_COUNT
};

extern const char *const token_kind_names[TOKEN_KIND_COUNT];

struct token {
    char hash[DIGEST_SIZE], id[ID_SIZE], org_id[ID_SIZE];
    enum token_kind kind;
    char role[WORD_SIZE];  /* "" for a login, which has its user's */
    char user_id[ID_SIZE]; /* with whom it ends, and whose role it never exceeds; or "" */
    char name[KEY_NAME_MAX + 1];
    char hint[TOKEN_HINT_SIZE]; /* its last characters */
    char created_by[EMAIL_MAX + 1];
    bool trusted;
    int64_t created_at, expires_at, revoked_at, used_at;
};

/* A list in the order of ids. */
struct span {
    const char *after_id; /* "" starts at the first */
    size_t limit;
};

/* As a sandbox_visitor. */
typedef bool org_visitor(void *context, const struct org *org);
typedef bool user_visitor(void *context, const struct user *user);
typedef bool token_visitor(void *context, const struct token *token);

/* `reference` is an id or a name. */
MUST_USE bool store_get_org(struct transaction *tx, const char *reference, struct org *out,
                            struct error *err);
MUST_USE bool store_list_orgs(struct transaction *tx, struct span span, org_visitor *visit,
                              void *context, struct error *err);
MUST_USE bool store_set_rate_limit(struct transaction *tx, const struct org *org,
                                   struct error *err);
/* Gives an organisation, or with "" all, the stock template that `from_org_id` has. */
MUST_USE bool store_share_stock(struct transaction *tx, const char *from_org_id, const char *org_id,
                                struct error *err);
/* `*out` names one kind of thing that it still has, such as "sandboxes"; or is NULL. */
MUST_USE bool store_find_belongings(struct transaction *tx, const char *org_id, const char **out,
                                    struct error *err);
/* With its keys and caches. Its audit log stays until that expires. */
MUST_USE bool store_delete_org(struct transaction *tx, const char *org_id, struct error *err);

/* ERR_CONFLICT if any organisation has a user with that address. */
MUST_USE bool store_add_user(struct transaction *tx, const struct user *user, struct error *err);
/* Writes the role and the password. */
MUST_USE bool store_revise_user(struct transaction *tx, const struct user *user, struct error *err);
/* By id or address. With an `org_id` of "", in any organisation. */
MUST_USE bool store_get_user(struct transaction *tx, const char *org_id, const char *reference,
                             struct user *out, struct error *err);
MUST_USE bool store_list_users(struct transaction *tx, const char *org_id, struct span span,
                               user_visitor *visit, void *context, struct error *err);
/* With "", those of all organisations. */
MUST_USE bool store_count_users(struct transaction *tx, const char *org_id, int64_t *out,
                                struct error *err);
/* With the tokens that end with the user. */
MUST_USE bool store_delete_user(struct transaction *tx, const struct user *user, struct error *err);

MUST_USE bool store_add_token(struct transaction *tx, const struct token *token, struct error *err);
/* One that has ended is found too. */
MUST_USE bool store_find_token(struct transaction *tx, const char *hash, struct token *out,
                               struct org *org, struct error *err);
/* Removes every token that `airlock env` has given, but the one with this hash. */
MUST_USE bool store_delete_local_tokens(struct transaction *tx, const char *spared_hash,
                                        struct error *err);
MUST_USE bool store_note_token_use(struct transaction *tx, const char *hash, int64_t now,
                                   struct error *err);
/* A key is kept for ENDED_KEY_KEPT_MS, and any other token goes with the next sweep. */
MUST_USE bool store_revoke_token(struct transaction *tx, const char *hash, int64_t now,
                                 struct error *err);
/* Ends all of the user's logins but the newest `spared`. */
MUST_USE bool store_end_logins(struct transaction *tx, const struct user *user, size_t spared,
                               struct error *err);

/* The keys of an organisation or, unless `user_id` is "", those that end with that user. */
struct key_ring {
    const char *org_id, *user_id;
};

MUST_USE bool store_get_api_key(struct transaction *tx, struct key_ring ring, const char *id,
                                struct token *out, struct error *err);
MUST_USE bool store_list_api_keys(struct transaction *tx, struct key_ring ring, struct span span,
                                  token_visitor *visit, void *context, struct error *err);
/* Removes the keys that have ended, but for the newest `spared`, and counts the others. */
MUST_USE bool store_tidy_api_keys(struct transaction *tx, struct key_ring ring, size_t spared,
                                  int64_t now, int64_t *live, struct error *err);
