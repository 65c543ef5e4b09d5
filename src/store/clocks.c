/* When each sandbox was last used, and when it next needs looking at. */
#include "store/query.h"

bool store_put_clocks(struct transaction *tx, const struct sandbox *sandbox, struct error *err)
{
    const struct clocks *clocks = &sandbox->clocks;
    const struct deadline *deadline = &sandbox->deadline;
    return query_run(
        tx,
        "UPDATE sandboxes SET accessed_at = $3, commanded_at = $4, busy_at = $5,"
        " checkpointed_at = $6, sampled_at = $7, sampled_cpu_us = $8,"
        " sampled_bytes = $9, in_use = $10, due_at = $11, deadline_goal = $12,"
        " deadline_at = $13, next_run_ms = $14, usual_run_ms = $15,"
        " retention_ms = $16, rested_at = $17"
        " WHERE org_id = $1 AND id = $2",
        SQL_VALUES(SQL_TEXT(sandbox->org_id), SQL_TEXT(sandbox->id),
                   SQL_NUMBER(clocks->accessed_at), SQL_NUMBER(clocks->commanded_at),
                   SQL_NUMBER(clocks->busy_at), SQL_NUMBER(clocks->checkpointed_at),
                   SQL_NUMBER(clocks->sampled_at), SQL_NUMBER(clocks->sampled_cpu_us),
                   SQL_NUMBER(clocks->sampled_bytes), SQL_NUMBER(clocks->in_use),
                   SQL_NUMBER(clocks->due_at), SQL_TEXT(sandbox_state_names[deadline->goal]),
                   SQL_NUMBER(deadline->at), SQL_NUMBER(deadline->next_run_ms),
                   SQL_NUMBER(deadline->usual_run_ms), SQL_NUMBER(deadline->retention_ms),
                   SQL_NUMBER(deadline->rested_at)),
        err);
}

bool store_end_uses(struct transaction *tx, const char *node_id, int64_t now, struct error *err)
{
    return query_run(tx,
                     "UPDATE sandboxes SET accessed_at = $1, commanded_at = $1, in_use = 0"
                     " WHERE in_use <> 0 AND node_id = $2 AND node_id <> ''",
                     SQL_VALUES(SQL_NUMBER(now), SQL_TEXT(node_id)), err);
}

struct claim {
    due_visitor *visit;
    void *context;
};

static bool read_due(struct row *row, void *context)
{
    const struct claim *claim = context;
    char org_id[ID_SIZE], id[ID_SIZE];
    ROW_TEXT(row, org_id);
    ROW_TEXT(row, id);
    if (!row->bad)
        claim->visit(claim->context, org_id, id);
    return true;
}

#define SCHEDULED_FOR_NODE "due_at > 0 AND (node_id = $1 OR node_id = '' OR stranded <> 0)"

bool store_claim_due(struct transaction *tx, const char *node_id, int64_t now, int64_t again_at,
                     due_visitor *visit, void *context, int64_t *next_at, struct error *err)
{
    *next_at = 0;
    return query_rows(tx,
                      "UPDATE sandboxes SET due_at = $3 WHERE (org_id, id) IN (SELECT org_id, id"
                      " FROM sandboxes WHERE " SCHEDULED_FOR_NODE
                      " AND due_at <= $2 ORDER BY due_at LIMIT $4)"
                      " RETURNING org_id, id",
                      SQL_VALUES(SQL_TEXT(node_id), SQL_NUMBER(now), SQL_NUMBER(again_at),
                                 SQL_NUMBER(SWEEP_BATCH)),
                      read_due, &(struct claim){visit, context}, err) &&
           query_rows(tx,
                      "SELECT due_at FROM sandboxes WHERE " SCHEDULED_FOR_NODE
                      " ORDER BY due_at LIMIT 1",
                      SQL_VALUES(SQL_TEXT(node_id)), read_number, next_at, err);
}
