#include "store/assignments.h"
#include "store/query.h"
#include "store/sharing.h"

#define COLUMNS                                                                                    \
    "org_id, id, sandbox_id, verb, state, position, origin, outcome, already_done,"                \
    " error_kind, error_text, error_reason, error_state, created_at, started_at, completed_at,"    \
    " requeues, requeued_at, triggered_by, cause_id, checkpoint_id, with_memory, auto_restart,"    \
    " child_count, node_id, request_id, traceparent"
#define SELECT "SELECT " COLUMNS " FROM operations"

static bool read_operation(struct row *row, void *context)
{
    struct operation *operation = context;
    *operation = (struct operation){0};
    ROW_TEXT(row, operation->org_id);
    ROW_TEXT(row, operation->id);
    ROW_TEXT(row, operation->sandbox_id);
    operation->verb = ROW_CHOICE(row, verb_names);
    operation->state = ROW_CHOICE(row, operation_state_names);
    operation->position = row_number(row);
    operation->origin = ROW_CHOICE(row, sandbox_state_names);
    operation->outcome = ROW_CHOICE(row, sandbox_state_names);
    operation->already_done = row_number(row) != 0;
    int64_t kind = row_number(row);
    operation->refusal.error.kind = kind >= 0 && kind < ERR_KIND_COUNT ? kind : ERR_SYSTEM;
    ROW_TEXT(row, operation->refusal.error.text);
    ROW_TEXT(row, operation->refusal.reason);
    operation->refusal.state = ROW_CHOICE(row, sandbox_state_names);
    operation->created_at = row_number(row);
    operation->started_at = row_number(row);
    operation->completed_at = row_number(row);
    operation->requeues = row_number(row);
    operation->requeued_at = row_number(row);
    operation->trigger = ROW_CHOICE(row, trigger_names);
    ROW_TEXT(row, operation->cause_id);
    ROW_TEXT(row, operation->checkpoint_id);
    operation->memory = row_number(row) != 0;
    operation->restart = row_number(row) != 0;
    operation->count = (uint32_t)row_number(row);
    ROW_TEXT(row, operation->node_id);
    ROW_TEXT(row, operation->request_id);
    ROW_TEXT(row, operation->traceparent);
    return true;
}

static bool put_record(struct transaction *tx, const struct operation *operation, struct error *err)
{
    const struct refusal *refusal = &operation->refusal;
    return query_run(
        tx,
        "INSERT INTO operations (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10,"
        " $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27)"
        " ON CONFLICT (org_id, id) DO UPDATE SET state = $5,"
        " position = $6,"
        " origin = $7, outcome = $8, already_done = $9, error_kind = $10, error_text = $11,"
        " error_reason = $12, error_state = $13, started_at = $15, completed_at = $16,"
        " requeues = $17, requeued_at = $18",
        SQL_VALUES(
            SQL_TEXT(operation->org_id), SQL_TEXT(operation->id), SQL_TEXT(operation->sandbox_id),
            SQL_TEXT(verb_names[operation->verb]),
            SQL_TEXT(operation_state_names[operation->state]), SQL_NUMBER(operation->position),
            SQL_TEXT(sandbox_state_names[operation->origin]),
            SQL_TEXT(sandbox_state_names[operation->outcome]), SQL_NUMBER(operation->already_done),
            SQL_NUMBER(refusal->error.kind), SQL_TEXT(refusal->error.text),
            SQL_TEXT(refusal->reason), SQL_TEXT(sandbox_state_names[refusal->state]),
            SQL_NUMBER(operation->created_at), SQL_NUMBER(operation->started_at),
            SQL_NUMBER(operation->completed_at), SQL_NUMBER(operation->requeues),
            SQL_NUMBER(operation->requeued_at), SQL_TEXT(trigger_names[operation->trigger]),
            SQL_TEXT(operation->cause_id), SQL_TEXT(operation->checkpoint_id),
            SQL_NUMBER(operation->memory), SQL_NUMBER(operation->restart),
            SQL_NUMBER(operation->count), SQL_TEXT(operation->node_id),
            SQL_TEXT(operation->request_id), SQL_TEXT(operation->traceparent)),
        err);
}

