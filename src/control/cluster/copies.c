/* The library's folder in a cluster: copies of the bucket's blobs, which come and go. */
#include "base/clock.h"
#include "control/cluster/objects.h"

#include <sys/stat.h>

enum {
    /* Whoever has fetched a blob has this long to make a machine of it. */
    FETCHED_KEPT_MS = 5 * 60 * 1000,
};

static bool use_copy(struct library *library, const char *digest)
{
    HOLD(&library->mutex);
    bool is_here = file_exists(library->folder, digest);
    if (is_here)
        json_object_set_new(library->used_at, digest, json_integer(clock_wall_ms()));
    return is_here;
}

static bool download(struct library *library, const char *digest, struct blob_draft *draft,
                     struct wait wait, struct error *err)
{
    struct stored_object object = {0};
    unsigned present = 0;
    char found[DIGEST_SIZE];
    if ((object_find(library, digest, &object, err) &&
         !library_make_room(library, (uint64_t)object.size, err)) ||
        !blob_draft_open(library->folder, draft, err) ||
        !object_fetch(library, digest, (struct object_files){&draft->fd, 1}, &present, wait, err) ||
        !blob_draft_seal(draft, found, err))
        return false;
    return text_equal(found, digest) ||
           fail(err, ERR_PRECONDITION, "the object %s is damaged: its SHA-256 is %s, and not %s",
                object.name, found, digest);
}

bool library_fetch(struct library *library, const char *digest, struct wait wait, struct error *err)
{
    if (!library->bucket || !digest[0])
        return true;
    if (!digest_valid(digest))
        return fail(err, ERR_INVALID, "the digest of a stored file is malformed");
    if (use_copy(library, digest))
        return true;
    if (!library->node)
        return fail(err, ERR_UNSUPPORTED, "only a worker keeps stored files");
    autoclaim struct claim claim = {0};
    autoblobdraft struct blob_draft draft = BLOB_DRAFT_NONE;
    autoloan struct loan loan = {0};
    loan_begin(library, &loan);
    loan_pin(&loan, digest);
    return claim_subject(library, "fetch", digest, &claim, wait, err) &&
           (use_copy(library, digest) ||
            (download(library, digest, &draft, wait, err) &&
             blob_draft_publish(&draft, digest, err) &&
             (use_copy(library, digest) || fail_errno(err, "find a stored file"))));
}

void library_list_cached(struct library *library, struct names *digests)
{
    autonames struct names files = {0};
    IGNORE(folder_list(library->folder, &files, &(struct error){0}));
    for (size_t i = 0; i < files.count; i++)
        if (digest_valid(files.name[i]))
            names_add(digests, files.name[i]);
}

/* With the mutex. One that this server has not used is as old as its file. */
static int64_t last_use(const struct library *library, const char *digest)
{
    for (const struct loan *loan = library->loans; loan; loan = loan->next)
        if (names_have(&loan->digests, digest))
            return INT64_MAX;
    if (text_equal(digest, library->stock_rootfs))
        return INT64_MAX;
    const json_t *used_at = json_object_get(library->used_at, digest);
    struct stat status;
    if (used_at || fstatat(library->folder, digest, &status, 0) < 0)
        return json_integer_value(used_at);
    return (int64_t)MAX_OF(status.st_atime, status.st_mtime) * 1000;
}

static bool is_unused_since(struct library *library, const char *digest, int64_t since)
{
    HOLD(&library->mutex);
    return last_use(library, digest) < since;
}

static bool drop_copy(struct library *library, const char *digest, int64_t unused_since,
                      struct error *err)
{
    HOLD(&library->mutex);
    if (last_use(library, digest) >= unused_since)
        return true;
    json_object_del(library->used_at, digest);
    return file_remove_tree(library->folder, digest, err);
}

static int compare_uses(const void *a, const void *b, void *library)
{
    int64_t first = last_use(library, *(char *const *)a);
    int64_t second = last_use(library, *(char *const *)b);
    return (first > second) - (first < second);
}

static void sort_by_use(struct library *library, struct names *digests)
{
    HOLD(&library->mutex);
    if (digests->count)
        qsort_r(digests->name, digests->count, sizeof(char *), compare_uses, library);
}

static bool has_room(const struct library *library, uint64_t size)
{
    return file_check_room(library->folder, size + CACHE_YIELDS_BELOW_MIB * MIB,
                           &(struct error){0});
}

bool library_make_room(struct library *library, uint64_t size, struct error *err)
{
    struct node *node = library->node;
    if (!node || has_room(library, size))
        return true;
    node->op->drop_memories(node, true);
    const int64_t since = clock_wall_ms() - FETCHED_KEPT_MS;
    autonames struct names copies = {0};
    autonames struct names needed = {0};
    library_list_cached(library, &copies);
    sort_by_use(library, &copies);
    if (!node->op->list_blobs(node, &needed, err))
        return false;
    for (size_t i = 0; i < copies.count && !has_room(library, size); i++)
        if (!names_have(&needed, copies.name[i]) && !drop_copy(library, copies.name[i], since, err))
            return false;
    return true;
}

static bool list_removed(struct library *library, int64_t since, struct names *removed,
                         struct error *err)
{
    autonames struct names copies = {0};
    autonames struct names idle = {0};
    library_list_cached(library, &copies);
    for (size_t i = 0; i < copies.count; i++)
        if (is_unused_since(library, copies.name[i], since))
            names_add(&idle, copies.name[i]);
    autorollback struct transaction tx = {0};
    if (!store_begin(library->store, ACCESS_READ, &tx, err))
        return false;
    for (size_t i = 0; i < idle.count; i++) {
        struct stored_object object;
        if (store_find_object(&tx, idle.name[i], &object, err))
            continue;
        if (err->kind != ERR_NOT_FOUND)
            return false;
        names_add(removed, idle.name[i]);
    }
    return true;
}

bool library_drop_removed(struct library *library, struct error *err)
{
    struct node *node = library->node;
    const int64_t since = clock_wall_ms();
    autonames struct names removed = {0};
    autonames struct names needed = {0};
    if (!node)
        return true;
    node->op->drop_memories(node, false);
    if (!list_removed(library, since, &removed, err))
        return false;
    for (size_t i = 0; i < removed.count; i++)
        node->op->forget_blob(node, removed.name[i]);
    if (removed.count && !node->op->list_blobs(node, &needed, err))
        return false;
    for (size_t i = 0; i < removed.count; i++)
        if (!names_have(&needed, removed.name[i]) &&
            !drop_copy(library, removed.name[i], since, err))
            return false;
    return true;
}
