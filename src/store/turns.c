#include "store/turns.h"

#include "store/query.h"

#define COLUMNS "key, request, taken_until, replay_until, expires_at"

bool store_put_turn(struct transaction *tx, const char *org_id, const struct turn_record *turn,
                    struct error *err)
{
    return query_run(tx,
                     "INSERT INTO file_turns (org_id, " COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6)"
                     " ON CONFLICT (org_id, key) DO UPDATE SET request = $3, taken_until = $4,"
                     " replay_until = $5, expires_at = $6",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(turn->key), SQL_TEXT(turn->request),
                                SQL_NUMBER(turn->taken_until), SQL_NUMBER(turn->replay_until),
                                SQL_NUMBER(turn->expires_at)),
                     err);
}

static bool read_turn(struct row *row, void *context)
{
    struct turn_record *turn = context;
    ROW_TEXT(row, turn->key);
    ROW_TEXT(row, turn->request);
    turn->taken_until = row_number(row);
    turn->replay_until = row_number(row);
    turn->expires_at = row_number(row);
    return true;
}

bool store_get_turn(struct transaction *tx, const char *org_id, const char *key,
                    struct turn_record *out, struct error *err)
{
    return query_one(tx, "SELECT " COLUMNS " FROM file_turns WHERE org_id = $1 AND key = $2",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(key)), read_turn, out, "key", err);
}