bool store_put_operation(struct transaction *tx, const struct operation *operation,
                         struct error *err)
{
    return put_record(tx, operation, err) &&
           (operation->state != OPERATION_QUEUED ||
            store_notify(tx, TOPIC_WORK, operation->node_id, err));
}

bool store_get_operation(struct transaction *tx, const char *org_id, const char *id,
                         struct operation *out, struct error *err)
{
    return query_one(tx, SELECT " WHERE org_id = $1 AND id = $2",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(id)), read_operation, out, "operation",
                     err);
}

struct backlog {
    size_t count;
    struct operation *last;
};

static bool read_backlog(struct row *row, void *context)
{
    struct backlog *backlog = context;
    backlog->count++;
    return read_operation(row, backlog->last);
}

bool store_get_backlog(struct transaction *tx, const char *sandbox_id, size_t *count,
                       struct operation *last, struct error *err)
{
    struct backlog backlog = {.last = last};
    bool ok = query_rows(tx,
                         SELECT " WHERE sandbox_id = $1 AND completed_at = 0 AND position > 0"
                                " ORDER BY position",
                         SQL_VALUES(SQL_TEXT(sandbox_id)), read_backlog, &backlog, err);
    *count = backlog.count;
    return ok;
}

struct search {
    enum verb verb;
    bool found;
};

static bool read_searched(struct row *row, void *context)
{
    struct search *search = context;
    struct operation operation;
    if (!read_operation(row, &operation))
        return false;
    search->found |= operation.verb == search->verb;
    return true;
}

bool store_has_queued(struct transaction *tx, const char *sandbox_id, enum verb verb, bool *out,
                      struct error *err)
{
    struct search search = {verb};
    bool ok = query_rows(tx, SELECT " WHERE sandbox_id = $1 AND completed_at = 0 AND position > 0",
                         SQL_VALUES(SQL_TEXT(sandbox_id)), read_searched, &search, err);
    *out = search.found;
    return ok;
}

struct listing {
    operation_visitor *visit;
    void *context;
};

static bool read_listed(struct row *row, void *context)
{
    const struct listing *listing = context;
    struct operation operation;
    read_operation(row, &operation);
    if (!row->bad)
        listing->visit(listing->context, &operation);
    return true;
}

bool store_list_unfinished(struct transaction *tx, operation_visitor *visit, void *context,
                           struct error *err)
{
    struct listing listing = {visit, context};
    return query_rows(tx, SELECT " WHERE completed_at = 0 ORDER BY sandbox_id, position",
                      SQL_NO_VALUES, read_listed, &listing, err);
}

bool store_list_assigned(struct transaction *tx, const char *node_id, operation_visitor *visit,
                         void *context, struct error *err)
{
    return query_rows(
        tx,
        SELECT " WHERE node_id = $1 AND completed_at = 0 AND position > 0 ORDER BY position, id",
        SQL_VALUES(SQL_TEXT(node_id)), read_listed, &(struct listing){visit, context}, err);
}

bool store_get_head(struct transaction *tx, const char *sandbox_id, struct operation *out,
                    struct error *err)
{
    return query_one(
        tx,
        SELECT
        " WHERE sandbox_id = $1 AND completed_at = 0 AND position > 0 ORDER BY position LIMIT 1",
        SQL_VALUES(SQL_TEXT(sandbox_id)), read_operation, out, "operation", err);
}

bool store_list_caused(struct transaction *tx, const char *cause_id, operation_visitor *visit,
                       void *context, struct error *err)
{
    return query_rows(tx, SELECT " WHERE cause_id = $1 AND cause_id <> '' ORDER BY id",
                      SQL_VALUES(SQL_TEXT(cause_id)), read_listed,
                      &(struct listing){visit, context}, err);
}

bool store_list_recent(struct transaction *tx, const char *sandbox_id, int64_t since,
                       operation_visitor *visit, void *context, struct error *err)
{
    return query_rows(tx,
                      SELECT " WHERE sandbox_id = $1 AND completed_at = 0 UNION ALL " SELECT
                             " WHERE sandbox_id = $1 AND completed_at > 0 AND completed_at >= $2"
                             " ORDER BY id",
                      SQL_VALUES(SQL_TEXT(sandbox_id), SQL_NUMBER(since)), read_listed,
                      &(struct listing){visit, context}, err);
}
