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

/*
 * Reads the key file in `folder`, or makes it. From then on jansson wipes what it frees, as values
 * pass through it: so call this before other threads use JSON.
 */
MUST_USE bool vault_open(const char *folder, struct vault *out, struct error *err);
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
