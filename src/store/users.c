#include "store/query.h"
#include "store/teams.h"

#define USER_COLUMNS "id, org_id, email, role, password_hash, created_at"

bool store_add_user(struct transaction *tx, const struct user *user, struct error *err)
{
    uint64_t added = 0;
    return query_rows(tx,
                      "INSERT INTO users (" USER_COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6)"
                      " ON CONFLICT (email) DO NOTHING RETURNING 1",
                      SQL_VALUES(SQL_TEXT(user->id), SQL_TEXT(user->org_id), SQL_TEXT(user->email),
                                 SQL_TEXT(user->role), SQL_TEXT(user->password_hash),
                                 SQL_NUMBER(user->created_at)),
                      count_row, &added, err) &&
           (added || fail(err, ERR_CONFLICT, "there is already a user %s", user->email));
}

bool store_revise_user(struct transaction *tx, const struct user *user, struct error *err)
{
    return query_run(
        tx, "UPDATE users SET role = $2, password_hash = $3 WHERE id = $1",
        SQL_VALUES(SQL_TEXT(user->id), SQL_TEXT(user->role), SQL_TEXT(user->password_hash)), err);
}

static bool read_user(struct row *row, void *context)
{
    struct user *user = context;
    ROW_TEXT(row, user->id);
    ROW_TEXT(row, user->org_id);
    ROW_TEXT(row, user->email);
    ROW_TEXT(row, user->role);
    ROW_TEXT(row, user->password_hash);
    user->created_at = row_number(row);
    return true;
}

bool store_get_user(struct transaction *tx, const char *org_id, const char *reference,
                    struct user *out, struct error *err)
{
    return query_one(
        tx,
        "SELECT " USER_COLUMNS " FROM users WHERE $1 IN (org_id, '') AND (id = $2 OR email = $2)",
        SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(reference)), read_user, out, "user", err);
}

struct user_walk {
    user_visitor *visit;
    void *context;
};

static bool visit_user(struct row *row, void *context)
{
    const struct user_walk *walk = context;
    struct user user;
    return read_user(row, &user) && !row->bad && walk->visit(walk->context, &user);
}

bool store_list_users(struct transaction *tx, const char *org_id, struct span span,
                      user_visitor *visit, void *context, struct error *err)
{
    return query_rows(
        tx, "SELECT " USER_COLUMNS " FROM users WHERE org_id = $1 AND id > $2 ORDER BY id LIMIT $3",
        SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(span.after_id), SQL_NUMBER((int64_t)span.limit)),
        visit_user, &(struct user_walk){visit, context}, err);
}

bool store_count_users(struct transaction *tx, const char *org_id, int64_t *out, struct error *err)
{
    return query_rows(tx, "SELECT count(*) FROM users WHERE $1 IN (org_id, '')",
                      SQL_VALUES(SQL_TEXT(org_id)), read_number, out, err);
}

bool store_delete_user(struct transaction *tx, const struct user *user, struct error *err)
{
    const struct sql_values key = SQL_VALUES(SQL_TEXT(user->org_id), SQL_TEXT(user->id));
    return query_run(tx, "DELETE FROM tokens WHERE org_id = $1 AND user_id = $2", key, err) &&
           query_run(tx, "DELETE FROM users WHERE org_id = $1 AND id = $2", key, err);
}
