/*
 * The keys that all members of a cluster share. The database holds them, sealed under the join
 * token, so neither the database nor the token alone gives any of them.
 */
#pragma once

#include "control/vault.h"
#include "gateway/tls/authority.h"
#include "store/bucket.h"

enum {
    JOIN_TOKEN_SIZE = 80
};

struct cluster_keys {
    uint8_t vault[VAULT_KEY_SIZE]; /* what a single machine has in VAULT_KEY_FILE */
    uint8_t bucket[BUCKET_KEY_SIZE];
    struct identity guest_root; /* what a single machine has in AUTHORITY_FILE */
    struct identity peer_root;  /* signs the members' certificates */
};

void join_token_new(char out[JOIN_TOKEN_SIZE]);

/*
 * Start from {0}. The first member makes the keys. With `inherit_from`, a single machine's data
 * folder, two of them are that machine's, and a cluster that has other keys is ERR_CONFLICT;
 * otherwise pass -1. Another token than the cluster's is ERR_DENIED. A token is any text of 32
 * characters or more; white space around it, and a BOM, do not count.
 */
MUST_USE bool cluster_keys_open(struct store *store, const char *join_token, int inherit_from,
                                struct cluster_keys *out, struct error *err);
/* Seals them under a new token. Members that run go on; the next start of each needs the new. */
MUST_USE bool cluster_keys_reseal(struct store *store, const char *join_token,
                                  const char *new_token, struct error *err);
#define autokeys __attribute__((cleanup(cluster_keys_free)))
/* Wipes them. Also after a failed open. */
void cluster_keys_free(struct cluster_keys *keys);
