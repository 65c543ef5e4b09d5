#include "control/library.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/text.h"

bool library_open(struct library *library, struct store *store, const char *path, struct error *err)
{
    *library = (struct library){store, -1, PTHREAD_MUTEX_INITIALIZER, .has_orphans = true,
                                .claims_mutex = PTHREAD_MUTEX_INITIALIZER};
    return blobs_open(path, &library->folder, err);
}

void loan_begin(struct library *library, struct loan *out)
{
    HOLD(&library->mutex);
    *out = (struct loan){library, .next = library->loans};
    library->loans = out;
}

void loan_end(struct loan *loan)
{
    struct library *library = loan->library;
    if (!library)
        return;
    HOLD(&library->mutex);
    struct loan **link = &library->loans;
    while (*link != loan)
        link = &(*link)->next;
    *link = loan->next;
    library->has_orphans |= loan->digests.count > 0;
    names_free(&loan->digests);
    *loan = (struct loan){0};
}

static int64_t end_of(struct cache_key key)
{
    bool brief = key.kind == CACHE_UPLOAD || key.kind == CACHE_ALIAS || key.kind == CACHE_FLAT;
    return clock_wall_ms() + (brief ? CACHE_BRIEFLY_KEPT_MS : CACHE_KEPT_MS);
}

bool loan_find(struct loan *loan, struct cache_key key, struct cache_entry *out, struct error *err)
{
    struct library *library = loan->library;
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

bool loan_find_release(struct loan *loan, const char *org_id, const char *reference,
                       char digest[DIGEST_SIZE], struct manifest *out, struct refusal *why)
{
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

bool loan_add(struct loan *loan, struct blob_draft *draft, const char *expected,
              char digest[DIGEST_SIZE], struct error *err)
{
    if (!blob_draft_seal(draft, digest, err))
        return false;
    if (expected && !text_equal(digest, expected))
        return fail(err, ERR_INVALID, "its SHA-256 is %s, and not %s", digest, expected);
    /* It is noted before it has its name, so that no crash leaves one that nobody would remove. */
    if (!hold_new(loan, digest, err) || !store_sync(loan->library->store, err) ||
        !blob_draft_publish(draft, digest, err))
        return false;
    fault_point("blob.published");
    return true;
}

bool loan_remember(const struct loan *loan, struct cache_key key, const struct cache_entry *entry,
                   struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(loan->library->store, ACCESS_PROMISE, &tx, err) &&
           store_put_cached(&tx, key, entry, end_of(key), err) && store_commit(&tx, err);
}

/* The list is in the order of arrival, so the first with a subject has it. */
static void raise_first(const struct library *library, const char *subject)
{
    const struct claim *claim = library->claims;
    while (claim && !text_equal(claim->subject, subject))
        claim = claim->next;
    if (claim)
        event_raise(claim->turn);
}

static struct claim **link_to(struct library *library, const struct claim *claim)
{
    struct claim **link = &library->claims;
    while (*link != claim)
        link = &(*link)->next;
    return link;
}

void claim_drop(struct claim *claim)
{
    struct library *library = claim->library;
    if (!library)
        return;
    HOLD(&library->claims_mutex);
    *link_to(library, claim) = claim->next;
    raise_first(library, claim->subject);
    close(claim->turn);
    *claim = (struct claim){0};
}

static void line_up(struct library *library, struct claim *claim)
{
    HOLD(&library->claims_mutex);
    claim->library = library;
    *link_to(library, NULL) = claim;
    raise_first(library, claim->subject);
}

bool claim_take(struct library *library, struct cache_key key, struct claim *out, struct wait wait,
                struct error *err)
{
    autofree char *subject = must_format("%s %d %s", key.org_id, key.kind, key.key);
    digest_bytes(out->subject, text_slice(subject));
    if (!event_open(&out->turn, err))
        return false;
    line_up(library, out);
    return wait_fd(out->turn, POLLIN, wait, err);
}
