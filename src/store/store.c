/* Opening the store, and its transactions, on SQLite or PostgreSQL. */
#include "store/postgres.h"
#include "store/query.h"

#include <stdatomic.h>

struct store {
    struct postgres *postgres; /* if NULL, the rest is in use */
    struct sql *sqlite;
    pthread_mutex_t transaction_mutex;
    atomic_uint_fast64_t promises_made, promises_synced;
    pthread_mutex_t sync_mutex;
    struct error sync_failure;
};

static bool begin(struct store *store, struct postgres_intent intent, struct transaction *out,
                  struct error *err)
{
    struct sql *sql = store->sqlite;
    if (store->postgres) {
        if (!postgres_begin(store->postgres, intent, &sql, err))
            return false;
    } else {
        pthread_mutex_lock(&store->transaction_mutex);
        if (!sql->op->begin(sql, intent.access != ACCESS_READ, err)) {
            pthread_mutex_unlock(&store->transaction_mutex);
            return false;
        }
    }
    *out = (struct transaction){store, intent.access, sql};
    return true;
}

static bool migrate(struct store *store, struct error *err)
{
    autorollback struct transaction tx = {0};
    return begin(store, (struct postgres_intent){ACCESS_PROMISE, .migrating = true}, &tx, err) &&
           schema_migrate(&tx, err) && store_commit(&tx, err) && store_sync(store, err);
}

bool store_open(const char *path, struct store **out, struct error *err)
{
    struct store *store = must_alloc(sizeof(*store));
    pthread_mutex_init(&store->transaction_mutex, NULL);
    pthread_mutex_init(&store->sync_mutex, NULL);
    bool is_url = postgres_is_url(path);
    bool opened = is_url ? postgres_open(path, &store->postgres, err)
                         : sqlite_open(path, &store->sqlite, err);
    if (!opened || !migrate(store, err)) {
        store_close(store);
        /* A URL may hold a password. */
        return fail_wrap(err, "open %s", is_url ? "PostgreSQL" : path);
    }
    *out = store;
    return true;
}

void store_close(struct store *store)
{
    if (store && store->postgres)
        postgres_close(store->postgres);
    if (store && store->sqlite)
        store->sqlite->op->close(store->sqlite);
    free(store);
}

bool store_begin(struct store *store, enum access access, struct transaction *out,
                 struct error *err)
{
    return begin(store, (struct postgres_intent){access}, out, err);
}

bool store_begin_for(struct store *store, enum access access, const char *org_id,
                     struct transaction *out, struct error *err)
{
    return begin(store, (struct postgres_intent){access, org_id}, out, err);
}

static void release(struct transaction *tx)
{
    if (tx->store->postgres)
        postgres_end(tx->store->postgres, tx->sql);
    else
        pthread_mutex_unlock(&tx->store->transaction_mutex);
    tx->store = NULL;
    tx->sql = NULL;
}

bool store_commit(struct transaction *tx, struct error *err)
{
    struct store *store = tx->store;
    if (!(store->postgres ? postgres_commit(tx->sql, err)
                          : query_run(tx, "COMMIT", SQL_NO_VALUES, err)))
        return false;
    /* PostgreSQL has made a promise durable before anyone can read it. */
    if (tx->access == ACCESS_PROMISE && store->sqlite)
        store->promises_made++;
    release(tx);
    return true;
}

void store_rollback(struct transaction *tx)
{
    if (!tx->store)
        return;
    /* This fails only if an earlier error has already rolled the transaction back. */
    struct error ignored;
    if (tx->store->sqlite)
        IGNORE(query_run(tx, "ROLLBACK", SQL_NO_VALUES, &ignored));
    release(tx);
}

bool store_sync(struct store *store, struct error *err)
{
    uint64_t needed = store->promises_made;
    if (store->promises_synced >= needed)
        return true;
    HOLD(&store->sync_mutex);
    if (store->promises_synced >= needed)
        return true;
    /* After a failed flush the kernel may drop the pages and let the next one pass. */
    uint64_t covered = store->promises_made;
    if (store->sync_failure.kind || !store->sqlite->op->sync(store->sqlite, &store->sync_failure))
        return fail(err, ERR_SYSTEM, "%s; check the disk and restart the server",
                    store->sync_failure.text);
    store->promises_synced = covered;
    return true;
}

bool store_notify(struct transaction *tx, enum topic topic, const char *subject, struct error *err)
{
    (void)err; /* it travels with the commit, and fails with it */
    if (tx->store->postgres)
        postgres_notify(tx->sql, topic, subject);
    return true;
}

void store_broadcast(struct store *store, enum topic topic, const char *subject)
{
    if (store->postgres)
        notice_listener_broadcast(postgres_listener(store->postgres), topic, subject);
}

bool store_listen(struct store *store, notice_handler *hear, void *context, struct error *err)
{
    return !store->postgres ||
           notice_listener_start(postgres_listener(store->postgres), hear, context, err);
}

void store_stop_listening(struct store *store)
{
    if (store && store->postgres)
        notice_listener_stop(postgres_listener(store->postgres));
}

void store_set_fence(struct store *store, const char *worker_id, int64_t generation,
                     int fenced_event)
{
    if (store->postgres)
        postgres_set_fence(store->postgres, worker_id, generation, fenced_event);
}
