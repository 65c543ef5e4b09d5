#include "control/library.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/text.h"
#include "control/cluster/objects.h"
#include "control/quota.h"
#include "store/templates.h"

enum {
    LOAN_MAX_MS = 12 * HOUR_MS,    /* longer than a build; for a loan whose process has died */
    SHARE_PATIENCE_MS = 60 * 1000, /* workers that start together have the same stock template */
};

bool library_open(struct library *library, struct store *store, const char *path, struct error *err)
{
    *library = (struct library){store, -1, PTHREAD_MUTEX_INITIALIZER, .has_orphans = true,
                                .claims_mutex = PTHREAD_MUTEX_INITIALIZER};
    return blobs_open(path, &library->folder, err);
}

void library_join(struct library *library, struct bucket *bucket, struct node *node, int cancel_fd)
{
    library->bucket = bucket;
    library->node = node;
    library->wait = wait_until_canceled(cancel_fd);
    library->used_at = json_object();
}

void library_close(struct library *library)
{
    fd_drop(&library->folder);
    json_decref(library->used_at);
    library->used_at = NULL;
}

bool library_open_blob(struct library *library, const char *digest, int *out, struct wait wait,
                       struct error *err)
{
    return library_fetch(library, digest, wait, err) &&
           blob_open(library->folder, digest, out, err);
}

bool library_blob_size(struct library *library, const char *digest, uint64_t *out,
                       struct error *err)
{
    struct stored_object object;
    if (blob_size(library->folder, digest, out))
        return true;
    if (!library->bucket)
        return fail_errno(err, "find a stored file");
    if (!object_find(library, digest, &object, err))
        return false;
    *out = (uint64_t)object.size;
    return true;
}

/* Any text counts, so that this also spares what a later format of manifest names. */
static void spare_named(void *garbage, const json_t *manifest)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)manifest, key, value)
        if (json_is_string(value))
            json_object_del(garbage, json_string_value(value));
}

bool library_list_unnamed(struct transaction *tx, json_t *out, struct error *err)
{
    return store_list_uncached_blobs(tx, out, err) &&
           (!json_object_size(out) || store_list_manifests(tx, spare_named, out, err));
}

void loan_begin(struct library *library, struct loan *out)
{
    HOLD(&library->mutex);
    *out = (struct loan){library, .next = library->loans, .wait = library->wait};
    library->loans = out;
}

/* If this fails, they end by themselves. */
static void end_holds(const struct loan *loan)
{
    struct error err;
    autorollback struct transaction tx = {0};
    IGNORE(store_begin_for(loan->library->store, ACCESS_NOTE, "", &tx, &err) &&
           store_end_holds(&tx, loan->holder, &err) && store_commit(&tx, &err));
}

void loan_end(struct loan *loan)
{
    struct library *library = loan->library;
    if (!library)
        return;
    if (loan->holder[0])
        end_holds(loan);
    HOLD(&library->mutex);
    struct loan **link = &library->loans;
    while (*link != loan)
        link = &(*link)->next;
    *link = loan->next;
    library->has_orphans |= loan->digests.count > 0;
    names_free(&loan->digests);
    *loan = (struct loan){0};
}

void loan_pin(struct loan *loan, const char *digest)
{
    HOLD(&loan->library->mutex);
    names_add(&loan->digests, digest);
}

/* Against the other members of a cluster, which do not share the mutex. */
static bool hold_for_all(struct loan *loan, struct transaction *tx, const char *digest,
                         struct error *err)
{
    if (!loan->holder[0])
        id_new(loan->holder, "loan_");
    loan_pin(loan, digest);
    return store_hold(tx, loan->holder, digest, clock_wall_ms() + LOAN_MAX_MS, err);
}

static int64_t end_of(struct cache_key key)
{
    bool brief = key.kind == CACHE_UPLOAD || key.kind == CACHE_ALIAS || key.kind == CACHE_FLAT;
    return clock_wall_ms() + (brief ? CACHE_BRIEFLY_KEPT_MS : CACHE_KEPT_MS);
}

static bool find_in_cluster(struct loan *loan, struct cache_key key, struct cache_entry *out,
                            struct error *err)
{
    struct stored_object object;
    autorollback struct transaction tx = {0};
    return store_begin_for(loan->library->store, ACCESS_PROMISE, key.org_id, &tx, err) &&
           store_use_cached(&tx, key, end_of(key), out, err) &&
           store_find_object(&tx, out->digest, &object, err) &&
           hold_for_all(loan, &tx, out->digest, err) && store_commit(&tx, err);
}

