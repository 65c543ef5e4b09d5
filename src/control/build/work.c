#include "control/build/work.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "base/text.h"

enum {
    BUILD_MAX_MS = 6 * HOUR_MS,
    /* So that one which brings the server down does not do so for ever. */
    BUILD_MAX_ATTEMPTS = 8,
    ROOM_WAIT_MS = 10 * 60 * 1000,
    ROOM_RETRY_MS = 1000,
    STORE_RETRY_MS = 1000,
    OUTAGE_RETRY_MS = 5 * 1000, /* times the number of attempts */
};

bool work_obtain(struct work *work, const struct making *making, struct cache_entry *out,
                 bool *cached, struct error *err)
{
    struct library *library = &work->control->library;
    char digest[DIGEST_SIZE];
    autofree char *inputs = json_dumps(making->inputs, JSON_COMPACT | JSON_SORT_KEYS);
    if (inputs)
        digest_bytes(digest, text_slice(inputs));
    const struct cache_key key = {work->build.org_id, making->kind,
                                  inputs ? digest : making->digest};
    autoclaim struct claim claim = {0};
    *cached = false;
    if (!making->anew) {
        if (!claim_take(library, key, &claim, work->wait, err))
            return false;
        *cached = loan_find(&work->loan, key, out, err);
        if (*cached || err->kind != ERR_NOT_FOUND)
            return *cached;
    }
    cache_entry_free(out);
    autoblobdraft struct blob_draft draft = BLOB_DRAFT_NONE;
    struct refusal why = {0};
    return blob_draft_open(library->folder, &draft, err) &&
           making->make(work, making->context, draft.fd, &out->detail, err) &&
           loan_add(&work->loan, &draft, making->digest, out->digest, err) &&
           (loan_remember(&work->loan, key, out, &why) ||
            fail(err, why.error.kind, "%s", why.error.text));
}

bool work_open_upload(struct work *work, const char *digest, int *out, struct error *err)
{
    autoentry struct cache_entry entry = {0};
    if (loan_find(&work->loan, (struct cache_key){work->build.org_id, CACHE_UPLOAD, digest}, &entry,
                  err))
        return library_open_blob(&work->control->library, digest, out, work->wait, err);
    return err->kind == ERR_NOT_FOUND &&
           fail(err, ERR_NOT_FOUND, "the upload %s is gone: send it again", digest);
}

bool work_open_bytes(struct work *work, struct slice bytes, int *out, struct error *err)
{
    return blob_open_scratch(work->control->library.folder, out, err) &&
           file_write_at(*out, bytes.data, bytes.size, 0, err);
}

struct resources work_resources(const struct work *work, const struct stage *stage)
{
    return resources_or(resources_from_json(json_object_get(work->build.plan, "resources")),
                        resources_from_json(json_object_get(stage->config, "resources")));
}

bool work_await_room(struct work *work, int64_t *waiting_since, struct error *err)
{
    if (err->kind != ERR_CAPACITY)
        return false;
    if (!*waiting_since) {
        *waiting_since = clock_steady_ms();
        build_log_say(&work->log, LINE_NOTE, "waiting for memory: %s", err->text);
    }
    return clock_steady_ms() - *waiting_since < ROOM_WAIT_MS &&
           wait_sleep(ROOM_RETRY_MS, work->wait, err);
}

static void work_free(struct work **pointer)
{
    struct work *work = *pointer;
    for (size_t i = 0; i < work->stage_count; i++)
        stage_free(&work->stages[i]);
    free(work->stages);
    json_decref(work->origins);
    loan_end(&work->loan);
    build_free(&work->build);
    free(work);
}

static json_int_t attempts_of(const struct build *build)
{
    return json_integer_value(json_object_get(build->options, "attempts"));
}

static bool record_start(struct work *work, const char *org_id, const char *id, struct error *err)
{
    struct build *build = &work->build;
    autorollback struct transaction tx = {0};
    if (!store_begin_for(work->control->store, ACCESS_NOTE, org_id, &tx, err) ||
        !store_get_build(&tx, org_id, id, build, err))
        return false;
    if (build->state != BUILD_RUNNING)
        return true;
    json_object_set_new(build->options, "attempts", json_integer(attempts_of(build) + 1));
    return store_put_build(&tx, build, err) && store_commit(&tx, err);
}

