#include "store/secrets.h"

#include "store/query.h"

#define COLUMNS "org_id, id, name, hosts, sealed, version, created_at, updated_at, metadata"
#define SELECT "SELECT " COLUMNS " FROM secrets"

void stored_secret_free(struct stored_secret *secret)
{
    json_decref(secret->hosts);
    json_decref(secret->sealed);
    json_decref(secret->metadata);
    secret->hosts = secret->sealed = secret->metadata = NULL;
}

static bool read_secret(struct row *row, void *context)
{
    struct stored_secret *secret = context;
    ROW_TEXT(row, secret->org_id);
    ROW_TEXT(row, secret->id);
    ROW_TEXT(row, secret->name);
    row_json(row, &secret->hosts);
    row_json(row, &secret->sealed);
    secret->version = row_number(row);
    secret->created_at = row_number(row);
    secret->updated_at = row_number(row);
    row_json(row, &secret->metadata);
    return true;
}

bool store_put_secret(struct transaction *tx, const struct stored_secret *secret, struct error *err)
{
    autobuf struct buf hosts = {0};
    autobuf struct buf sealed = {0};
    autobuf struct buf metadata = {0};
    return query_run(tx,
                     "INSERT INTO secrets (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)"
                     " ON CONFLICT (org_id, id) DO UPDATE SET sealed = $5, version = $6,"
                     " updated_at = $8, metadata = $9",
                     SQL_VALUES(SQL_TEXT(secret->org_id), SQL_TEXT(secret->id),
                                SQL_TEXT(secret->name), sql_json(&hosts, secret->hosts),
                                sql_json(&sealed, secret->sealed), SQL_NUMBER(secret->version),
                                SQL_NUMBER(secret->created_at), SQL_NUMBER(secret->updated_at),
                                sql_json(&metadata, secret->metadata)),
                     err);
}

bool store_get_secret(struct transaction *tx, const char *org_id, const char *reference,
                      struct stored_secret *out, struct error *err)
{
    return query_one(tx,
                     SELECT " WHERE org_id = $1 AND id = $2 UNION ALL " SELECT
                            " WHERE org_id = $1 AND name = $2 AND name <> ''",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(reference)), read_secret, out, "secret",
                     err);
}

bool store_delete_secret(struct transaction *tx, const struct stored_secret *secret,
                         struct error *err)
{
    return query_run(tx, "DELETE FROM secrets WHERE org_id = $1 AND id = $2",
                     SQL_VALUES(SQL_TEXT(secret->org_id), SQL_TEXT(secret->id)), err);
}

struct listing {
    secret_visitor *visit;
    void *context;
};

static bool read_listed(struct row *row, void *context)
{
    const struct listing *listing = context;
    autostored struct stored_secret secret = {0};
    read_secret(row, &secret);
    return !row->bad && listing->visit(listing->context, &secret);
}

bool store_list_secrets(struct transaction *tx, const char *org_id, const char *after_id,
                        size_t limit, secret_visitor *visit, void *context, struct error *err)
{
    struct listing listing = {visit, context};
    return query_rows(tx, SELECT " WHERE org_id = $1 AND id > $2 ORDER BY id LIMIT $3",
                      SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(after_id), SQL_NUMBER((int64_t)limit)),
                      read_listed, &listing, err);
}

bool store_add_secret_use(struct transaction *tx, const struct sandbox *sandbox,
                          const char *secret_id, struct error *err)
{
    return query_run(
        tx,
        "INSERT INTO secret_uses (org_id, secret_id, sandbox_id) VALUES ($1, $2, $3)"
        " ON CONFLICT DO NOTHING",
        SQL_VALUES(SQL_TEXT(sandbox->org_id), SQL_TEXT(secret_id), SQL_TEXT(sandbox->id)), err);
}

bool store_clear_secret_uses(struct transaction *tx, const struct sandbox *sandbox,
                             struct error *err)
{
    return query_run(tx, "DELETE FROM secret_uses WHERE sandbox_id = $1",
                     SQL_VALUES(SQL_TEXT(sandbox->id)), err);
}

bool store_list_secret_users(struct transaction *tx, const struct stored_secret *secret,
                             json_t *sandbox_ids, struct error *err)
{
    return query_rows(tx,
                      "SELECT sandbox_id FROM secret_uses WHERE org_id = $1 AND secret_id = $2"
                      " ORDER BY sandbox_id",
                      SQL_VALUES(SQL_TEXT(secret->org_id), SQL_TEXT(secret->id)), collect_text,
                      sandbox_ids, err);
}
