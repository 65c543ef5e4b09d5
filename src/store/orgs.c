#include "base/clock.h"
#include "store/query.h"
#include "store/teams.h"

#define ORG_COLUMNS "id, name, rate_limit, created_at"
#define STOCK_TAGS "t.org_id = $1 AND t.name IN ('seed', 'base') AND t.tag = 'latest'"

bool store_ensure_org(struct transaction *tx, const char *name, char org_id[ID_SIZE],
                      struct error *err)
{
    char id[ID_SIZE];
    id_new(id, ORG_ID_PREFIX);
    return query_run(tx,
                     "INSERT INTO orgs (id, name, sandbox_count, created_at)"
                     " VALUES ($1, $2, 0, $3) ON CONFLICT (name) DO NOTHING",
                     SQL_VALUES(SQL_TEXT(id), SQL_TEXT(name), SQL_NUMBER(clock_wall_ms())), err) &&
           query_one(tx, "SELECT id FROM orgs WHERE name = $1", SQL_VALUES(SQL_TEXT(name)), read_id,
                     org_id, "organisation", err);
}

bool read_org(struct row *row, void *context)
{
    struct org *org = context;
    ROW_TEXT(row, org->id);
    ROW_TEXT(row, org->name);
    org->rate_limit = (uint32_t)row_number(row);
    org->created_at = row_number(row);
    return true;
}

bool store_get_org(struct transaction *tx, const char *reference, struct org *out,
                   struct error *err)
{
    return query_one(tx, "SELECT " ORG_COLUMNS " FROM orgs WHERE id = $1 OR name = $1",
                     SQL_VALUES(SQL_TEXT(reference)), read_org, out, "organisation", err);
}

struct org_walk {
    org_visitor *visit;
    void *context;
};

static bool visit_org(struct row *row, void *context)
{
    const struct org_walk *walk = context;
    struct org org;
    return read_org(row, &org) && !row->bad && walk->visit(walk->context, &org);
}

bool store_list_orgs(struct transaction *tx, struct span span, org_visitor *visit, void *context,
                     struct error *err)
{
    return query_rows(tx, "SELECT " ORG_COLUMNS " FROM orgs WHERE id > $1 ORDER BY id LIMIT $2",
                      SQL_VALUES(SQL_TEXT(span.after_id), SQL_NUMBER((int64_t)span.limit)),
                      visit_org, &(struct org_walk){visit, context}, err);
}

bool store_set_rate_limit(struct transaction *tx, const struct org *org, struct error *err)
{
    return query_run(tx, "UPDATE orgs SET rate_limit = $2 WHERE id = $1",
                     SQL_VALUES(SQL_TEXT(org->id), SQL_NUMBER(org->rate_limit)), err);
}

bool store_share_stock(struct transaction *tx, const char *from_org_id, const char *org_id,
                       struct error *err)
{
    const struct sql_values orgs = SQL_VALUES(SQL_TEXT(from_org_id), SQL_TEXT(org_id));
    return query_run(tx,
                     "INSERT INTO releases (org_id, name, digest, manifest, provenance, created_at)"
                     " SELECT o.id, r.name, r.digest, r.manifest, r.provenance, r.created_at"
                     " FROM orgs o, tags t, releases r WHERE " STOCK_TAGS " AND $2 IN (o.id, '')"
                     " AND r.org_id = $1 AND r.name = t.name AND r.digest = t.digest"
                     " ON CONFLICT (org_id, name, digest) DO NOTHING",
                     orgs, err) &&
           query_run(tx,
                     "INSERT INTO tags (org_id, name, tag, digest)"
                     " SELECT o.id, t.name, t.tag, t.digest FROM orgs o, tags t"
                     " WHERE " STOCK_TAGS " AND $2 IN (o.id, '')"
                     " ON CONFLICT (org_id, name, tag) DO UPDATE SET digest = excluded.digest",
                     orgs, err);
}

/* A build that waits for its client's steps cannot be canceled, and expires by itself. */
bool store_find_belongings(struct transaction *tx, const char *org_id, const char **out,
                           struct error *err)
{
    static const struct {
        const char *name, *statement;
    } kinds[] = {
        {"sandboxes", "SELECT 1 FROM sandboxes WHERE org_id = $1 AND forget_at = 0 LIMIT 1"},
        {"snapshots", "SELECT 1 FROM checkpoints WHERE org_id = $1 LIMIT 1"},
        {"secrets", "SELECT 1 FROM secrets WHERE org_id = $1 LIMIT 1"},
        {"pools", "SELECT 1 FROM pools WHERE org_id = $1 AND size > 0 LIMIT 1"},
        {"templates", "SELECT 1 FROM releases WHERE org_id = $1"
                      " AND name NOT IN ('', 'seed', 'base') LIMIT 1"},
        {"templates", "SELECT 1 FROM tags WHERE org_id = $1 AND tag <> 'latest' LIMIT 1"},
        {"unfinished builds", "SELECT 1 FROM builds WHERE org_id = $1 AND completed_at = 0"
                              " AND state <> 'waiting' LIMIT 1"},
        {"users", "SELECT 1 FROM users WHERE org_id = $1 LIMIT 1"},
    };
    *out = NULL;
    for (size_t i = 0; i < COUNT_OF(kinds) && !*out; i++) {
        uint64_t found = 0;
        if (!query_rows(tx, kinds[i].statement, SQL_VALUES(SQL_TEXT(org_id)), count_row, &found,
                        err))
            return false;
        *out = found ? kinds[i].name : NULL;
    }
    return true;
}

/* Its other records expire by themselves. The key of a secret's request never would. */
bool store_delete_org(struct transaction *tx, const char *org_id, struct error *err)
{
    static const char *const statements[] = {
        "DELETE FROM tokens WHERE org_id = $1",
        "DELETE FROM tags WHERE org_id = $1",
        "DELETE FROM releases WHERE org_id = $1",
        "DELETE FROM cache_entries WHERE org_id = $1",
        "DELETE FROM pools WHERE org_id = $1",
        "DELETE FROM audit_counts WHERE org_id = $1",
        "DELETE FROM blob_charges WHERE org_id = $1",
        "DELETE FROM request_keys WHERE org_id = $1",
        "DELETE FROM orgs WHERE id = $1",
    };
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        if (!query_run(tx, statements[i], SQL_VALUES(SQL_TEXT(org_id)), err))
            return false;
    return true;
}
