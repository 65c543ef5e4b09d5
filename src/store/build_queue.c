/* Which build is next, and which worker has it. */
#include "store/builds.h"
#include "store/query.h"
#include "store/sharing.h"

#define RUNNING_ON " WHERE completed_at = 0 AND state = 'running' AND node_id = $1"
/* What was running on a single machine that has since moved into a cluster is free too. */
#define FREE_FOR                                                                                   \
    " completed_at = 0 AND (state = 'pending' OR (state = 'running' AND node_id = '' AND $1 <> "   \
    "''))"

static bool read_key(struct row *row, void *context)
{
    struct build_key *key = context;
    ROW_TEXT(row, key->org_id);
    ROW_TEXT(row, key->id);
    return true;
}

bool store_find_next_build(struct transaction *tx, const char *worker_id, struct build_key *out,
                           struct error *err)
{
    *out = (struct build_key){0};
    return query_rows(tx,
                      "SELECT org_id, min(id) FROM builds b WHERE" FREE_FOR " GROUP BY org_id"
                      " ORDER BY (SELECT count(*) FROM builds r WHERE r.completed_at = 0"
                      "  AND r.org_id = b.org_id AND r.state = 'running'),"
                      " (SELECT max(started_at) FROM builds s WHERE s.org_id = b.org_id), min(id)"
                      " LIMIT 1",
                      SQL_VALUES(SQL_TEXT(worker_id)), read_key, out, err);
}

bool store_claim_build(struct transaction *tx, const char *worker_id, const struct build_key *key,
                       int64_t now, struct error *err)
{
    return query_run(
        tx,
        "UPDATE builds SET state = 'running', node_id = $1,"
        " started_at = CASE started_at WHEN 0 THEN $4 ELSE started_at END"
        " WHERE org_id = $2 AND id = $3 AND" FREE_FOR,
        SQL_VALUES(SQL_TEXT(worker_id), SQL_TEXT(key->org_id), SQL_TEXT(key->id), SQL_NUMBER(now)),
        err);
}

static bool read_listed(struct row *row, void *context)
{
    struct build_key **next = context;
    return read_key(row, (*next)++);
}

bool store_list_builds_on(struct transaction *tx, const char *worker_id, size_t limit,
                          struct build_key *out, size_t *count, struct error *err)
{
    struct build_key *next = out;
    bool ok = query_rows(
        tx, "SELECT org_id, id FROM builds" RUNNING_ON " ORDER BY started_at, id LIMIT $2",
        SQL_VALUES(SQL_TEXT(worker_id), SQL_NUMBER((int64_t)limit)), read_listed, (void *)&next,
        err);
    *count = (size_t)(next - out);
    return ok;
}

bool store_count_builds_on(struct transaction *tx, const char *worker_id, int64_t *count,
                           struct error *err)
{
    return query_rows(tx, "SELECT count(*) FROM builds" RUNNING_ON, SQL_VALUES(SQL_TEXT(worker_id)),
                      read_number, count, err);
}

bool store_release_builds(struct transaction *tx, const char *worker_id, struct error *err)
{
    uint64_t released = 0;
    return query_rows(tx,
                      "UPDATE builds SET state = 'pending', node_id = ''" RUNNING_ON " RETURNING 1",
                      SQL_VALUES(SQL_TEXT(worker_id)), count_row, &released, err) &&
           (!released || store_notify(tx, TOPIC_BUILD, "", err));
}
