/* Removing the releases, cache entries and blobs that nothing needs any more. */
#include "base/clock.h"
#include "base/fault.h"
#include "base/text.h"
#include "control/internal.h"
#include "store/templates.h"

/* A removed template's image would otherwise stay in the cache, and free no space. */
static bool release_blobs(struct transaction *tx, const json_t *manifests, struct error *err)
{
    for (size_t i = 0; i < json_array_size(manifests); i++) {
        const char *rootfs = json_text_at(json_array_get(manifests, i), "rootfs");
        uint64_t ignored = 0;
        if (rootfs && digest_valid(rootfs) &&
            !(store_note_blob(tx, rootfs, err) && store_uncache_root(tx, rootfs, &ignored, err)))
            return false;
    }
    return true;
}

static bool drop_records(struct control *control, bool *dropped, struct error *err)
{
    json_auto_t *manifests = json_array();
    uint64_t expired = 0;
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_PROMISE, &tx, err) ||
        !store_expire_cached(&tx, clock_wall_ms(), &expired, err) ||
        !store_drop_retired(&tx, manifests, err) || !release_blobs(&tx, manifests, err))
        return false;
    *dropped = expired || json_array_size(manifests);
    return !*dropped || store_commit(&tx, err);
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

/* `garbage` is an object with the digests for keys. */
static bool find_garbage(struct control *control, json_t *garbage, struct error *err)
{
    autonames struct names uncached = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !store_list_uncached_blobs(&tx, &uncached, err))
        return false;
    for (size_t i = 0; i < uncached.count; i++)
        json_object_set_new(garbage, uncached.name[i], json_null());
    for (const struct loan *loan = control->library.loans; loan; loan = loan->next)
        for (size_t i = 0; i < loan->digests.count; i++)
            json_object_del(garbage, loan->digests.name[i]);
    return !json_object_size(garbage) || store_list_manifests(&tx, spare_named, garbage, err);
}

static bool remove_blob(struct control *control, const char *digest, uint64_t *freed,
                        struct error *err)
{
    uint64_t size = 0;
    control->node->op->forget_blob(control->node, digest);
    if (blob_size(control->library.folder, digest, &size))
        *freed += size;
    if (!file_remove_tree(control->library.folder, digest, err))
        return false;
    fault_point("blob.removed");
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_NOTE, &tx, err) &&
           store_forget_blob(&tx, digest, err) && store_commit(&tx, err);
}

bool collect_garbage(struct control *control, bool thorough, uint64_t *freed, struct error *err)
{
    struct library *library = &control->library;
    HOLD(&library->mutex);
    bool dropped = false;
    if (!drop_records(control, &dropped, err))
        return false;
    library->has_orphans |= dropped || thorough;
    if (!library->has_orphans)
        return true;
    json_auto_t *garbage = json_object();
    /* A power cut must not bring back a record whose file is gone. */
    if (!find_garbage(control, garbage, err) || !store_sync(control->store, err))
        return false;
    const char *digest = NULL;
    json_t *unused = NULL;
    json_object_foreach (garbage, digest, unused)
        if (!remove_blob(control, digest, freed, err))
            return false;
    library->has_orphans = false;
    return true;
}
