/*
 * Taking one step. One that changes files is first reduced to an action, with its words filled in:
 * that is both what the VM is asked to do and the key to the cache.
 */
#include "base/base64.h"
#include "base/text.h"
#include "control/build/work.h"
#include "image/plan/plan.h"
#include "wire/build.h"

#include <sys/stat.h>

enum {
    /* The two blocks that end every tar. */
    EMPTY_TAR_SIZE = 1024
};

static struct stage *current(const struct work *work)
{
    return &work->stages[work->stage_count - 1];
}

static const struct stage *stage_named(const struct work *work, const json_t *step)
{
    const json_t *number = json_object_get(step, "stage");
    return number ? &work->stages[json_integer_value(number)] : NULL;
}

static bool from_template(struct work *work, const char *reference, struct stage *out,
                          struct error *err)
{
    automanifest struct manifest manifest = {0};
    char digest[DIGEST_SIZE];
    struct refusal why = {0};
    if (!loan_find_release(&work->loan, work->build.org_id, reference, digest, &manifest, &why)) {
        *err = why.error;
        return false;
    }
    json_array_append_new(work->origins, json_pack("{ss so}", "template", reference, "digest",
                                                   json_sprintf("sha256:%s", digest)));
    stage_begin(out, manifest.rootfs, manifest.json);
    return true;
}

static bool begin_stage(struct work *work, const json_t *step, struct error *err)
{
    struct stage *stage = &work->stages[work->stage_count++];
    if (json_object_get(step, "image"))
        return stage_from_image(work, json_text_at(step, "image"), stage, err);
    if (json_object_get(step, "template"))
        return from_template(work, json_text_at(step, "template"), stage, err);
    if (json_object_get(step, "archive"))
        return stage_from_archive(work, step, stage, err);
    if (!stage_named(work, step))
        return stage_from_nothing(work, stage, err);
    stage_copy(stage, stage_named(work, step));
    return true;
}

/* NULL is the user's home. */
static const char *folder_of(const struct work *work)
{
    const char *folder = stage_setting(current(work), "workdir");
    bool as_docker = text_equal(json_text_at(work->build.plan, "source"), "dockerfile");
    return folder || !as_docker ? folder : "/";
}

static void add_place(const struct work *work, json_t *action)
{
    json_object_update_missing_new(action, json_pack("{ss* ss*}", "user",
                                                     stage_setting(current(work), "user"), "cwd",
                                                     folder_of(work)));
}

/* One that is absent, or that comes to nothing and is not `needed`, is left out. */
static bool fill_in(const struct work *work, json_t *action, const char *name, bool needed,
                    struct error *err)
{
    const char *word = json_text_at(action, name);
    json_auto_t *value = NULL;
    if (word && !stage_expand(current(work), word, &value, err))
        return false;
    if (json_string_length(value) || (value && needed))
        json_object_set(action, name, value);
    else
        json_object_del(action, name);
    return true;
}

static bool reduce_copy(const struct work *work, json_t *action, struct error *err)
{
    const struct stage *source = stage_named(work, action);
    json_t *sources = json_object_get(action, "sources");
    for (size_t i = 0; source && i < json_array_size(sources); i++) {
        json_t *value = NULL;
        if (!stage_expand(current(work), json_string_value(json_array_get(sources, i)), &value,
                          err))
            return false;
        json_array_set_new(sources, i, value);
    }
    if (source)
        json_object_set_new(action, "stage", json_string(source->state));
    if (!fill_in(work, action, "dest", true, err) || !fill_in(work, action, "owner", false, err) ||
        !fill_in(work, action, "text", true, err))
        return false;
    const char *dest = json_text_at(action, "dest");
    if (dest[0] != '/')
        add_place(work, action);
    return dest[0] || fail(err, ERR_INVALID, "the destination comes to nothing");
}

static bool reduce(const struct work *work, json_t *action, struct error *err)
{
    json_object_del(action, "label");
    json_object_del(action, "line");
    json_object_del(action, "force");
    json_object_set_new(action, "on", json_string(current(work)->state));
    if (plan_verb_of(action) == PLAN_COPY)
        return reduce_copy(work, action, err);
    json_object_del(action, "path");
    if (plan_verb_of(action) == PLAN_RUN) {
        json_object_set_new(action, "env", stage_variables(current(work)));
        json_object_set_new(action, "argv", stage_command(current(work), action));
        json_object_del(action, "in_shell");
    }
    if (!fill_in(work, action, "user", false, err))
        return false;
    add_place(work, action);
    return true;
}

struct task {
    const json_t *step, *action;
};

static void keep_path(void *path, const struct file_info *info)
{
    buf_append(path, info->path.data, info->path.size);
}

