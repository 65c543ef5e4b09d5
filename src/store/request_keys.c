/* Idempotency keys. */
#include "base/clock.h"
#include "store/query.h"

bool store_put_key(struct transaction *tx, const char *org_id, const struct key_record *record,
                   struct error *err)
{
    return query_run(tx,
                     "INSERT INTO request_keys (org_id, key, request, result_id, expires_at)"
                     " VALUES ($1, $2, $3, $4, $5) ON CONFLICT (org_id, key) DO UPDATE"
                     " SET request = $3, result_id = $4, expires_at = $5",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(record->key), SQL_TEXT(record->request),
                                SQL_TEXT(record->result_id), SQL_NUMBER(record->expires_at)),
                     err);
}

static bool read_key(struct row *row, void *context)
{
    struct key_record *record = context;
    ROW_TEXT(row, record->key);
    ROW_TEXT(row, record->request);
    ROW_TEXT(row, record->result_id);
    record->expires_at = row_number(row);
    return true;
}

bool store_get_key(struct transaction *tx, const char *org_id, const char *key,
                   struct key_record *out, struct error *err)
{
    return query_one(tx,
                     "SELECT key, request, result_id, expires_at FROM request_keys"
                     " WHERE org_id = $1 AND key = $2 AND expires_at > $3",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(key), SQL_NUMBER(clock_wall_ms())),
                     read_key, out, "key", err);
}
