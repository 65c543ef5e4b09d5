#include "store/audit.h"

#include "store/query.h"

#define AUDIT_COLUMNS                                                                              \
    "org_id, id, shelf, happened_at, actor_kind, actor_id, actor_name, token_id, action, target,"  \
    " detail, status, request_id, address"

static const char *const shelf_names[SHELF_COUNT] = {"requests", "accounts", "logins",
                                                     "failed_logins"};

static bool insert(struct transaction *tx, const struct audit_entry *entry, int64_t seq,
                   struct error *err)
{
    return query_run(
        tx,
        "INSERT INTO audit (" AUDIT_COLUMNS ", seq)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)"
        " ON CONFLICT (org_id, id) DO NOTHING",
        SQL_VALUES(SQL_TEXT(entry->org_id), SQL_TEXT(entry->id),
                   SQL_TEXT(shelf_names[entry->shelf]), SQL_NUMBER(entry->happened_at),
                   SQL_TEXT(entry->actor_kind), SQL_TEXT(entry->actor_id),
                   SQL_TEXT(entry->actor_name), SQL_TEXT(entry->token_id), SQL_TEXT(entry->action),
                   SQL_TEXT(entry->target), SQL_TEXT(entry->detail), SQL_NUMBER(entry->status),
                   SQL_TEXT(entry->request_id), SQL_TEXT(entry->address), SQL_NUMBER(seq)),
        err);
}

bool store_add_audit(struct transaction *tx, const struct audit_entry *entries, size_t count,
                     int64_t room, struct error *err)
{
    const struct sql_value org = SQL_TEXT(entries->org_id);
    const struct sql_value shelf = SQL_TEXT(shelf_names[entries->shelf]);
    int64_t written = 0;
    if (!query_rows(tx,
                    "INSERT INTO audit_counts (org_id, shelf, written) VALUES ($1, $2, $3)"
                    " ON CONFLICT (org_id, shelf) DO UPDATE"
                    " SET written = audit_counts.written + excluded.written RETURNING written",
                    SQL_VALUES(org, shelf, SQL_NUMBER((int64_t)count)), read_number, &written, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!insert(tx, &entries[i], written - (int64_t)(count - 1 - i), err))
            return false;
    return written <= room ||
           query_run(tx, "DELETE FROM audit WHERE org_id = $1 AND shelf = $2 AND seq <= $3",
                     SQL_VALUES(org, shelf, SQL_NUMBER(written - room)), err);
}

struct audit_walk {
    audit_visitor *visit;
    void *context;
};

static bool visit_entry(struct row *row, void *context)
{
    const struct audit_walk *walk = context;
    struct audit_entry entry;
    ROW_TEXT(row, entry.org_id);
    ROW_TEXT(row, entry.id);
    entry.shelf = ROW_CHOICE(row, shelf_names);
    entry.happened_at = row_number(row);
    ROW_TEXT(row, entry.actor_kind);
    ROW_TEXT(row, entry.actor_id);
    ROW_TEXT(row, entry.actor_name);
    ROW_TEXT(row, entry.token_id);
    ROW_TEXT(row, entry.action);
    ROW_TEXT(row, entry.target);
    ROW_TEXT(row, entry.detail);
    entry.status = (int)row_number(row);
    ROW_TEXT(row, entry.request_id);
    ROW_TEXT(row, entry.address);
    return !row->bad && walk->visit(walk->context, &entry);
}

bool store_list_audit(struct transaction *tx, const char *org_id, const char *before_id,
                      size_t limit, audit_visitor *visit, void *context, struct error *err)
{
    return query_rows(tx,
                      "SELECT " AUDIT_COLUMNS " FROM audit WHERE org_id = $1 AND id < $2"
                      " ORDER BY id DESC LIMIT $3",
                      SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(before_id), SQL_NUMBER((int64_t)limit)),
                      visit_entry, &(struct audit_walk){visit, context}, err);
}
