#include "store/passes.h"

#include "store/query.h"

#define OF_MAKER " FROM passes WHERE maker_hash = $1 AND traded = $2"

bool store_add_pass(struct transaction *tx, const struct pass *pass, size_t spared,
                    struct error *err)
{
    return query_run(tx,
                     "DELETE" OF_MAKER " AND hash NOT IN"
                     " (SELECT hash" OF_MAKER " ORDER BY expires_at DESC LIMIT $3)",
                     SQL_VALUES(SQL_TEXT(pass->maker_hash), SQL_NUMBER(pass->traded),
                                SQL_NUMBER((int64_t)spared)),
                     err) &&
           query_run(tx,
                     "INSERT INTO passes (hash, id, maker_hash, traded, expires_at)"
                     " VALUES ($1, $2, $3, $4, $5)",
                     SQL_VALUES(SQL_TEXT(pass->hash), SQL_TEXT(pass->id),
                                SQL_TEXT(pass->maker_hash), SQL_NUMBER(pass->traded),
                                SQL_NUMBER(pass->expires_at)),
                     err);
}

static bool read_pass(struct row *row, void *context)
{
    struct pass *pass = context;
    ROW_TEXT(row, pass->hash);
    ROW_TEXT(row, pass->id);
    ROW_TEXT(row, pass->maker_hash);
    pass->traded = row_number(row) != 0;
    pass->expires_at = row_number(row);
    return true;
}

bool store_find_pass(struct transaction *tx, const char *hash, bool traded, struct pass *out,
                     struct error *err)
{
    return query_one(tx,
                     "SELECT hash, id, maker_hash, traded, expires_at FROM passes"
                     " WHERE hash = $1 AND traded = $2",
                     SQL_VALUES(SQL_TEXT(hash), SQL_NUMBER(traded)), read_pass, out, "login link",
                     err);
}

bool store_delete_pass(struct transaction *tx, const char *hash, struct error *err)
{
    uint64_t removed = 0;
    return query_rows(tx, "DELETE FROM passes WHERE hash = $1 RETURNING 1",
                      SQL_VALUES(SQL_TEXT(hash)), count_row, &removed, err) &&
           (removed || fail(err, ERR_NOT_FOUND, "no such login link"));
}