bool loan_find(struct loan *loan, struct cache_key key, struct cache_entry *out, struct error *err)
{
    struct library *library = loan->library;
    if (library->bucket)
        return find_in_cluster(loan, key, out, err);
    HOLD(&library->mutex);
    autorollback struct transaction tx = {0};
    if (!store_begin(library->store, ACCESS_NOTE, &tx, err) ||
        !store_use_cached(&tx, key, end_of(key), out, err) || !store_commit(&tx, err))
        return false;
    if (!file_exists(library->folder, out->digest))
        return fail(err, ERR_NOT_FOUND, "the file of %s is gone", out->digest);
    names_add(&loan->digests, out->digest);
    return true;
}

static bool find_release_in_cluster(struct loan *loan, const char *org_id, const char *reference,
                                    char digest[DIGEST_SIZE], struct manifest *out,
                                    struct refusal *why)
{
    struct error *err = &why->error;
    autorollback struct transaction tx = {0};
    return store_begin_for(loan->library->store, ACCESS_PROMISE, org_id, &tx, err) &&
           template_resolve(&tx, org_id, reference, digest, why) &&
           template_load(&tx, org_id, digest, out, err) &&
           hold_for_all(loan, &tx, out->rootfs, err) && store_commit(&tx, err);
}

bool loan_find_release(struct loan *loan, const char *org_id, const char *reference,
                       char digest[DIGEST_SIZE], struct manifest *out, struct refusal *why)
{
    if (loan->library->bucket)
        return find_release_in_cluster(loan, org_id, reference, digest, out, why);
    HOLD(&loan->library->mutex);
    autorollback struct transaction tx = {0};
    if (!store_begin(loan->library->store, ACCESS_READ, &tx, &why->error) ||
        !template_resolve(&tx, org_id, reference, digest, why) ||
        !template_load(&tx, org_id, digest, out, &why->error))
        return false;
    names_add(&loan->digests, out->rootfs);
    return true;
}

static bool hold_new(struct loan *loan, const char *digest, struct error *err)
{
    HOLD(&loan->library->mutex);
    names_add(&loan->digests, digest);
    autorollback struct transaction tx = {0};
    return store_begin(loan->library->store, ACCESS_PROMISE, &tx, err) &&
           store_note_blob(&tx, digest, false, err) && store_commit(&tx, err);
}

static bool share(struct loan *loan, const char *digest, int fd, int64_t patience_ms,
                  struct error *err)
{
    struct shipment shipment = {BLOB_OBJECTS, digest, {&fd, 1}, .patience_ms = patience_ms};
    autorollback struct transaction tx = {0};
    return store_begin_for(loan->library->store, ACCESS_PROMISE, "", &tx, err) &&
           store_note_blob(&tx, digest, false, err) && hold_for_all(loan, &tx, digest, err) &&
           store_commit(&tx, err) && object_ship(loan->library, &shipment, loan->wait, err);
}

bool loan_share(struct loan *loan, const char *digest, struct error *err)
{
    autoclose int fd = -1;
    return blob_open(loan->library->folder, digest, &fd, err) &&
           share(loan, digest, fd, SHARE_PATIENCE_MS, err);
}

bool loan_add(struct loan *loan, struct blob_draft *draft, const char *expected,
              char digest[DIGEST_SIZE], struct error *err)
{
    if (!blob_draft_seal(draft, digest, err))
        return false;
    if (expected && !text_equal(digest, expected))
        return fail(err, ERR_INVALID, "its SHA-256 is %s, and not %s", digest, expected);
    if (loan->library->bucket)
        return share(loan, digest, draft->fd, 0, err) &&
               (!loan->library->node || blob_draft_publish(draft, digest, err));
    /* It is noted before it has its name, so that no crash leaves one that nobody would remove. */
    if (!hold_new(loan, digest, err) || !store_sync(loan->library->store, err) ||
        !blob_draft_publish(draft, digest, err))
        return false;
    fault_point("blob.published");
    return true;
}

bool loan_remember(const struct loan *loan, struct cache_key key, const struct cache_entry *entry,
                   struct refusal *why)
{
    struct error *err = &why->error;
    autorollback struct transaction tx = {0};
    return store_begin_for(loan->library->store, ACCESS_PROMISE, key.org_id, &tx, err) &&
           quota_admit_blob(loan->library, &tx, key.org_id, entry->digest, why) &&
           store_put_cached(&tx, key, entry, end_of(key), err) && store_commit(&tx, err);
}
