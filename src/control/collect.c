/* Removing the releases, cache entries and blobs that nothing needs any more. */
#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "base/text.h"
#include "control/cluster/objects.h"
#include "control/internal.h"
#include "control/quota.h"
#include "store/templates.h"

/* A removed template's image would otherwise stay in the cache, and free no space. */
static bool release_blobs(struct transaction *tx, const json_t *dropped, struct error *err)
{
    for (size_t i = 0; i < json_array_size(dropped); i++) {
        const json_t *release = json_array_get(dropped, i);
        const char *org_id = json_string_value(json_array_get(release, 0));
        const char *rootfs = json_text_at(json_array_get(release, 1), "rootfs");
        uint64_t ignored = 0;
        if (rootfs && digest_valid(rootfs) &&
            !(store_note_blob(tx, rootfs, true, err) &&
              store_uncache_root(tx, org_id, rootfs, &ignored, err)))
            return false;
    }
    return true;
}

static bool drop_records(struct control *control, bool *dropped, struct error *err)
{
    json_auto_t *releases = json_array();
    uint64_t expired = 0;
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_PROMISE, &tx, err) ||
        !store_expire_cached(&tx, clock_wall_ms(), &expired, err) ||
        !store_drop_retired(&tx, releases, err) || !release_blobs(&tx, releases, err))
        return false;
    *dropped = expired || json_array_size(releases);
    return !*dropped || store_commit(&tx, err);
}

/* `garbage` is an object with the digests for keys. */
static bool find_garbage(struct control *control, json_t *garbage, struct error *err)
{
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !library_list_unnamed(&tx, garbage, err))
        return false;
    for (const struct loan *loan = control->library.loans; loan; loan = loan->next)
        for (size_t i = 0; i < loan->digests.count; i++)
            json_object_del(garbage, loan->digests.name[i]);
    return true;
}

/* An upload may have had the very bytes of the kernel, which machines need without any record. */
static bool remove_blob(struct control *control, const char *digest, bool was_template,
                        uint64_t *freed, struct error *err)
{
    int folder = control->library.folder;
    uint64_t size = 0;
    if (was_template || !blob_is_installed(folder, digest)) {
        control->node->op->forget_blob(control->node, digest);
        if (blob_size(folder, digest, &size))
            *freed += size;
        if (!file_remove_tree(folder, digest, err))
            return false;
    }
    fault_point("blob.removed");
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_NOTE, &tx, err) &&
           store_forget_blob(&tx, digest, err) && store_commit(&tx, err);
}

/* Any member may have left garbage, so it always looks. The sweepers remove what this leaves. */
static bool collect_in_cluster(struct control *control, bool thorough, uint64_t *freed,
                               struct error *err)
{
    struct library *library = &control->library;
    bool dropped = false, more = false;
    if (!drop_records(control, &dropped, err) || !quota_settle_blobs(library, err) ||
        !objects_release_blobs(library, freed, err))
        return false;
    if (thorough && !collect_objects(control, &more, err))
        log_warning("remove objects from the bucket, will try again: %s", err->text);
    return true;
}

bool collect_objects(struct control *control, bool *more, struct error *err)
{
    struct library *library = &control->library;
    return !library->bucket || (objects_sweep(library, clock_wall_ms(), more, err) &&
                                (*more || library_drop_removed(library, err)));
}

bool collect_garbage(struct control *control, bool thorough, uint64_t *freed, struct error *err)
{
    struct library *library = &control->library;
    if (library->bucket)
        return collect_in_cluster(control, thorough, freed, err);
    HOLD(&library->mutex);
    bool dropped = false;
    if (!drop_records(control, &dropped, err))
        return false;
    library->has_orphans |= dropped || thorough;
    if (!library->has_orphans)
        return true;
    json_auto_t *garbage = json_object();
    /* A power cut must not bring back a record whose file is gone. */
    if (!quota_settle_blobs(library, err) || !find_garbage(control, garbage, err) ||
        !store_sync(control->store, err))
        return false;
    const char *digest = NULL;
    json_t *was_template = NULL;
    json_object_foreach (garbage, digest, was_template)
        if (!remove_blob(control, digest, json_is_true(was_template), freed, err))
            return false;
    library->has_orphans = false;
    return true;
}

static bool evict_one(struct control *control, uint64_t *count, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_PROMISE, &tx, err) &&
           store_evict_cached(&tx, count, err) && (!*count || store_commit(&tx, err));
}

bool cache_yield_room(struct control *control, struct error *err)
{
    if (control->library.bucket)
        return library_make_room(&control->library, 0, err);
    uint64_t freed = 0;
    while (!control->stopping &&
           !file_check_room(control->library.folder, CACHE_YIELDS_BELOW_MIB * MIB, err)) {
        uint64_t evicted = 0;
        if (!evict_one(control, &evicted, err) ||
            (evicted && !collect_garbage(control, true, &freed, err)))
            return false;
        if (!evicted)
            break;
    }
    return true;
}
