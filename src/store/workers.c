#include "store/workers.h"

#include "store/query.h"

#define COLUMNS                                                                                    \
    "id, name, address, state, drain, generation, renewals, lease_ms, joined_at, renewed_at,"      \
    " report"
#define SELECT "SELECT " COLUMNS " FROM workers"

const char *const worker_state_names[WORKER_STATE_COUNT] = {[WORKER_STARTING] = "starting",
                                                            [WORKER_READY] = "ready",
                                                            [WORKER_AWAY] = "away",
                                                            [WORKER_LOST] = "lost"};

const char *const drain_names[DRAIN_COUNT] = {
    [DRAIN_NONE] = "", [DRAIN_STOPPING] = "stopping", [DRAIN_ASKED] = "asked"};

void worker_free(struct worker_record *worker)
{
    json_decref(worker->report);
    worker->report = NULL;
}

void worker_list_free(struct worker_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        worker_free(&list->worker[i]);
    free(list->worker);
    *list = (struct worker_list){0};
}

static bool read_worker(struct row *row, void *context)
{
    struct worker_record *worker = context;
    ROW_TEXT(row, worker->id);
    ROW_TEXT(row, worker->name);
    ROW_TEXT(row, worker->address);
    worker->state = ROW_CHOICE(row, worker_state_names);
    worker->drain = ROW_CHOICE(row, drain_names);
    worker->generation = row_number(row);
    worker->renewals = row_number(row);
    worker->lease_ms = row_number(row);
    worker->joined_at = row_number(row);
    worker->renewed_at = row_number(row);
    row_json(row, &worker->report);
    return true;
}

bool store_put_worker(struct transaction *tx, const struct worker_record *worker, struct error *err)
{
    autobuf struct buf report = {0};
    return query_run(
        tx,
        "INSERT INTO workers (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)"
        " ON CONFLICT (id) DO UPDATE SET name = $2, address = $3, state = $4, drain = $5,"
        " generation = $6, renewals = $7, lease_ms = $8, joined_at = $9, renewed_at = $10,"
        " report = $11",
        SQL_VALUES(SQL_TEXT(worker->id), SQL_TEXT(worker->name), SQL_TEXT(worker->address),
                   SQL_TEXT(worker_state_names[worker->state]),
                   SQL_TEXT(drain_names[worker->drain]), SQL_NUMBER(worker->generation),
                   SQL_NUMBER(worker->renewals), SQL_NUMBER(worker->lease_ms),
                   SQL_NUMBER(worker->joined_at), SQL_NUMBER(worker->renewed_at),
                   sql_json(&report, worker->report)),
        err);
}

bool store_get_worker(struct transaction *tx, const char *id, struct worker_record *out,
                      struct error *err)
{
    return query_one(tx, SELECT " WHERE id = $1", SQL_VALUES(SQL_TEXT(id)), read_worker, out,
                     "worker", err);
}

static bool read_listed(struct row *row, void *context)
{
    struct worker_list *list = context;
    list->worker = must_realloc(list->worker, (list->count + 1) * sizeof(*list->worker));
    list->worker[list->count] = (struct worker_record){0};
    return read_worker(row, &list->worker[list->count++]);
}

bool store_list_workers(struct transaction *tx, struct worker_list *out, struct error *err)
{
    worker_list_free(out);
    return query_rows(tx, SELECT " ORDER BY id", SQL_NO_VALUES, read_listed, out, err);
}

bool store_delete_worker(struct transaction *tx, const char *id, struct error *err)
{
    return query_run(tx, "DELETE FROM workers WHERE id = $1", SQL_VALUES(SQL_TEXT(id)), err);
}

static bool read_drain(struct row *row, void *context)
{
    *(enum drain *)context = ROW_CHOICE(row, drain_names);
    return true;
}

bool store_renew_worker(struct transaction *tx, struct worker_record *worker, struct error *err)
{
    autobuf struct buf report = {0};
    return query_one(tx,
                     "UPDATE workers SET renewals = renewals + 1, lease_ms = $2, renewed_at = $3,"
                     " report = $4 WHERE id = $1 RETURNING drain",
                     SQL_VALUES(SQL_TEXT(worker->id), SQL_NUMBER(worker->lease_ms),
                                SQL_NUMBER(worker->renewed_at), sql_json(&report, worker->report)),
                     read_drain, &worker->drain, "worker", err);
}
