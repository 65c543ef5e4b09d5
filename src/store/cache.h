/* Which blobs builds can use again, and which blobs there are. */
#pragma once

#include "store/store.h"

enum cache_kind {
    CACHE_UPLOAD, /* by its own digest */
    CACHE_ALIAS,  /* an upload, by the digest of a client's key for it */
    CACHE_PULLED, /* a registry's layer, by its own digest */
    CACHE_STEP,   /* what a step changed */
    CACHE_ROOT,   /* an image's root filesystem */
    CACHE_FLAT,   /* a root filesystem with the layers of steps */
    CACHE_KIND_COUNT
};

struct cache_key {
    const char *org_id;
    enum cache_kind kind;
    const char *key; /* a digest */
};

/* Start from {0}. */
struct cache_entry {
    char digest[DIGEST_SIZE];
    json_t *detail; /* may be NULL, or JSON's null */
};

#define autoentry __attribute__((cleanup(cache_entry_free)))
void cache_entry_free(struct cache_entry *entry);

MUST_USE bool store_put_cached(struct transaction *tx, struct cache_key key,
                               const struct cache_entry *entry, int64_t expires_at,
                               struct error *err);
/* Also puts its end off. */
MUST_USE bool store_use_cached(struct transaction *tx, struct cache_key key, int64_t expires_at,
                               struct cache_entry *out, struct error *err);
/* These four add what they remove to `*count`. */
MUST_USE bool store_expire_cached(struct transaction *tx, int64_t now, uint64_t *count,
                                  struct error *err);
MUST_USE bool store_clear_cached(struct transaction *tx, const char *org_id, enum cache_kind kind,
                                 uint64_t *count, struct error *err);
/* Of what can be made again, the entry that would expire first. */
MUST_USE bool store_evict_cached(struct transaction *tx, uint64_t *count, struct error *err);
MUST_USE bool store_uncache_root(struct transaction *tx, const char *org_id, const char *digest,
                                 uint64_t *count, struct error *err);

/* Only the blobs that are noted here are ever removed. */
MUST_USE bool store_note_blob(struct transaction *tx, const char *digest, bool was_template,
                              struct error *err);
MUST_USE bool store_forget_blob(struct transaction *tx, const char *digest, struct error *err);
/* Those with no entry or hold: sets each digest in an object to whether it ever was a template. */
MUST_USE bool store_list_uncached_blobs(struct transaction *tx, json_t *out, struct error *err);
