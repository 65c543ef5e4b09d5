/* The lookout that streams a folder's events, or keeps them for a watcher. */
#include "base/text.h"
#include "guest/file_info.h"
#include "guest/watch_jobs.h"
#include "guest/watch_serve.h"
#include "wire/watches_messages.h"

enum {
    STREAM_BATCH_SIZE = 64 * KIB,
    OVERFLOW_EVENT_MAX_SIZE = 64,
};

struct watching {
    struct worker *worker;
    bool with_info;

    /* A watcher's events, as frames. */
    struct buf queue;
    size_t queued;
    size_t last_start;
    enum file_event_type last_type;
    char last_name[GUEST_PATH_MAX_SIZE + 1];
    bool full;
};

static void put_event(struct buf *out, const struct folder_tree *tree, enum file_event_type type,
                      const char *name)
{
    const struct watching *watching = tree->context;
    size_t start = wire_begin(out, AGENT_FILE_EVENT);
    wire_put_number(out, WATCH_TAG_TYPE, type);
    if (type != FILE_EVENT_OVERFLOW) {
        autofree char *path = tree_path(tree, name);
        wire_put_text(out, WATCH_TAG_NAME, name);
        wire_put_text(out, WATCH_TAG_PATH, path);
        /* What has the name of a file that went is another file. */
        bool went = type == FILE_EVENT_REMOVED || type == FILE_EVENT_RENAMED;
        struct stat status;
        if (watching->with_info && !went && lstat(path, &status) == 0)
            file_info_put(out, path, &status, &watching->worker->names);
    }
    wire_end(out, start);
}

static void stream_event(struct folder_tree *tree, enum file_event_type type, const char *name,
                         bool is_folder)
{
    (void)is_folder;
    const struct watching *watching = tree->context;
    put_event(&watching->worker->outbox, tree, type, name);
    if (watching->worker->outbox.size >= STREAM_BATCH_SIZE)
        job_flush(watching->worker);
}

/* A file that is written bit by bit would fill the queue with one event, so repeats take its place.
 */
static void queue_event(struct folder_tree *tree, enum file_event_type type, const char *name,
                        bool is_folder)
{
    (void)is_folder;
    struct watching *watching = tree->context;
    struct buf *queue = &watching->queue;
    if (watching->full)
        return;
    if (watching->queued && type == watching->last_type && text_equal(name, watching->last_name)) {
        queue->size = watching->last_start;
        watching->queued--;
    }
    watching->last_start = queue->size;
    watching->last_type = type;
    text_copy(watching->last_name, sizeof(watching->last_name), name);
    put_event(queue, tree, type, name);
    watching->full = ++watching->queued == WATCHER_EVENTS_MAX ||
                     queue->size > WATCHER_EVENTS_MAX_SIZE - OVERFLOW_EVENT_MAX_SIZE;
    if (watching->full) {
        queue->size = watching->last_start;
        put_event(queue, tree, FILE_EVENT_OVERFLOW, "");
    }
}

static void drain(void *context, const struct wire_message *question)
{
    (void)question;
    struct watching *watching = context;
    buf_append(&watching->worker->outbox, watching->queue.data, watching->queue.size);
    buf_free(&watching->queue);
    watching->queued = 0;
    watching->full = false;
    worker_answer(watching->worker, NULL);
}

void watch_job(struct worker *worker, const struct wire_message *request, struct error *err)
{
    struct watching watching = {worker, .with_info = wire_number(request, WATCH_TAG_WITH_INFO)};
    autofree char *root = NULL;
    if (!worker_path(worker, request, FILE_TAG_PATH, &root, err))
        return;
    struct folder_tree tree = {.root = root,
                               .recursive = wire_number(request, WATCH_TAG_RECURSIVE),
                               .report = request->type == AGENT_WATCH ? stream_event : queue_event,
                               .context = &watching};
    if (!job_start_tree(worker, &tree, err))
        return;
    worker_answer(worker, NULL);
    job_serve(worker, &tree, 1, drain);
}
