/*
 * Writers that could conflict run one after the other, as in SQLite. Each takes the cluster's lock:
 * alone, or shared and with its organisation's row. READ COMMITTED then shows it all that those
 * before it wrote. Readers take no lock, and see one snapshot.
 */
#include "store/postgres.h"

#include "base/text.h"
#include "base/wait.h"
#include "store/postgres_pool.h"

#include <strings.h>

/* "airlock" in ASCII. Advisory locks are per database. */
#define CLUSTER_LOCK "27419012907361131"

struct fence {
    char worker_id[ID_SIZE]; /* "" for none */
    int64_t generation;
    int event;
};

struct postgres {
    char *url;
    struct connection_pool *pool;
    struct notice_listener *listener;
    pthread_mutex_t fence_mutex;
    struct fence fence;
};

bool postgres_is_url(const char *text)
{
    return strncasecmp(text, "postgres://", strlen("postgres://")) == 0 ||
           strncasecmp(text, "postgresql://", strlen("postgresql://")) == 0;
}

bool postgres_open(const char *url, struct postgres **out, struct error *err)
{
    autofree char *clean = NULL;
    struct notice_listener *listener = NULL;
    if (!link_clean_url(url, &clean, err) || !notice_listener_new(clean, &listener, err))
        return false;
    struct postgres *postgres = must_alloc(sizeof(*postgres));
    postgres->url = pointer_move((void *)&clean);
    postgres->pool = connections_new(postgres->url);
    postgres->listener = listener;
    pthread_mutex_init(&postgres->fence_mutex, NULL);
    *out = postgres;
    return true;
}

void postgres_close(struct postgres *postgres)
{
    notice_listener_free(postgres->listener);
    connections_free(postgres->pool);
    free(postgres->url);
    free(postgres);
}

struct notice_listener *postgres_listener(struct postgres *postgres)
{
    return postgres->listener;
}

void postgres_set_fence(struct postgres *postgres, const char *worker_id, int64_t generation,
                        int fenced_event)
{
    HOLD(&postgres->fence_mutex);
    postgres->fence = (struct fence){.generation = generation, .event = fenced_event};
    text_copy(postgres->fence.worker_id, ID_SIZE, worker_id);
}

static struct fence current_fence(struct postgres *postgres)
{
    HOLD(&postgres->fence_mutex);
    return postgres->fence;
}

/* After one failure the server answers a COMMIT by rolling back, so all that follows fails too. */
static bool check_unaborted(const struct pooled *self, struct error *err)
{
    if (self->failure.kind)
        *err = self->failure;
    return !self->failure.kind;
}

static bool run(struct sql *sql, const char *statement, struct sql_values values,
                sql_visitor *visit, void *context, struct error *err)
{
    struct pooled *self = (struct pooled *)sql;
    const struct link_call call = {statement, values, visit, context};
    if (!self->failure.kind)
        IGNORE(link_run(&self->link, &call, 1, &self->failure));
    return check_unaborted(self, err);
}

/* Text columns compare bytewise, whatever the database's collation. */
static bool run_script(struct sql *sql, const char *script, struct error *err)
{
    static const char type[] = " TEXT ";
    struct pooled *self = (struct pooled *)sql;
    autobuf struct buf collated = {0};
    for (const char *at = NULL; (at = strstr(script, type)); script = at + strlen(type))
        buf_printf(&collated, "%.*s%sCOLLATE \"C\" ", (int)(at - script), script, type);
    buf_append_text(&collated, script);
    if (!self->failure.kind)
        IGNORE(link_script(&self->link, buf_text(&collated), &self->failure));
    return check_unaborted(self, err);
}

static bool note_row(void *found, struct sql_values row)
{
    (void)row;
    *(bool *)found = true;
    return false;
}

