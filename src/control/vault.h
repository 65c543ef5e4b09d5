/* Seals secrets with AES-256-GCM, under a key that is kept outside the database. */
#pragma once

#include "store/secrets.h"

#define VAULT_KEY_FILE "secrets.key"

enum {
    VAULT_KEY_SIZE = 32
};

struct vault {
    uint8_t sealing_key[VAULT_KEY_SIZE], digest_key[VAULT_KEY_SIZE], token_key[VAULT_KEY_SIZE];
};

/* From now on jansson wipes what it frees. Call it before other threads use JSON. */
void vault_wipe_freed_json(void);
/* Reads the key file in `folder`, or makes it. Calls the above, as values pass through jansson. */
MUST_USE bool vault_open(const char *folder, struct vault *out, struct error *err);
/* Its two halves, for a key that is kept elsewhere. */
MUST_USE bool vault_read_key(int dir, uint8_t out[VAULT_KEY_SIZE], struct error *err);
void vault_derive(const uint8_t key[VAULT_KEY_SIZE], struct vault *out);
void vault_close(struct vault *vault);

/* Sets `sealed`, which then opens only with the same id, organisation, name and hosts. */
MUST_USE bool vault_seal(const struct vault *vault, struct stored_secret *secret,
                         struct slice value, struct error *err);
/* A new JSON string. A wrong key or a changed record is ERR_PRECONDITION. */
MUST_USE bool vault_unseal(const struct vault *vault, const struct stored_secret *secret,
                           json_t **out, struct error *err);
/* A digest against which nobody can test a guess without the key. */
void vault_digest(const struct vault *vault, struct slice bytes, char out[DIGEST_SIZE]);
/* A token that only this key gives, for one purpose and one id. */
void vault_token(const struct vault *vault, const char *purpose, const char *id,
                 char out[DIGEST_SIZE]);