/* `manifest` is NULL for a failure. A build that was canceled meanwhile stays as it is. */
static bool record_end(struct work *work, const char *manifest, const json_t *provenance,
                       struct error *err)
{
    const struct build *build = &work->build;
    autobuild struct build stored = {0};
    autorollback struct transaction tx = {0};
    return store_begin_for(work->control->store, ACCESS_PROMISE, build->org_id, &tx, err) &&
           store_get_build_status(&tx, build->org_id, build->id, &stored, err) &&
           (build_finished(&stored) ||
            ((!manifest || work_add_release(work, &tx, manifest, provenance, err)) &&
             store_put_build(&tx, build, err) && store_commit(&tx, err)));
}

/* An accepted build has to end, so a store that fails is tried again. */
static bool try_again(const struct work *work, const char *id, bool *logged, struct error *err)
{
    if (!*logged)
        log_error("record build %s: %s", id, err->text);
    *logged = true;
    return err->kind != ERR_NOT_FOUND &&
           wait_sleep(STORE_RETRY_MS, wait_until_canceled(work->control->stop_fd), err);
}

static bool take_steps(struct work *work, struct error *err)
{
    const json_t *steps = json_object_get(work->build.plan, "steps");
    size_t count = json_array_size(steps);
    work->stages = must_alloc(count * sizeof(*work->stages));
    for (size_t i = 0; i < count; i++) {
        const json_t *step = json_array_get(steps, i);
        const char *label = json_text_at(step, json_object_get(step, "label") ? "label" : "do");
        json_int_t line = json_integer_value(json_object_get(step, "line"));
        work->log.step = (int64_t)i + 1;
        work->forced |= json_is_true(json_object_get(step, "force"));
        build_log_say(&work->log, LINE_STEP, "[%zu/%zu] %s", i + 1, count, label);
        if (wait_sleep(0, work->wait, err) && work_take_step(work, step, err)) {
            fault_point("build.stepped");
            continue;
        }
        work->build.failed_step = work->log.step;
        return line ? fail_wrap(err, "step %zu, line %lld (%.60s)", i + 1, line, label)
                    : fail_wrap(err, "step %zu (%.60s)", i + 1, label);
    }
    work->log.step = 0;
    return true;
}

static bool perform(struct work *work, struct buf *manifest, struct error *err)
{
    if (attempts_of(&work->build) > BUILD_MAX_ATTEMPTS)
        return fail(err, ERR_LIMIT, "the server stopped %d times during this build",
                    BUILD_MAX_ATTEMPTS);
    if (attempts_of(&work->build) > 1)
        build_log_say(&work->log, LINE_NOTE, "%s: going on from the cache",
                      work->control->cluster ? "the build was interrupted"
                                             : "the server was restarted");
    work->forced = json_is_true(json_object_get(work->build.options, "force"));
    bool stepped = cache_yield_room(work->control, err) && take_steps(work, err);
    workshop_close(work);
    if (stepped && work_finish_template(work, manifest, err))
        return true;
    return clock_steady_ms() >= work->wait.deadline_ms &&
           fail(err, ERR_TIMEOUT, "the build took more than %d hours", BUILD_MAX_MS / HOUR_MS);
}

void work_on_build(struct control *control, const char *org_id, const char *id, struct wait wait)
{
    __attribute__((cleanup(work_free))) struct work *work = must_alloc(sizeof(*work));
    struct build *build = &work->build;
    work->control = work->log.control = control;
    work->log.build_id = id;
    work->wait = wait_within(wait, BUILD_MAX_MS);
    work->origins = json_array();
    loan_begin(&control->library, &work->loan);
    work->loan.wait = work->wait;
    struct error err = {0};
    bool logged = false;
    while (!record_start(work, org_id, id, &err))
        if (!try_again(work, id, &logged, &err))
            return;
    if (build->state != BUILD_RUNNING)
        return;

    autobuf struct buf manifest = {0};
    bool built = perform(work, &manifest, &err);
    if (!built && (control->stopping || !wait_sleep(0, wait, &(struct error){0})))
        return;
    if (!built && err.kind == ERR_UNAVAILABLE && attempts_of(build) < BUILD_MAX_ATTEMPTS) {
        build_log_say(&work->log, LINE_WARNING, "%s", err.text);
        IGNORE(wait_sleep(OUTAGE_RETRY_MS * attempts_of(build), wait, &err));
        return;
    }
    if (built)
        digest_bytes(build->digest, buf_slice(&manifest));
    else
        build_log_say(&work->log, LINE_ERROR, "%s", err.text);
    json_auto_t *provenance = work_provenance(work);
    build_end(build, built ? NULL : err.text);
    fault_point("build.done");
    while (!record_end(work, built ? buf_text(&manifest) : NULL, provenance, &err))
        if (!try_again(work, id, &logged, &err))
            return;
    if (!releases_changed(control, &err))
        log_error("after build %s: %s", id, err.text);
    watches_notify(&control->watches, id);
}
