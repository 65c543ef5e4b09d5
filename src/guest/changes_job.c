/* The lookout that keeps the list of changed files. */
#include "base/clock.h"
#include "base/text.h"
#include "guest/change_log.h"
#include "guest/paths.h"
#include "guest/split.h"
#include "guest/watch_jobs.h"
#include "guest/watch_serve.h"

struct tracking {
    struct worker *worker;
    struct globs included, excluded;
    struct names roots;
    struct folder_tree trees[CHANGE_ROOTS_MAX];
    struct change_log log;
};

/* Its files get no events of their own. A root counts as removed if a folder above it moves. */
static bool may_have_taken_files(enum file_event_type type, const char *folder)
{
    return type == FILE_EVENT_RENAMED || (type == FILE_EVENT_REMOVED && text_equal(folder, "."));
}

static void record(struct folder_tree *tree, enum file_event_type type, const char *name,
                   bool is_folder)
{
    struct tracking *tracking = tree->context;
    if (type == FILE_EVENT_OVERFLOW)
        change_log_lose(&tracking->log, clock_wall_ns());
    else if (is_folder ? may_have_taken_files(type, name)
                       : !tracking->included.count || globs_match(&tracking->included, name))
        change_log_add(&tracking->log, tree->root, name, type, clock_wall_ns());
}

static void put_status(struct tracking *tracking, int64_t after_ns)
{
    struct buf *out = &tracking->worker->outbox;
    size_t start = wire_begin(out, WIRE_OK);
    wire_put_number(out, TAG_VERSION, AGENT_VERSION);
    change_log_put_status(&tracking->log, after_ns, clock_wall_ns(), out);
    wire_end(out, start);
}

static void answer(void *context, const struct wire_message *question)
{
    struct tracking *tracking = context;
    int64_t now_ns = clock_wall_ns();
    for (size_t i = 0; i < tracking->roots.count; i++)
        if (tracking->trees[i].has_blind_spots)
            change_log_lose(&tracking->log, now_ns);
    int64_t window_ns = (int64_t)wire_number(question, WATCH_TAG_WINDOW_NS);
    int64_t after_ns = (int64_t)wire_number(question, WATCH_TAG_AFTER_NS);
    after_ns = MAX_OF(window_ns > 0 ? now_ns - window_ns : after_ns, 0);
    if (question->type == AGENT_CHANGES_LIST)
        change_log_put_changes(&tracking->log, after_ns, &tracking->worker->outbox);
    put_status(tracking, after_ns);
}

static bool read_settings(struct tracking *tracking, const struct wire_message *request,
                          struct error *err)
{
    struct reader fields = rd_start(request->fields);
    for (struct wire_field field; wire_next(&fields, &field);) {
        autofree char *text = slice_text(field.value);
        if (field.tag == WATCH_TAG_INCLUDE)
            globs_add(&tracking->included, text);
        if (field.tag == WATCH_TAG_EXCLUDE)
            globs_add(&tracking->excluded, text);
        if (field.tag != WATCH_TAG_ROOT)
            continue;
        autofree char *root = path_resolve(text, tracking->worker->account.home);
        if (!names_have(&tracking->roots, root))
            names_add(&tracking->roots, root);
    }
    if (tracking->roots.count)
        return tracking->roots.count <= CHANGE_ROOTS_MAX ||
               fail(err, ERR_INVALID, "there may be at most %d roots", CHANGE_ROOTS_MAX);
    autofree char *root = NULL;
    if (!worker_path(tracking->worker, request, FILE_TAG_PATH, &root, err))
        return false;
    names_add(&tracking->roots, root);
    return true;
}

void changes_job(struct worker *worker, const struct wire_message *request, struct error *err)
{
    static struct tracking tracking;
    tracking = (struct tracking){worker, .log = change_log_start(clock_wall_ns())};
    if (!read_settings(&tracking, request, err))
        return;
    for (size_t i = 0; i < tracking.roots.count; i++) {
        tracking.trees[i] = (struct folder_tree){.root = tracking.roots.name[i],
                                                 .recursive = true,
                                                 .excluded = &tracking.excluded,
                                                 .report = record,
                                                 .context = &tracking};
        if (!job_start_tree(worker, &tracking.trees[i], err))
            return;
    }
    put_status(&tracking, 0);
    job_serve(worker, tracking.trees, tracking.roots.count, answer);
}
