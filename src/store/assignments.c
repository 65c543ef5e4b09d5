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

struct worker_backlog {
    char node_id[ID_SIZE];
    struct backlog_size size;
};

void backlogs_free(struct backlogs *backlogs)
{
    free(backlogs->item);
    *backlogs = (struct backlogs){0};
}

static bool read_backlog(struct row *row, void *context)
{
    struct backlogs *all = context;
    all->item = must_realloc(all->item, (all->count + 1) * sizeof(*all->item));
    struct worker_backlog *backlog = &all->item[all->count++];
    ROW_TEXT(row, backlog->node_id);
    backlog->size.operations = row_number(row);
    backlog->size.creates = row_number(row);
    backlog->size.starts = row_number(row);
    return true;
}

bool store_load_backlogs(struct transaction *tx, struct backlogs *backlogs, struct error *err)
{
    if (backlogs->loaded)
        return true;
    backlogs->count = 0;
    backlogs->loaded = query_rows(
        tx,
        "SELECT node_id, count(*), count(*) FILTER (WHERE verb = 'create'),"
        " count(*) FILTER (WHERE verb IN ('create', 'wake', 'restore', 'start', 'migrate'))"
        " FROM operations WHERE completed_at = 0 AND position > 0 GROUP BY node_id",
        SQL_NO_VALUES, read_backlog, backlogs, err);
    return backlogs->loaded;
}

struct backlog_size backlog_of(const struct backlogs *backlogs, const char *node_id)
{
    struct backlog_size sum = {0};
    for (size_t i = 0; i < backlogs->count; i++) {
        const struct worker_backlog *each = &backlogs->item[i];
        if (node_id && !text_equal(node_id, each->node_id))
            continue;
        sum.operations += each->size.operations;
        sum.creates += each->size.creates;
        sum.starts += each->size.starts;
    }
    return sum;
}

bool store_count_sandboxes_on(struct transaction *tx, const char *node_id, int64_t *count,
                              struct error *err)
{
    return query_rows(tx, "SELECT count(*) FROM sandboxes WHERE node_id = $1 AND node_id <> ''",
                      SQL_VALUES(SQL_TEXT(node_id)), read_number, count, err);
}
