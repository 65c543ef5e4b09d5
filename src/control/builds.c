/* Accepting builds, and telling how they stand. */
#include "control/builds.h"

#include "base/clock.h"
#include "base/text.h"
#include "control/build/options.h"
#include "control/check.h"
#include "control/internal.h"
#include "image/imager/imager.h"
#include "image/plan/plan.h"
#include "store/sharing.h"

static bool check_inputs(struct control *control, const struct caller *caller, const json_t *step,
                         struct error *err)
{
    const char *image = json_text_at(step, "image");
    const char *template = json_text_at(step, "template");
    const char *upload = json_text_at(step, json_object_get(step, "file") ? "file" : "archive");
    autofree struct image_reference *image_parts = must_alloc(sizeof(*image_parts));
    struct template_reference template_parts;
    if ((image && !image_reference_parse(image, image_parts, err)) ||
        (template && !template_parse_reference(template, &template_parts, err)))
        return false;
    char digest[DIGEST_SIZE];
    uint64_t size = 0;
    if (!upload || (text_copy(digest, sizeof(digest), upload) &&
                    control_find_upload(control, caller, NULL, digest, &size, err)))
        return true;
    return err->kind == ERR_NOT_FOUND &&
           fail(err, ERR_INVALID, "no file with the SHA-256 %s has been uploaded", upload);
}

static bool check_plan(struct control *control, const struct caller *caller, const json_t *plan,
                       struct error *err)
{
    if (!plan_check(plan, err))
        return false;
    const json_t *steps = json_object_get(plan, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (!check_inputs(control, caller, json_array_get(steps, i), err))
            return fail_wrap(err, "step %zu", i + 1);
    return true;
}

/* Gives a build that waits its order. */
static bool complete(struct control *control, const struct caller *caller,
                     const struct build_order *order, struct build *build, struct refusal *why)
{
    json_t *options = NULL;
    if (!check_plan(control, caller, order->plan, &why->error))
        return false;
    const struct resources shape =
        resources_or(resources_from_json(json_object_get(order->plan, "resources")),
                     resources_from_json(json_object_get(build->plan, "resources")));
    if (!check_resources(&shape, control->min_memory_mib, why) ||
        !build_options_make(control, caller->org_id, order, &options, why))
        return false;
    json_decref(build->plan);
    json_decref(build->options);
    build->plan = json_deep_copy(order->plan);
    json_object_set_new(build->plan, "resources", resources_to_json(shape));
    build->options = options;
    build->state = BUILD_PENDING;
    return true;
}

static bool commit(struct control *control, struct transaction *tx, const struct build *build,
                   struct error *err)
{
    bool is_news = build->state != BUILD_WAITING;
    if (!store_put_build(tx, build, err) ||
        (is_news && !store_notify(tx, TOPIC_BUILD, build->id, err)) || !store_commit(tx, err))
        return false;
    if (is_news)
        crew_hear(control->crew);
    watches_notify(&control->watches, build->id);
    return store_sync(control->store, err);
}

bool control_create_build(struct control *control, const struct caller *caller,
                          const struct build_target *target, const struct build_order *order,
                          struct build *out, struct refusal *why)
{
    struct error *err = &why->error;
    *out = (struct build){
        .tags = json_array_size(target->tags) ? json_deep_copy(target->tags)
                                              : json_pack("[s]", TEMPLATE_DEFAULT_TAG),
        .plan = json_pack("{so}", "resources", resources_to_json(target->resources)),
        .created_at = clock_wall_ms()};
    id_new(out->id, "");
    text_copy(out->org_id, ID_SIZE, caller->org_id);
    text_copy(out->name, sizeof(out->name), target->name);
    int64_t unfinished = 0;
    autorollback struct transaction tx = {0};
    if (!template_check_target(target->name, out->tags, why) ||
        !check_resources(&target->resources, control->min_memory_mib, why) ||
        (order && !complete(control, caller, order, out, why)) ||
        !store_begin_for(control->store, ACCESS_PROMISE, caller->org_id, &tx, err) ||
        !store_count_unfinished_builds(&tx, caller->org_id, &unfinished, err))
        return false;
    if (unfinished >= BUILDS_UNFINISHED_MAX)
        return refuse(why, ERR_LIMIT, REASON_QUEUE_FULL,
                      "%d builds are unfinished; try again later", BUILDS_UNFINISHED_MAX);
    return commit(control, &tx, out, err);
}

static bool load(struct transaction *tx, const struct caller *caller, const char *name,
                 const char *id, struct build *out, struct error *err)
{
    bool found = store_get_build_status(tx, caller->org_id, id, out, err);
    if (!found && err->kind != ERR_NOT_FOUND)
        return false;
    return (found && text_equal(out->name, name)) ||
           fail(err, ERR_NOT_FOUND, "template %s has no such build", name);
}

static bool check_waiting(const struct build *build, struct error *err)
{
    return build->state == BUILD_WAITING ||
           fail(err, ERR_CONFLICT, "the build cannot be started: its state is %s",
                build_state_names[build->state]);
}

bool control_start_build(struct control *control, const struct caller *caller, const char *name,
                         const char *id, const struct build_order *order, struct refusal *why)
{
    struct error *err = &why->error;
    autobuild struct build build = {0};
    autobuild struct build now = {0};
    autorollback struct transaction tx = {0};
    return control_get_build(control, caller, name, id, NULL, &build, err) &&
           check_waiting(&build, err) && complete(control, caller, order, &build, why) &&
           store_begin_for(control->store, ACCESS_PROMISE, caller->org_id, &tx, err) &&
           load(&tx, caller, name, id, &now, err) && check_waiting(&now, err) &&
           commit(control, &tx, &build, err);
}

bool control_cancel_build(struct control *control, const struct caller *caller, const char *name,
                          const char *id, struct error *err)
{
    autobuild struct build build = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, caller->org_id, &tx, err) ||
        !load(&tx, caller, name, id, &build, err))
        return false;
    if (build_finished(&build))
        return true;
    if (!store_get_build(&tx, caller->org_id, id, &build, err))
        return false;
    /* Its worker, if it has one, publishes nothing once the record has ended. */
    build_end(&build, BUILD_CANCELED_TEXT);
    return commit(control, &tx, &build, err);
}

