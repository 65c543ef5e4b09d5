/* A thread with a connection of its own, which hears notices and sends broadcasts. */
#include "base/log.h"
#include "base/wait.h"
#include "store/postgres.h"
#include "store/postgres_link.h"

enum {
    /* Keepalives miss a proxy that has lost the server, so a quiet link is asked for a reply. */
    QUIET_MS = 5 * 1000,
    FIRST_RETRY_MS = 50,
    LAST_RETRY_MS = 1000,
};

struct notice_listener {
    const char *url;
    struct link link;
    notice_handler *hear;
    void *context;
    pthread_t thread;
    bool started;
    int stop_event, queue_event;
    pthread_mutex_t queue_mutex;
    struct notices queue;
};

bool notice_listener_new(const char *clean_url, struct notice_listener **out, struct error *err)
{
    autoclose int stop_event = -1;
    autoclose int queue_event = -1;
    if (!event_open(&stop_event, err) || !event_open(&queue_event, err))
        return false;
    struct notice_listener *listener = must_alloc(sizeof(*listener));
    listener->url = clean_url;
    listener->stop_event = fd_move(&stop_event);
    listener->queue_event = fd_move(&queue_event);
    pthread_mutex_init(&listener->queue_mutex, NULL);
    *out = listener;
    return true;
}

void notice_listener_free(struct notice_listener *listener)
{
    notice_listener_stop(listener);
    notices_free(&listener->queue);
    fd_drop(&listener->stop_event);
    fd_drop(&listener->queue_event);
    free(listener);
}

void notice_listener_broadcast(struct notice_listener *listener, enum topic topic,
                               const char *subject)
{
    HOLD(&listener->queue_mutex);
    if (!listener->queue.lines)
        event_raise(listener->queue_event);
    notices_add(&listener->queue, topic, subject);
}

static struct notices take_queue(struct notice_listener *listener)
{
    HOLD(&listener->queue_mutex);
    event_clear(listener->queue_event);
    return (struct notices){pointer_move((void *)&listener->queue.lines)};
}

static bool send_queue(struct notice_listener *listener, struct error *err)
{
    autonotices struct notices batch = take_queue(listener);
    if (link_notify(&listener->link, &batch, NULL, err))
        return true;
    HOLD(&listener->queue_mutex);
    notices_merge(&batch, &listener->queue);
    notices_free(&listener->queue);
    listener->queue.lines = pointer_move((void *)&batch.lines);
    return false;
}

/* What comes from this very connection is our own broadcast. */
static void deliver(struct notice_listener *listener)
{
    for (PGnotify *notice = NULL; (notice = PQnotifies(listener->link.connection));) {
        if (notice->be_pid != PQbackendPID(listener->link.connection))
            notices_read(notice->extra, listener->hear, listener->context);
        PQfreemem(notice);
    }
}

static bool subscribe(struct notice_listener *listener, struct error *err)
{
    if (!link_open(&listener->link, listener->url, err))
        return false;
    listener->link.patience_ms = PROMPT_REPLY_MS;
    if (link_script(&listener->link, "LISTEN " NOTICE_CHANNEL, err))
        return true;
    link_close(&listener->link);
    return false;
}

/* Until the link fails, or with ERR_CANCELED until the stop. */
static void serve(struct notice_listener *listener, struct error *err)
{
    struct link *link = &listener->link;
    listener->hear(listener->context, TOPIC_ANY, "");
    for (bool alive = true; alive && send_queue(listener, err);) {
        deliver(listener);
        struct pollfd fds[] = {{PQsocket(link->connection), POLLIN},
                               {listener->queue_event, POLLIN}};
        if (wait_any(fds, COUNT_OF(fds),
                     wait_within(wait_until_canceled(listener->stop_event), QUIET_MS), err))
            alive = link_receive(link, err);
        else
            alive = err->kind == ERR_TIMEOUT && link_script(link, "SELECT 1", err);
    }
}

/* False at the stop. */
static bool resubscribe(struct notice_listener *listener)
{
    struct error err;
    link_close(&listener->link);
    for (int64_t pause = FIRST_RETRY_MS;; pause = MIN_OF(2 * pause, LAST_RETRY_MS)) {
        if (!wait_sleep(pause, wait_until_canceled(listener->stop_event), &err))
            return false;
        if (subscribe(listener, &err))
            return true;
    }
}

static void *listen_until_stopped(void *context)
{
    struct notice_listener *listener = context;
    struct error err;
    for (;;) {
        serve(listener, &err);
        if (err.kind == ERR_CANCELED) {
            IGNORE(send_queue(listener, &err));
            return NULL;
        }
        log_warning("%s; connecting again", err.text);
        if (!resubscribe(listener))
            return NULL;
        log_info("database: connected again");
    }
}

bool notice_listener_start(struct notice_listener *listener, notice_handler *hear, void *context,
                           struct error *err)
{
    listener->hear = hear;
    listener->context = context;
    if (!subscribe(listener, err))
        return false;
    errno = pthread_create(&listener->thread, NULL, listen_until_stopped, listener);
    listener->started = errno == 0;
    return listener->started || fail_errno(err, "start listening to the database");
}

void notice_listener_stop(struct notice_listener *listener)
{
    if (listener->started) {
        event_raise(listener->stop_event);
        pthread_join(listener->thread, NULL);
        event_clear(listener->stop_event);
    }
    listener->started = false;
    link_close(&listener->link);
}
