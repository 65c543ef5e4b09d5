/* Transactions, and the queries inside them. */
#include "base/text.h"
#include "store/query.h"

#include <stdatomic.h>

struct store {
    struct sql *sql;
    pthread_mutex_t transaction_mutex;
    atomic_uint_fast64_t promises_made, promises_synced;
    pthread_mutex_t sync_mutex;
    struct error sync_failure;
};

bool store_open(const char *path, struct store **out, struct error *err)
{
    struct sql *sql = NULL;
    if (!sqlite_open(path, &sql, err))
        return fail_wrap(err, "open %s", path);
    struct store *store = must_alloc(sizeof(*store));
    store->sql = sql;
    pthread_mutex_init(&store->transaction_mutex, NULL);
    pthread_mutex_init(&store->sync_mutex, NULL);

    struct transaction tx = {0};
    if (!store_begin(store, ACCESS_PROMISE, &tx, err) || !schema_migrate(&tx, err) ||
        !store_commit(&tx, err) || !store_sync(store, err)) {
        store_rollback(&tx);
        store_close(store);
        return fail_wrap(err, "open %s", path);
    }
    *out = store;
    return true;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    store->sql->op->close(store->sql);
    free(store);
}

bool store_begin(struct store *store, enum access access, struct transaction *out,
                 struct error *err)
{
    pthread_mutex_lock(&store->transaction_mutex);
    if (!store->sql->op->begin(store->sql, access != ACCESS_READ, err)) {
        pthread_mutex_unlock(&store->transaction_mutex);
        return false;
    }
    *out = (struct transaction){store, access};
    return true;
}

bool store_begin_for(struct store *store, enum access access, const char *org_id,
                     struct transaction *out, struct error *err)
{
    (void)org_id;
    return store_begin(store, access, out, err);
}

static void release(struct transaction *tx)
{
    pthread_mutex_unlock(&tx->store->transaction_mutex);
    tx->store = NULL;
}

bool store_commit(struct transaction *tx, struct error *err)
{
    if (!query_run(tx, "COMMIT", SQL_NO_VALUES, err))
        return false;
    if (tx->access == ACCESS_PROMISE)
        tx->store->promises_made++;
    release(tx);
    return true;
}

void store_rollback(struct transaction *tx)
{
    if (!tx->store)
        return;
    /* This fails only if an earlier error has already rolled the transaction back. */
    struct error ignored;
    tx->store->sql->op->run(tx->store->sql, "ROLLBACK", SQL_NO_VALUES, NULL, NULL, &ignored);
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
    if (store->sync_failure.kind || !store->sql->op->sync(store->sql, &store->sync_failure))
        return fail(err, ERR_SYSTEM, "%s; check the disk and restart the server",
                    store->sync_failure.text);
    store->promises_synced = covered;
    return true;
}

bool query_run(struct transaction *tx, const char *statement, struct sql_values values,
               struct error *err)
{
    return tx->store->sql->op->run(tx->store->sql, statement, values, NULL, NULL, err);
}

bool query_script(struct transaction *tx, const char *script, struct error *err)
{
    return tx->store->sql->op->run_script(tx->store->sql, script, err);
}

struct reading {
    row_reader *read;
    void *context;
    bool only_first, found, bad;
};

static bool visit_row(void *context, struct sql_values values)
{
    struct reading *reading = context;
    struct row row = {.left = values};
    bool more = reading->read(&row, reading->context);
    reading->found = true;
    reading->bad = row.bad;
    return more && !row.bad && !reading->only_first;
}

static bool read_rows(struct transaction *tx, const char *statement, struct sql_values values,
                      struct reading *reading, struct error *err)
{
    return tx->store->sql->op->run(tx->store->sql, statement, values, visit_row, reading, err) &&
           (!reading->bad || fail(err, ERR_SYSTEM, "the database holds a damaged record"));
}

bool query_rows(struct transaction *tx, const char *statement, struct sql_values values,
                row_reader *read, void *context, struct error *err)
{
    struct reading reading = {.read = read, .context = context};
    return read_rows(tx, statement, values, &reading, err);
}

bool query_one(struct transaction *tx, const char *statement, struct sql_values values,
               row_reader *read, void *context, const char *noun, struct error *err)
{
    struct reading reading = {.read = read, .context = context, .only_first = true};
    return read_rows(tx, statement, values, &reading, err) &&
           (reading.found || fail(err, ERR_NOT_FOUND, "no such %s", noun));
}

static struct sql_value take_column(struct row *row)
{
    if (row->left.count == 0) {
        row->bad = true;
        return (struct sql_value){0};
    }
    row->left.count--;
    return *row->left.value++;
}

static const char *take_text(struct row *row)
{
    const char *text = take_column(row).text;
    row->bad |= !text;
    return text ? text : "";
}

int64_t row_number(struct row *row)
{
    struct sql_value value = take_column(row);
    row->bad |= value.text != NULL;
    return value.number;
}

void row_text(struct row *row, char *out, size_t size)
{
    if (!text_copy(out, size, take_text(row)))
        row->bad = true;
}

int row_choice(struct row *row, const char *const *names, size_t count)
{
    const char *text = take_text(row);
    for (size_t i = 0; i < count; i++)
        if (text_equal(text, names[i]))
            return (int)i;
    row->bad = true;
    return 0;
}

void row_json(struct row *row, json_t **out)
{
    struct error ignored;
    json_decref(*out);
    if (!json_parse(text_slice(take_text(row)), out, &ignored))
        row->bad = true;
}

void row_resources(struct row *row, struct resources *out)
{
    out->vcpus = (uint32_t)row_number(row);
    out->memory_mib = (uint32_t)row_number(row);
    out->disk_mib = (uint32_t)row_number(row);
}

struct sql_value sql_json(struct buf *text, const json_t *value)
{
    json_append(text, value ? value : json_null());
    return SQL_TEXT(buf_text(text));
}

bool read_number(struct row *row, void *context)
{
    *(int64_t *)context = row_number(row);
    return true;
}

bool read_id(struct row *row, void *context)
{
    row_text(row, context, ID_SIZE);
    return true;
}

bool read_digest(struct row *row, void *context)
{
    row_text(row, context, DIGEST_SIZE);
    return true;
}

bool count_row(struct row *row, void *context)
{
    (void)row;
    ++*(uint64_t *)context;
    return true;
}
