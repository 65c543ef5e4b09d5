#include "guest/watch_serve.h"

#include "wire/changes.h"

#include <sys/inotify.h>

enum {
    LOST_ROOT_RETRY_MS = 500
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
