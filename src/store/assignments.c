#include "store/assignments.h"

#include "base/text.h"
#include "store/query.h"
#include "store/sharing.h"

bool store_assign_queue(struct transaction *tx, const char *sandbox_id, const char *node_id,
                        struct error *err)
{
    return query_run(tx,
                     "UPDATE operations SET node_id = $2"
                     " WHERE sandbox_id = $1 AND completed_at = 0 AND position > 0",
                     SQL_VALUES(SQL_TEXT(sandbox_id), SQL_TEXT(node_id)), err) &&
           store_notify(tx, TOPIC_WORK, node_id, err);
}

struct listing {
    backlog_visitor *visit;
    void *context;
};

static bool read_backlog(struct row *row, void *context)
{
    const struct listing *listing = context;
    char node_id[ID_SIZE];
    struct backlog_size size;
    ROW_TEXT(row, node_id);
    size.operations = row_number(row);
    size.creates = row_number(row);
    size.starts = row_number(row);
    if (!row->bad)
        listing->visit(listing->context, node_id, size);
    return true;
}

bool store_list_backlogs(struct transaction *tx, backlog_visitor *visit, void *context,
                         struct error *err)
{
    return query_rows(
        tx,
        "SELECT node_id, count(*), count(*) FILTER (WHERE verb = 'create'),"
        " count(*) FILTER (WHERE verb IN ('create', 'wake', 'restore', 'start', 'migrate'))"
        " FROM operations WHERE completed_at = 0 AND position > 0 GROUP BY node_id",
        SQL_NO_VALUES, read_backlog, &(struct listing){visit, context}, err);
}

struct tally {
    const char *node_id;
    struct backlog_size *sum;
};

static void add_backlog(void *context, const char *node_id, struct backlog_size size)
{
    const struct tally *tally = context;
    if (tally->node_id && !text_equal(tally->node_id, node_id))
        return;
    tally->sum->operations += size.operations;
    tally->sum->creates += size.creates;
    tally->sum->starts += size.starts;
}

bool store_count_assigned(struct transaction *tx, const char *node_id, struct backlog_size *out,
                          struct error *err)
{
    *out = (struct backlog_size){0};
    return store_list_backlogs(tx, add_backlog, &(struct tally){node_id, out}, err);
}

bool store_count_sandboxes_on(struct transaction *tx, const char *node_id, int64_t *count,
                              struct error *err)
{
    return query_rows(tx, "SELECT count(*) FROM sandboxes WHERE node_id = $1 AND node_id <> ''",
                      SQL_VALUES(SQL_TEXT(node_id)), read_number, count, err);
}
