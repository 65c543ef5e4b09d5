/* All that a build has an imager do: pulling, importing, and joining layers. */
#include "base/text.h"
#include "control/build/work.h"

/* Part of the cache's keys: raise it when the same layers would give another image. */
#define IMAGE_LAYOUT "ext4-1"

static void pass_on(void *log, const char *line)
{
    build_log_say(log, LINE_NOTE, "%s", line);
}

static bool start(struct work *work, bool network, struct imager *out, struct error *err)
{
    struct node *node = work->control->node;
    out->say = pass_on;
    out->context = &work->log;
    json_auto_t *bounds = NULL;
    return (!network || egress_find_bounds(work->control, work->build.org_id, &bounds, err)) &&
           node->op->start_imager(node, bounds, &out->socket, work->wait, err);
}

static bool start_tree(struct work *work, struct imager *out, struct error *err)
{
    autoclose int spool = -1;
    return start(work, false, out, err) &&
           blob_open_scratch(work->control->library.folder, &spool, err) &&
           imager_begin(out, spool, work->control->building.max_size, work->wait, err);
}

static bool add_layer(struct work *work, struct imager *imager, const char *digest,
                      const char *diff_id, struct error *err)
{
    autoclose int layer = -1;
    return library_open_blob(&work->control->library, digest, &layer, work->wait, err) &&
           imager_add_layer(imager, layer, diff_id, work->wait, err);
}

static bool load_stage(struct work *work, const struct stage *stage, struct imager *imager,
                       struct error *err)
{
    autoclose int origin = -1;
    if (!start_tree(work, imager, err) ||
        !library_open_blob(&work->control->library, stage->origin, &origin, work->wait, err) ||
        !imager_add_ext4(imager, origin, work->wait, err))
        return false;
    for (size_t i = 0; i < stage->layers.count; i++)
        if (!add_layer(work, imager, stage->layers.name[i], NULL, err))
            return false;
    return true;
}

static bool make_flat(struct work *work, const void *stage, int to, json_t **detail,
                      struct error *err)
{
    (void)detail;
    autoimager struct imager imager = {-1};
    build_log_say(&work->log, LINE_NOTE, "writing the root filesystem");
    return load_stage(work, stage, &imager, err) && imager_write_ext4(&imager, to, work->wait, err);
}

bool stage_flatten(struct work *work, const struct stage *stage, char rootfs[DIGEST_SIZE],
                   struct error *err)
{
    json_auto_t *inputs = json_pack("[sss]", IMAGE_LAYOUT, "stage", stage->state);
    const struct making making = {CACHE_FLAT, inputs, .make = make_flat, .context = stage};
    autoentry struct cache_entry entry = {0};
    bool cached = false;
    if (!stage->layers.count)
        return text_copy(rootfs, DIGEST_SIZE, stage->origin);
    return work_obtain(work, &making, &entry, &cached, err) &&
           text_copy(rootfs, DIGEST_SIZE, entry.digest);
}

bool stage_select(struct work *work, const struct stage *stage, const struct names *patterns,
                  int *out, struct error *err)
{
    autoimager struct imager imager = {-1};
    return blob_open_scratch(work->control->library.folder, out, err) &&
           load_stage(work, stage, &imager, err) &&
           imager_write_selection(&imager, patterns, *out, work->wait, err);
}

static bool make_empty(struct work *work, const void *context, int to, json_t **detail,
                       struct error *err)
{
    (void)context;
    (void)detail;
    autoimager struct imager imager = {-1};
    return start_tree(work, &imager, err) && imager_write_ext4(&imager, to, work->wait, err);
}

bool stage_from_nothing(struct work *work, struct stage *out, struct error *err)
{
    json_auto_t *inputs = json_pack("[ss]", IMAGE_LAYOUT, "empty");
    autoentry struct cache_entry entry = {0};
    bool cached = false;
    if (!work_obtain(work, &(struct making){CACHE_ROOT, inputs, .make = make_empty}, &entry,
                     &cached, err))
        return false;
    stage_begin(out, entry.digest, NULL);
    return true;
}

/* The entry's detail is {"config", "digest"}. `origin` is taken over. */
static bool begin_on(struct work *work, const struct making *making, json_t *origin,
                     struct stage *out, struct error *err)
{
    autoentry struct cache_entry entry = {0};
    bool cached = false;
    json_array_append_new(work->origins, origin);
    if (!work_obtain(work, making, &entry, &cached, err))
        return false;
    if (cached)
        build_log_say(&work->log, LINE_NOTE, "cached");
    json_object_update_missing_new(
        origin, json_pack("{sO*}", "digest", json_object_get(entry.detail, "digest")));
    const json_t *config = json_object_get(entry.detail, "config");
    if (json_array_size(json_object_get(config, "onbuild")))
        build_log_say(&work->log, LINE_WARNING,
                      "the image has ONBUILD triggers, which are not run: add them as steps");
    stage_begin(out, entry.digest, config);
    return true;
}

