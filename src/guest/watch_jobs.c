#include "guest/watch_jobs.h"

#include "base/text.h"
#include "guest/file_info.h"
#include "wire/watches_messages.h"

#include <sys/inotify.h>
#include <sys/prctl.h>

enum {
    LOST_ROOT_RETRY_MS = 500,
    STREAM_BATCH_SIZE = 64 * KIB,
    OVERFLOW_EVENT_MAX_SIZE = 64,
};

bool job_start_tree(const struct worker *worker, struct folder_tree *tree, struct error *err)
{
    /* Watches count against whoever opened this, and the user's own programs need their share. */
    worker_privilege(worker, true);
    tree->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    worker_privilege(worker, false);
    if (tree->fd < 0)
        return fail(err, ERR_LIMIT, "the guest's fs.inotify.max_user_instances is used up");
    return tree_start(tree, err);
}

void job_flush(struct worker *worker)
{
    struct error err;
    if (!worker_flush(worker, &err))
        _exit(EXIT_SUCCESS);
}

static void await_news(int agent, const struct folder_tree *trees, size_t count)
{
    struct pollfd fds[1 + CHANGE_ROOTS_MAX] = {{agent, POLLIN}};
    int timeout_ms = -1;
    for (size_t i = 0; i < count; i++) {
        fds[1 + i] = (struct pollfd){trees[i].fd, POLLIN};
        if (tree_is_lost(&trees[i]))
            timeout_ms = LOST_ROOT_RETRY_MS;
    }
    poll(fds, 1 + count, timeout_ms);
}

void job_serve(struct worker *worker, struct folder_tree *trees, size_t count,
               question_handler *answer)
{
    struct wire_inbox inbox = {0};
    for (bool asked = false;;) {
        job_flush(worker);
        /* Another question may be in the inbox already. */
        if (!asked)
            await_news(worker->fd, trees, count);
        struct wire_message question;
        struct error err;
        asked = wire_read(worker->fd, &inbox, &question, wait_for(0), &err);
        if (!asked && err.kind != ERR_TIMEOUT)
            _exit(EXIT_SUCCESS);
        for (size_t i = 0; i < count; i++)
            tree_catch_up(&trees[i]);
        if (asked)
            answer(trees->context, &question);
    }
}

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

static void watch_job(struct worker *worker, const struct wire_message *request, struct error *err)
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

int watch_main(void)
{
    static struct worker worker = {.fd = STDIN_FILENO};
    autoinbox struct wire_inbox inbox = {0};
    struct wire_message request;
    struct error err = {0};
    prctl(PR_SET_NAME, LOOKOUT_PROGRAM);
    if (wire_read(worker.fd, &inbox, &request, wait_until_canceled(-1), &err) &&
        worker_become(&worker, &request, &err))
        (request.type == AGENT_CHANGES_ENABLE ? changes_job : watch_job)(&worker, &request, &err);
    worker_answer(&worker, &err);
    return EXIT_FAILURE;
}