bool control_list_builds(struct control *control, const struct caller *caller, const char *name,
                         const char *before_id, size_t limit, build_visitor *visit, void *context,
                         struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_list_builds(&tx, caller->org_id, name, before_id, limit, visit, context, err) &&
           store_commit(&tx, err) && store_sync(control->store, err);
}

static bool read_once(struct control *control, const struct caller *caller, const char *name,
                      const char *id, const struct build_reading *reading, struct build *out,
                      bool *has_news, struct error *err)
{
    int64_t lines = 0;
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !load(&tx, caller, name, id, out, err) ||
        (reading && reading->limit &&
         !(store_count_build_lines(&tx, id, &lines, err) &&
           store_list_build_lines(&tx, id, reading->after, reading->limit, reading->visit,
                                  reading->context, err))))
        return false;
    *has_news = !reading || build_finished(out) || (reading->limit && lines > reading->after);
    return true;
}

bool control_get_build(struct control *control, const struct caller *caller, const char *name,
                       const char *id, const struct build_reading *reading, struct build *out,
                       struct error *err)
{
    autowatch struct watch *watch = NULL;
    if (!id_valid(id, ""))
        return fail(err, ERR_NOT_FOUND, "there is no such build: its id is a UUID");
    if (reading && !watch_open(&control->watches, caller->org_id, id, &watch, err))
        return false;
    for (bool has_news = false;
         read_once(control, caller, name, id, reading, out, &has_news, err);) {
        struct error over;
        if (has_news || !wait_sleep(0, reading->patience, &over) ||
            !watch_wait(watch, reading->patience, &over))
            return store_sync(control->store, err);
    }
    return false;
}
