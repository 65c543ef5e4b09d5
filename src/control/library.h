/*
 * The controller's own: the blobs that templates and builds are made of. A blob stays for as long
 * as a release or a cache entry names it, or a loan holds it. Calls are thread-safe.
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

struct library {
    struct store *store;
    int folder;
    /* Held while garbage is found and removed, and so by whoever finds a blob and then holds it. */
    pthread_mutex_t mutex;
    struct loan *loans;
    bool has_orphans; /* a loan has ended, or the server has started, since the last collection */

    pthread_mutex_t claims_mutex;
    struct claim *claims;
};

/* After a failure, too, close `folder`. */
MUST_USE bool library_open(struct library *library, struct store *store, const char *path,
                           struct error *err);

/* The blobs that one piece of work relies on. Start from {0}, and keep it in place. */
struct loan {
    struct library *library;
    struct names digests;
    struct loan *next;
};

#define autoloan __attribute__((cleanup(loan_end)))
void loan_begin(struct library *library, struct loan *out);
void loan_end(struct loan *loan);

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
/* Of a blob that the loan holds. */
MUST_USE bool loan_remember(const struct loan *loan, struct cache_key key,
                            const struct cache_entry *entry, struct error *err);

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