static json_t *describe(const struct image_info *info)
{
    return json_pack("{sO so}", "config", info->config, "digest",
                     json_sprintf("sha256:%s", info->digest));
}

static void info_drop(struct image_info **info)
{
    image_info_free(*info);
    free(*info);
}

/* It is too large for a thread's stack. */
#define autoinfo __attribute__((cleanup(info_drop)))

static bool make_imported(struct work *work, const void *step, int to, json_t **detail,
                          struct error *err)
{
    autoimager struct imager imager = {-1};
    autoinfo struct image_info *info = must_alloc(sizeof(*info));
    autoclose int archive = -1;
    autoclose int scratch = -1;
    if (!work_open_upload(work, json_text_at(step, "archive"), &archive, err) ||
        !blob_open_scratch(work->control->library.folder, &scratch, err) ||
        !start_tree(work, &imager, err) ||
        !imager_add_archive(&imager, archive, scratch, json_text_at(step, "pick"), info, work->wait,
                            err))
        return false;
    *detail = describe(info);
    return imager_write_ext4(&imager, to, work->wait, err);
}

bool stage_from_archive(struct work *work, const json_t *step, struct stage *out, struct error *err)
{
    const char *archive = json_text_at(step, "archive");
    json_auto_t *inputs =
        json_pack("[ssss?]", IMAGE_LAYOUT, "archive", archive, json_text_at(step, "pick"));
    const struct making making = {CACHE_ROOT, inputs, NULL, work->forced, make_imported, step};
    return begin_on(work, &making, json_pack("{so}", "archive", json_sprintf("sha256:%s", archive)),
                    out, err);
}

struct pull {
    struct imager *imager;
    const struct image_info *info;
    size_t index;
};

static bool make_fetched(struct work *work, const void *context, int to, json_t **detail,
                         struct error *err)
{
    (void)detail;
    const struct pull *pull = context;
    const struct image_layer *layer = &pull->info->layer[pull->index];
    build_log_say(&work->log, LINE_NOTE, "pulling layer %zu of %zu (%.12s, %.1f MiB)",
                  pull->index + 1, pull->info->layer_count, layer->digest,
                  (double)layer->size / MIB);
    return file_check_room(to, layer->size, err) &&
           imager_fetch(pull->imager, layer, to, work->wait, err);
}

static bool check_size(const struct work *work, const struct image_info *info, struct error *err)
{
    uint64_t left = work->control->building.max_size;
    for (size_t i = 0; i < info->layer_count; left -= info->layer[i++].size)
        if (info->layer[i].size > left)
            return fail(err, ERR_LIMIT, "the image has more than %zu MiB; see `serve --max-image`",
                        work->control->building.max_size / MIB);
    return true;
}

static bool make_pulled(struct work *work, const void *context, int to, json_t **detail,
                        struct error *err)
{
    struct pull pull = *(const struct pull *)context;
    autoimager struct imager unpacker = {-1};
    if (!check_size(work, pull.info, err) || !start_tree(work, &unpacker, err))
        return false;
    for (; pull.index < pull.info->layer_count; pull.index++) {
        const struct image_layer *layer = &pull.info->layer[pull.index];
        const struct making making = {CACHE_PULLED, .digest = layer->digest, .make = make_fetched,
                                      .context = &pull};
        autoentry struct cache_entry entry = {0};
        bool cached = false;
        if (!work_obtain(work, &making, &entry, &cached, err) ||
            !add_layer(work, &unpacker, layer->digest, layer->diff_id, err))
            return fail_wrap(err, "layer %zu (%.12s)", pull.index + 1, layer->digest);
    }
    *detail = describe(pull.info);
    return imager_write_ext4(&unpacker, to, work->wait, err);
}

bool stage_from_image(struct work *work, const char *reference, struct stage *out,
                      struct error *err)
{
    autofree struct image_reference *parts = must_alloc(sizeof(*parts));
    autoinfo struct image_info *info = must_alloc(sizeof(*info));
    autoimager struct imager puller = {-1};
    json_auto_t *login = NULL;
    if (!image_reference_parse(reference, parts, err) ||
        !build_options_login(work->control, &work->build, parts->registry, &login, err))
        return false;
    const struct pull_request request = {
        parts->text, json_text_at(login, "username"), json_text_at(login, "password"),
        names_have(&work->control->building.plain_registries, parts->registry)};
    if (!start(work, true, &puller, err) ||
        !imager_resolve(&puller, &request, info, work->wait, err))
        return false;
    json_auto_t *inputs = json_pack("[sss]", IMAGE_LAYOUT, "image", info->config_digest);
    const struct making making = {CACHE_ROOT,   inputs,      NULL,
                                  work->forced, make_pulled, &(struct pull){&puller, info}};
    return begin_on(work, &making,
                    json_pack("{ss so}", "image", parts->text, "digest",
                              json_sprintf("sha256:%s", info->digest)),
                    out, err);
}