static bool find_destination(struct work *work, const json_t *action, struct buf *out,
                             struct error *err)
{
    const char *dest = json_text_at(action, "dest");
    const char *folder = json_text_at(action, "cwd");
    autolink struct guest_link link = {0};
    if (folder)
        buf_append_text(out, folder);
    else if (dest[0] != '/' &&
             !(workshop_dial(work, &link, err) &&
               guest_stat(link.fd, &(struct file_place){"~", json_text_at(action, "user")},
                          &(struct file_visitor){keep_path, out},
                          wait_within(work->wait, GUEST_ANSWER_MS), err)))
        return fail_wrap(err, "find the user's home");
    const char *last = strrchr(dest, '/') ? strrchr(dest, '/') + 1 : dest;
    buf_printf(out, "%s%s%s", dest[0] == '/' || text_equal(buf_text(out), "/") ? "" : "/", dest,
               text_equal(last, ".") || text_equal(last, "..") ? "/" : "");
    return true;
}

static bool open_contents(struct work *work, const struct task *task, struct names *sources,
                          int *out, struct error *err)
{
    const json_t *action = task->action;
    const json_t *listed = json_object_get(action, "sources");
    for (size_t i = 0; i < json_array_size(listed); i++)
        names_add(sources, json_string_value(json_array_get(listed, i)));
    const char *upload = json_text_at(action, listed ? "archive" : "file");
    const char *encoded = json_text_at(action, "base64");
    const char *text = json_text_at(action, "text");
    autobuf struct buf bytes = {0};
    if (upload)
        return work_open_upload(work, upload, out, err);
    if (encoded)
        return (base64_decode(&bytes, text_slice(encoded)) ||
                fail(err, ERR_INVALID, "bad base64")) &&
               work_open_bytes(work, buf_slice(&bytes), out, err);
    if (text)
        return work_open_bytes(work, text_slice(text), out, err);
    if (!stage_select(work, stage_named(work, task->step), sources, out, err))
        return false;
    names_free(sources);
    names_add(sources, "*/*");
    return true;
}

static bool is_empty_tar(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_size <= EMPTY_TAR_SIZE;
}

static bool copy(struct work *work, const struct task *task, struct error *err)
{
    const json_t *action = task->action;
    const json_t *mode = json_object_get(action, "mode");
    autonames struct names sources = {0};
    autobuf struct buf dest = {0};
    autoclose int contents = -1;
    autolink struct guest_link link = {0};
    if (!open_contents(work, task, &sources, &contents, err) ||
        !find_destination(work, action, &dest, err))
        return false;
    if (json_object_get(action, "stage") && is_empty_tar(contents)) {
        build_log_say(&work->log, LINE_WARNING, "the sources match nothing");
        return true;
    }
    const struct copy_request request = {.dest = buf_text(&dest),
                                         .sources = sources.count ? &sources : NULL,
                                         .name = json_text_at(action, "name"),
                                         .owner = json_text_at(action, "owner"),
                                         .keep_owners =
                                             json_is_true(json_object_get(action, "keep_owners")) ||
                                             json_object_get(action, "stage"),
                                         .touch = json_is_true(json_object_get(action, "touch")),
                                         .has_mode = mode != NULL,
                                         .mode = (uint32_t)json_integer_value(mode)};
    return workshop_dial(work, &link, err) &&
           guest_copy(link.fd, &request, contents, work->wait, err);
}

static bool act(struct work *work, const struct task *task, struct error *err)
{
    const json_t *action = task->action;
    autolink struct guest_link link = {0};
    switch (plan_verb_of(action)) {
    case PLAN_RUN:
        return workshop_run(work, action, err);
    case PLAN_COPY:
        return copy(work, task, err);
    default:
        return workshop_dial(work, &link, err) &&
               guest_make_workdir(link.fd, json_text_at(action, "cwd"),
                                  json_text_at(action, "user"), work->wait, err);
    }
}

static bool make_layer(struct work *work, const void *task, int to, json_t **detail,
                       struct error *err)
{
    (void)detail;
    work->build.steps_run++;
    return workshop_open(work, current(work), err) && act(work, task, err) &&
           workshop_take_layer(work, to, err);
}

static bool change_files(struct work *work, const json_t *step, struct error *err)
{
    json_auto_t *action = json_deep_copy(step);
    const struct making making = {CACHE_STEP,   action,     NULL,
                                  work->forced, make_layer, &(struct task){step, action}};
    autoentry struct cache_entry entry = {0};
    bool cached = false;
    if (!reduce(work, action, err) || !work_obtain(work, &making, &entry, &cached, err))
        return false;
    stage_add_layer(current(work), entry.digest);
    work->build.steps_cached += cached;
    if (cached)
        build_log_say(&work->log, LINE_NOTE, "cached");
    else
        text_copy(work->machine_state, DIGEST_SIZE, current(work)->state);
    return true;
}

bool work_take_step(struct work *work, const json_t *step, struct error *err)
{
    enum plan_verb verb = plan_verb_of(step);
    if (verb == PLAN_FROM)
        return begin_stage(work, step, err);
    if (verb == PLAN_RUN || verb == PLAN_COPY)
        return change_files(work, step, err);
    return stage_configure(current(work), step, err) &&
           (verb != PLAN_WORKDIR || change_files(work, step, err));
}
