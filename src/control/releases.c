/* Inspecting, tagging and removing the releases of templates. */
#include "base/log.h"
#include "base/text.h"
#include "control/builds.h"
#include "control/internal.h"
#include "control/templates.h"

/* Sets `parts` and `digest`, for a key to point to. */
static bool find_release(struct transaction *tx, const char *org_id, const char *reference,
                         struct template_reference *parts, char digest[DIGEST_SIZE],
                         struct refusal *why)
{
    if (template_parse_reference(reference, parts, &why->error) &&
        template_resolve(tx, org_id, reference, digest, why))
        return true;
    if (why->error.kind == ERR_PRECONDITION)
        why->error.kind = ERR_NOT_FOUND;
    return false;
}

static json_t *value_or(const json_t *object, const char *key, json_t *fallback)
{
    json_t *value = json_object_get(object, key);
    if (!value)
        return fallback;
    json_decref(fallback);
    return json_incref(value);
}

static json_t *describe_config(const struct manifest *manifest)
{
    const struct resources shape = manifest_resources(manifest, (struct resources){0});
    return json_pack("{ss? ss? so so so so so s{si si si}}", "user", manifest->user, "workdir",
                     manifest->workdir, "env", value_or(manifest->json, "env", json_object()),
                     "shell", value_or(manifest->json, "shell", json_null()), "entrypoint",
                     value_or(manifest->json, "entrypoint", json_array()), "cmd",
                     value_or(manifest->json, "cmd", json_array()), "start",
                     value_or(manifest->json, "start", json_null()), "resources", "vcpu",
                     shape.vcpus, "memory_mib", shape.memory_mib, "disk_mib", shape.disk_mib);
}

bool control_inspect_release(struct control *control, const struct caller *caller,
                             const char *reference, json_t **out, struct refusal *why)
{
    struct error *err = &why->error;
    struct template_reference parts;
    char digest[DIGEST_SIZE];
    const struct release_key key = {caller->org_id, parts.name, digest};
    automanifest struct manifest manifest = {0};
    json_auto_t *tags = json_array();
    json_auto_t *provenance = NULL;
    int64_t created_at = 0;
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !find_release(&tx, caller->org_id, reference, &parts, digest, why) ||
        !template_load(&tx, caller->org_id, digest, &manifest, err) ||
        !store_list_tags(&tx, key, tags, err) ||
        !store_get_provenance(&tx, key, &provenance, &created_at, err))
        return false;
    uint64_t size = 0;
    store_rollback(&tx);
    if (!library_blob_size(&control->library, manifest.rootfs, &size, err) &&
        err->kind == ERR_UNAVAILABLE)
        return false;
    *out =
        json_pack("{ss ss sO sI ss sI so sO}", "name", parts.name, "digest", digest, "tags", tags,
                  "created_at", (json_int_t)created_at, "rootfs", manifest.rootfs, "size",
                  (json_int_t)size, "config", describe_config(&manifest), "provenance", provenance);
    return true;
}

bool releases_changed(struct control *control, struct error *err)
{
    return store_sync(control->store, err) && pools_follow_tags(control->pools, err);
}

bool control_tag_release(struct control *control, const struct caller *caller,
                         const char *reference, const char *name, const json_t *tags,
                         char digest[DIGEST_SIZE], struct refusal *why)
{
    struct error *err = &why->error;
    const char *org_id = caller->org_id;
    struct template_reference parts;
    autorollback struct transaction tx = {0};
    if (!template_check_target(name, tags, why) ||
        !store_begin_for(control->store, ACCESS_PROMISE, caller->org_id, &tx, err) ||
        !find_release(&tx, org_id, reference, &parts, digest, why) ||
        !store_copy_release(&tx, (struct release_key){org_id, parts.name, digest}, name, err))
        return false;
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (!store_put_tag(&tx, (struct release_key){org_id, name, digest},
                           json_string_value(json_array_get(tags, i)), err))
            return false;
    return store_commit(&tx, err) && releases_changed(control, err);
}

/* An empty `digest` stands for all of the name's releases. */
static bool retire(struct transaction *tx, struct release_key key, struct refusal *why)
{
    struct error *err = &why->error;
    char found[DIGEST_SIZE];
    size_t count = 0;
    if (!store_match_releases(tx, key.org_id, key.name, key.digest, found, &count, err))
        return false;
    if (!count)
        return fail(err, ERR_NOT_FOUND, "there is no template named %s", key.name);
    bool is_latest = !key.digest[0] ||
                     (store_get_tag(tx, key.org_id, key.name, TEMPLATE_DEFAULT_TAG, found, err) &&
                      text_equal(found, key.digest));
    return (!is_latest || template_check_not_stock(key.name, TEMPLATE_DEFAULT_TAG, why)) &&
           store_retire_releases(tx, key, err);
}

bool control_remove_template(struct control *control, const struct caller *caller,
                             const char *reference, struct refusal *why)
{
    struct error *err = &why->error;
    const char *org_id = caller->org_id;
    struct template_reference parts;
    char digest[DIGEST_SIZE] = "";
    autorollback struct transaction tx = {0};
    if (!template_parse_reference(reference, &parts, err) ||
        !store_begin_for(control->store, ACCESS_PROMISE, caller->org_id, &tx, err))
        return false;
    bool whole = text_equal(reference, parts.name);
    if (!whole && !find_release(&tx, org_id, reference, &parts, digest, why))
        return false;
    bool removed = !whole && parts.tag[0]
                       ? template_check_not_stock(parts.name, parts.tag, why) &&
                             store_delete_tag(&tx, org_id, parts.name, parts.tag, err)
                       : retire(&tx, (struct release_key){org_id, parts.name, digest}, why);
    if (!removed || !store_commit(&tx, err) || !releases_changed(control, err))
        return false;
    uint64_t freed = 0;
    if (!collect_garbage(control, false, &freed, err))
        log_warning("remove the files of %s, which will be tried again: %s", reference, err->text);
    return true;
}

/* A build that has yet to run needs its uploads. */
static bool clear_cache(struct transaction *tx, const char *org_id, uint64_t *count,
                        struct error *err)
{
    int64_t unfinished = 0;
    if (!store_count_unfinished_builds(tx, org_id, &unfinished, err))
        return false;
    for (int kind = 0; kind < CACHE_KIND_COUNT; kind++)
        if (!(unfinished && (kind == CACHE_UPLOAD || kind == CACHE_ALIAS)) &&
            !store_clear_cached(tx, org_id, kind, count, err))
            return false;
    return true;
}

bool control_prune_templates(struct control *control, const struct caller *caller, bool cache,
                             struct pruning *out, struct error *err)
{
    *out = (struct pruning){0};
    autorollback struct transaction tx = {0};
    return store_begin_for(control->store, ACCESS_PROMISE, caller->org_id, &tx, err) &&
           store_retire_untagged(&tx, caller->org_id, &out->releases, err) &&
           (cache
                ? clear_cache(&tx, caller->org_id, &out->cache_entries, err)
                : store_clear_cached(&tx, caller->org_id, CACHE_FLAT, &out->cache_entries, err)) &&
           store_commit(&tx, err) && releases_changed(control, err) &&
           collect_garbage(control, true, &out->freed_bytes, err);
}
