/*
 * The controller's own: the blobs that templates and builds are made of. A blob stays for as long
 * as a release or a cache entry names it, or a loan holds it. Calls are thread-safe.
 *
 * In a cluster a blob is in the bucket before any record names it, and the folder has only copies.
 */
#pragma once

#include "base/wait.h"
#include "control/template.h"
#include "store/blobs.h"
#include "store/cache.h"

enum {
    CACHE_BRIEFLY_KEPT_MS = 24 * HOUR_MS, /* uploads, and large files that are soon made again */
    CACHE_KEPT_MS = 7 * 24 * HOUR_MS,
    CACHE_YIELDS_BELOW_MIB = 2048, /* of room on the disk */
};

struct bucket;

struct library {
    struct store *store;
    int folder;
    /* Held while garbage is found and removed, and so by whoever finds a blob and then holds it. */
    pthread_mutex_t mutex;
    struct loan *loans;
    bool has_orphans; /* a loan has ended, or the server has started, since the last collection */

    pthread_mutex_t claims_mutex;
    struct claim *claims;

    /* In a cluster. */
    struct bucket *bucket; /* NULL on a single machine */
    struct node *node;     /* NULL where no copies are kept */
    struct wait wait;      /* for transfers that have none of their own */
    json_t *used_at;       /* of each copy, by digest */
    char stock_rootfs[DIGEST_SIZE];
};

/* After a failure, too, close it. */
MUST_USE bool library_open(struct library *library, struct store *store, const char *path,
                           struct error *err);
/* Makes it a cluster's, before any other call. All are borrowed. */
void library_join(struct library *library, struct bucket *bucket, struct node *node, int cancel_fd);
void library_close(struct library *library);

/* Fetches it, if need be. */
MUST_USE bool library_open_blob(struct library *library, const char *digest, int *out,
                                struct wait wait, struct error *err);
MUST_USE bool library_blob_size(struct library *library, const char *digest, uint64_t *out,
                                struct error *err);
/* As store_list_uncached_blobs, less those that a release names. */
MUST_USE bool library_list_unnamed(struct transaction *tx, json_t *out, struct error *err);

/* cluster/copies.c */
/* Brings a blob into the folder, unless it is there. Does nothing for "", or on a single machine.
 */
MUST_USE bool library_fetch(struct library *library, const char *digest, struct wait wait,
                            struct error *err);
/* Adds those that are in the folder. */
void library_list_cached(struct library *library, struct names *digests);
/* While `size` more would leave the disk nearly full, drops the least recently used copies. */
MUST_USE bool library_make_room(struct library *library, uint64_t size, struct error *err);
/* Drops the copies, and their bases, of blobs that the bucket no longer has. */
MUST_USE bool library_drop_removed(struct library *library, struct error *err);

/* The blobs that one piece of work relies on. Start from {0}, and keep it in place. */
struct loan {
    struct library *library;
    struct names digests;
    struct loan *next;
    struct wait wait;     /* for its uploads; may be set once it has begun */
    char holder[ID_SIZE]; /* of its holds in a cluster's database; "" while it has none */
};

#define autoloan __attribute__((cleanup(loan_end)))
void loan_begin(struct library *library, struct loan *out);
void loan_end(struct loan *loan);
/* Keeps only this process from removing it. */
void loan_pin(struct loan *loan, const char *digest);

/* ERR_NOT_FOUND if the cache does not have it. */
MUST_USE bool loan_find(struct loan *loan, struct cache_key key, struct cache_entry *out,
                        struct error *err);
/* The release that a reference leads to, with its root filesystem. */
MUST_USE bool loan_find_release(struct loan *loan, const char *org_id, const char *reference,
                                char digest[DIGEST_SIZE], struct manifest *out,
                                struct refusal *why);
/* Makes a blob of the draft. `expected` is NULL, or what its digest must be. */
MUST_USE bool loan_add(struct loan *loan, struct blob_draft *draft, const char *expected,
                       char digest[DIGEST_SIZE], struct error *err);
/* Holds a blob that is in the folder, and puts it into a cluster's bucket unless that has it. */
MUST_USE bool loan_share(struct loan *loan, const char *digest, struct error *err);
/* Of a blob that the loan holds, if the organisation's quota has room for it. */
MUST_USE bool loan_remember(const struct loan *loan, struct cache_key key,
                            const struct cache_entry *entry, struct refusal *why);

/* claims.c */

/* The sole right to make what a key stands for, so that those who want the same do it once. */
struct claim {
    struct library *library;
    char subject[DIGEST_SIZE];
    int turn; /* an event */
    struct claim *next;
};

/* Start from {0}, and keep it in place. */
#define autoclaim __attribute__((cleanup(claim_drop)))
void claim_drop(struct claim *claim);
/* Waits for those who came before. */
MUST_USE bool claim_take(struct library *library, struct cache_key key, struct claim *out,
                         struct wait wait, struct error *err);
/* The same for doing something to a subject of the bucket. */
MUST_USE bool claim_subject(struct library *library, const char *deed, const char *subject,
                            struct claim *out, struct wait wait, struct error *err);
