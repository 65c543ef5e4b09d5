/* Writing the audit log. A request only queues its entry, and waits for no disk. */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/teams/internal.h"

enum {
    QUEUE_MAX = 2048,
    GATHER_MS = 200,
    RETRY_MS = 2000,
    WRITE_BATCH = 32, /* a transaction, which on SQLite keeps all others waiting */
};

static const int64_t shelf_room[SHELF_COUNT] = {
    [SHELF_REQUESTS] = 1000000,
    [SHELF_ACCOUNTS] = 100000,
    [SHELF_LOGINS] = 100000,
    [SHELF_FAILED_LOGINS] = 10000,
};

void deed_add_target(struct deed *deed, const char *text)
{
    char *target = deed->entry.target;
    size_t used = strlen(target);
    if (used + 2 >= AUDIT_TARGET_SIZE)
        return;
    if (used)
        target[used++] = ' ';
    text_printable(target + used, AUDIT_TARGET_SIZE - used, text, strlen(text));
}

static bool is_user(const struct principal *who)
{
    return who->federated || who->token.kind == TOKEN_LOGIN;
}

const char *principal_name(const struct principal *who)
{
    if (is_user(who))
        return who->user.email;
    return who->token.kind == TOKEN_KEY ? who->token.name : token_kind_names[who->token.kind];
}

static void complete(struct deed *deed)
{
    const struct principal *who = &deed->who;
    struct audit_entry *entry = &deed->entry;
    id_new(entry->id, AUDIT_ID_PREFIX);
    entry->happened_at = clock_wall_ms();
    if (!entry->org_id[0])
        text_copy(entry->org_id, ID_SIZE, who->org.id);
    text_copy(entry->actor_kind, WORD_SIZE,
              is_user(who) ? "user" : token_kind_names[who->token.kind]);
    text_copy(entry->actor_id, ID_SIZE, is_user(who) ? who->user.id : who->token.id);
    text_copy(entry->actor_name, sizeof(entry->actor_name), principal_name(who));
    text_copy(entry->token_id, ID_SIZE, who->pass.traded ? who->pass.id : who->token.id);
}

bool deed_commit(struct transaction *tx, struct deed *deed, const char *org_id,
                 enum audit_shelf shelf, struct error *err)
{
    struct store *store = tx->store;
    complete(deed);
    struct audit_entry entry = deed->entry;
    text_copy(entry.org_id, ID_SIZE, org_id);
    entry.shelf = shelf;
    deed->recorded =
        store_add_audit(tx, &entry, 1, shelf_room[shelf], err) && store_commit(tx, err);
    return deed->recorded && store_sync(store, err);
}

static int compare_shelves(const struct audit_entry *a, const struct audit_entry *b)
{
    int order = strcmp(a->org_id, b->org_id);
    return order ? order : (int)a->shelf - (int)b->shelf;
}

static int compare_entries(const void *first, const void *second)
{
    const struct audit_entry *a = first, *b = second;
    int order = compare_shelves(a, b);
    return order ? order : strcmp(a->id, b->id);
}

static bool write_batch(struct store *store, struct audit_entry *batch, size_t count,
                        struct error *err)
{
    qsort(batch, count, sizeof(*batch), compare_entries);
    autorollback struct transaction tx = {0};
    if (!store_begin_for(store, ACCESS_NOTE, "", &tx, err))
        return false;
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && compare_shelves(&batch[start], &batch[end]) == 0)
            end++;
        if (!store_add_audit(&tx, batch + start, end - start, shelf_room[batch[start].shelf], err))
            return false;
    }
    return store_commit(&tx, err);
}

static size_t count_queued(struct audit_queue *queue)
{
    HOLD(&queue->mutex);
    return queue->count;
}

static void drop_first(struct audit_queue *queue, size_t count)
{
    HOLD(&queue->mutex);
    queue->count -= count;
    memmove(queue->entries, queue->entries + count, queue->count * sizeof(*queue->entries));
    if (queue->lost)
        log_error("the audit log lacks %llu requests, which came while it could not be written",
                  (unsigned long long)queue->lost);
    queue->lost = 0;
}

/* Others only append, so those that are queued now can be read without the mutex. */
bool audit_queue_flush(struct audit_queue *queue, struct error *err)
{
    HOLD(&queue->writing_mutex);
    const size_t count = count_queued(queue);
    size_t done = 0;
    while (done < count) {
        size_t size = MIN_OF(count - done, WRITE_BATCH);
        if (!write_batch(queue->store, queue->entries + done, size, err))
            break;
        done += size;
    }
    if (done)
        drop_first(queue, done);
    return done == count || fail_wrap(err, "write the audit log");
}

static void *write_queued(void *argument)
{
    struct audit_queue *queue = argument;
    const struct wait wait = wait_until_canceled(queue->stop_event);
    struct error err;
    bool failing = false;
    while ((count_queued(queue) || wait_fd(queue->filled_event, POLLIN, wait, &err)) &&
           wait_sleep(failing ? RETRY_MS : GATHER_MS, wait, &err)) {
        event_clear(queue->filled_event);
        bool written = audit_queue_flush(queue, &err);
        if (!written && !failing)
            log_warning("%s", err.text);
        failing = !written;
    }
    if (!audit_queue_flush(queue, &err))
        log_error("%s; it lacks the last %zu requests", err.text, count_queued(queue));
    return NULL;
}

bool audit_queue_start(struct audit_queue *queue, struct store *store, struct error *err)
{
    *queue = (struct audit_queue){.store = store, .filled_event = -1, .stop_event = -1};
    queue->entries = must_alloc(QUEUE_MAX * sizeof(*queue->entries));
    pthread_mutex_init(&queue->mutex, NULL);
    pthread_mutex_init(&queue->writing_mutex, NULL);
    if (!event_open(&queue->filled_event, err) || !event_open(&queue->stop_event, err))
        return false;
    errno = pthread_create(&queue->writer, NULL, write_queued, queue);
    queue->writer_started = errno == 0;
    return queue->writer_started || fail_errno(err, "start the audit log's writer");
}

void audit_queue_stop(struct audit_queue *queue)
{
    if (queue->writer_started) {
        event_raise(queue->stop_event);
        pthread_join(queue->writer, NULL);
    }
    fd_drop(&queue->filled_event);
    fd_drop(&queue->stop_event);
    free(queue->entries);
}

static bool enqueue(struct audit_queue *queue, const struct audit_entry *entry, bool last_try)
{
    HOLD(&queue->mutex);
    if (queue->count == QUEUE_MAX) {
        queue->lost += last_try;
        return false;
    }
    queue->entries[queue->count++] = *entry;
    if (queue->count == 1)
        event_raise(queue->filled_event);
    return true;
}

void control_record(struct control *control, struct deed *deed)
{
    struct audit_queue *queue = &control->teams->audit;
    struct error reported_by_writer;
    complete(deed);
    deed->recorded = true;
    /* A flood slows down those who cause it, and cannot hide a request. */
    if (!enqueue(queue, &deed->entry, false)) {
        audit_queue_flush(queue, &reported_by_writer);
        enqueue(queue, &deed->entry, true);
    }
}
