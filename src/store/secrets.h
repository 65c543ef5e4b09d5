/* Sealed secrets, and which sandboxes use them. The store never sees a plain value. */
#pragma once

#include "store/store.h"

enum {
    SECRET_NAME_MAX = 64
};

struct stored_secret {
    char id[ID_SIZE], org_id[ID_SIZE];
    char name[SECRET_NAME_MAX + 1]; /* may be "" */
    json_t *hosts;                  /* an array of names and wildcards; empty for any host */
    json_t *sealed;                 /* as control/vault.h writes it */
    json_t *metadata;               /* an object of strings */
    int64_t version;                /* counts its values */
    int64_t created_at, updated_at;
};

/* Start from {0}. */
#define autostored __attribute__((cleanup(stored_secret_free)))
void stored_secret_free(struct stored_secret *secret);

/* Of a secret that exists, the name and the hosts stay as they are. */
MUST_USE bool store_put_secret(struct transaction *tx, const struct stored_secret *secret,
                               struct error *err);
/* By its id or its name. */
MUST_USE bool store_get_secret(struct transaction *tx, const char *org_id, const char *reference,
                               struct stored_secret *out, struct error *err);
MUST_USE bool store_delete_secret(struct transaction *tx, const struct stored_secret *secret,
                                  struct error *err);

/* As sandbox_visitor. */
typedef bool secret_visitor(void *context, const struct stored_secret *secret);

/* Oldest first. `after_id` is "" for the start. */
MUST_USE bool store_list_secrets(struct transaction *tx, const char *org_id, const char *after_id,
                                 size_t limit, secret_visitor *visit, void *context,
                                 struct error *err);

MUST_USE bool store_add_secret_use(struct transaction *tx, const struct sandbox *sandbox,
                                   const char *secret_id, struct error *err);
MUST_USE bool store_clear_secret_uses(struct transaction *tx, const struct sandbox *sandbox,
                                      struct error *err);
/* Appends the ids of the sandboxes that use it to an array. */
MUST_USE bool store_list_secret_users(struct transaction *tx, const struct stored_secret *secret,
                                      json_t *sandbox_ids, struct error *err);
