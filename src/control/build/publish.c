/* From a build's last stage to a release. */
#include "base/text.h"
#include "control/build/work.h"
#include "control/quota.h"
#include "store/templates.h"

/* As node/startup.h has it. */
static json_t *spell_command(const json_t *config, const json_t *command)
{
    json_t *env = json_array();
    json_add_assignments(env, json_object_get(config, "env"));
    json_add_assignments(env, json_object_get(command, "env"));
    json_t *spelled = json_deep_copy(command);
    json_object_set_new(spelled, "env", env);
    return spelled;
}

static json_t *spell_startup(const struct work *work, const json_t *config)
{
    const json_t *start = json_object_get(config, "start");
    const json_t *given = json_object_get(start, "apps");
    const json_t *ready = json_object_get(start, "ready");
    json_t *apps = json_array();
    for (size_t i = 0; i < json_array_size(given); i++)
        json_array_append_new(apps, spell_command(config, json_array_get(given, i)));
    return json_pack("{si ss so so? sO s{so s{}}}", "format", STARTUP_FORMAT, "owner",
                     work->build.org_id, "apps", apps, "ready",
                     json_is_object(ready) ? spell_command(config, ready) : NULL, "timeout_ms",
                     json_object_get(start, "timeout_ms"), "egress", "policy",
                     build_options_public_policy(&work->build), "secrets");
}

static bool store_startup(struct work *work, const json_t *config, char digest[DIGEST_SIZE],
                          struct error *err)
{
    json_auto_t *startup = spell_startup(work, config);
    autobuf struct buf text = {0};
    autoblobdraft struct blob_draft draft = BLOB_DRAFT_NONE;
    json_append(&text, startup);
    return blob_draft_open(work->control->library.folder, &draft, err) &&
           file_write_at(draft.fd, text.data, text.size, 0, err) &&
           loan_add(&work->loan, &draft, NULL, digest, err);
}

static void hear(void *log, struct slice output)
{
    build_log_output(log, false, output);
}

static bool try_start(struct work *work, const struct machine_spec *spec, struct error *err)
{
    struct node *node = work->control->node;
    const struct boot_listener listener = {hear, &work->log};
    build_log_say(&work->log, LINE_STEP,
                  "Starting the template, to save it with its commands running");
    if (!quota_hold_for_build(work->control, &work->build,
                              (struct resources){spec->vcpus, spec->memory_mib}, err))
        return false;
    if (work->forced)
        node->op->forget_blob(node, spec->startup);
    bool started = false;
    for (int64_t since = 0; !(started = node->op->prepare(node, spec, &listener, work->wait, err));)
        if (!work_await_room(work, &since, err))
            break;
    build_log_end_output(&work->log);
    return started;
}

bool work_finish_template(struct work *work, struct buf *manifest, struct error *err)
{
    const struct stage *stage = &work->stages[work->stage_count - 1];
    const struct resources own = work_resources(work, stage);
    const struct resources shape = resources_or(own, RESOURCES_USUAL);
    struct machine_spec spec = {"", shape.vcpus, shape.memory_mib, shape.disk_mib};
    if (!stage_flatten(work, stage, spec.rootfs, err) ||
        (json_object_get(stage->config, "start") &&
         !(store_startup(work, stage->config, spec.startup, err) && try_start(work, &spec, err))))
        return false;
    json_auto_t *object = json_pack("{si ss ss*}", "format", TEMPLATE_FORMAT, "rootfs", spec.rootfs,
                                    "startup", spec.startup[0] ? spec.startup : NULL);
    json_object_update(object, stage->config);
    json_object_set_new(object, "resources", resources_to_json(own));
    autofree char *text = json_dumps(object, JSON_COMPACT | JSON_SORT_KEYS);
    buf_append_text(manifest, text);
    return true;
}

/* Whoever may use a template may read this, so it has no file's contents and no argument's value.
 */
static json_t *spell_steps(const json_t *plan)
{
    json_t *steps = json_deep_copy(json_object_get(plan, "steps"));
    for (size_t i = 0; i < json_array_size(steps); i++) {
        json_t *step = json_array_get(steps, i);
        json_object_del(step, "base64");
        json_object_del(step, "text");
        if (json_object_del(step, "value") == 0)
            json_object_del(step, "label");
    }
    return steps;
}

json_t *work_provenance(const struct work *work)
{
    const struct build *build = &work->build;
    return json_pack("{ss ss ss? sO so}", "build_id", build->id, "source",
                     json_text_at(build->plan, "source"), "description",
                     json_text_at(build->plan, "description"), "origins", work->origins, "steps",
                     spell_steps(build->plan));
}

bool work_add_release(const struct work *work, struct transaction *tx, const char *manifest,
                      const json_t *provenance, struct error *err)
{
    const struct build *build = &work->build;
    const struct release_key key = {build->org_id, build->name, build->digest};
    if (!store_add_release(tx, key, manifest, provenance, err))
        return false;
    for (size_t i = 0; i < json_array_size(build->tags); i++)
        if (!store_put_tag(tx, key, json_string_value(json_array_get(build->tags, i)), err))
            return false;
    return true;
}