/* The fence is a statement of its own, so that its snapshot is from after the wait for the lock. */
static bool begin_writing(struct link *link, struct postgres_intent intent,
                          const struct fence *fence, struct error *err)
{
    const struct sql_values org = SQL_VALUES(SQL_TEXT(intent.org_id));
    const struct sql_values worker =
        SQL_VALUES(SQL_TEXT(fence->worker_id), SQL_NUMBER(fence->generation));
    char patience[sizeof("2147483647")];
    text_format(patience, sizeof(patience), "%d", MIGRATION_MS);
    const struct sql_values long_wait = SQL_VALUES(SQL_TEXT(patience));
    bool current = !fence->worker_id[0];

    struct link_call calls[LINK_MAX_BATCH] = {{"BEGIN ISOLATION LEVEL READ COMMITTED"}};
    size_t count = 1;
    if (intent.access == ACCESS_NOTE)
        calls[count++] = (struct link_call){"SET LOCAL synchronous_commit = off"};
    if (intent.migrating)
        calls[count++] = (struct link_call){"SELECT set_config('lock_timeout', $1, true),"
                                            " set_config('statement_timeout', $1, true)",
                                            long_wait};
    calls[count++] =
        (struct link_call){intent.org_id ? "SELECT pg_advisory_xact_lock_shared(" CLUSTER_LOCK ")"
                                         : "SELECT pg_advisory_xact_lock(" CLUSTER_LOCK ")"};
    if (intent.org_id && intent.org_id[0])
        calls[count++] = (struct link_call){"SELECT 1 FROM orgs WHERE id = $1 FOR UPDATE", org};
    if (!current)
        calls[count++] = (struct link_call){
            "SELECT 1 FROM workers WHERE id = $1 AND generation = $2", worker, note_row, &current};
    if (!link_run(link, calls, count, err))
        return false;
    if (!current)
        event_raise(fence->event);
    return current || fail(err, ERR_CANCELED, "this worker has lost its place in the cluster");
}

static bool begin_on(struct postgres *postgres, struct link *link, struct postgres_intent intent,
                     struct error *err)
{
    static const struct link_call reading = {"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"};
    if (intent.access == ACCESS_READ) {
        link->patience_ms = PROMPT_REPLY_MS;
        bool begun = link_run(link, &reading, 1, err);
        link->patience_ms = STATEMENT_MS;
        return begun;
    }
    const struct fence fence = current_fence(postgres);
    link->patience_ms = intent.migrating ? MIGRATION_MS : STATEMENT_MS;
    return begin_writing(link, intent, &fence, err);
}

static const char *lock_of(struct postgres_intent intent)
{
    if (intent.access == ACCESS_READ)
        return "";
    return intent.org_id ? intent.org_id : CLUSTER_LOCK;
}

bool postgres_begin(struct postgres *postgres, struct postgres_intent intent, struct sql **out,
                    struct error *err)
{
    static const struct sql_operations operations = {.run = run, .run_script = run_script};
    struct pooled *self = NULL;
    if (!connections_take(postgres->pool, lock_of(intent), &self, err))
        return false;
    self->sql.op = &operations;
    struct error failure = {0};
    bool begun = self->link.connection && begin_on(postgres, &self->link, intent, &failure);
    /* It was never open, or has gone stale in the pool. */
    if (!self->link.connection)
        begun = connections_dial(postgres->pool, self, &failure) &&
                begin_on(postgres, &self->link, intent, &failure);
    if (!begun) {
        *err = failure;
        postgres_end(postgres, &self->sql);
        return false;
    }
    *out = &self->sql;
    return true;
}

void postgres_notify(struct sql *sql, enum topic topic, const char *subject)
{
    notices_add(&((struct pooled *)sql)->notices, topic, subject);
}

bool postgres_commit(struct sql *sql, struct error *err)
{
    struct pooled *self = (struct pooled *)sql;
    if (!self->failure.kind)
        IGNORE(link_notify(&self->link, &self->notices, "COMMIT", &self->failure));
    return check_unaborted(self, err);
}

void postgres_end(struct postgres *postgres, struct sql *sql)
{
    struct pooled *self = (struct pooled *)sql;
    struct error ignored;
    if (self->link.connection && PQtransactionStatus(self->link.connection) != PQTRANS_IDLE &&
        !link_script(&self->link, "ROLLBACK", &ignored))
        link_close(&self->link);
    self->failure.kind = ERR_NONE;
    notices_free(&self->notices);
    connections_give(postgres->pool, self);
}
