/* Management tokens: the owner's, logins and service keys. */
#include "base/clock.h"
#include "store/query.h"
#include "store/teams.h"

#define TOKEN_COLUMNS                                                                              \
    "t.hash, t.id, t.org_id, t.kind, t.role, t.user_id, t.name, t.hint, t.created_by, t.trusted,"  \
    " t.created_at, t.expires_at, t.revoked_at, t.used_at"
#define ON_RING " FROM tokens t WHERE org_id = $1 AND kind = 'key' AND $2 IN (user_id, '')"
#define RING(ring) SQL_TEXT((ring).org_id), SQL_TEXT((ring).user_id)
#define ENDED "(revoked_at > 0 OR (expires_at > 0 AND expires_at <= $3))"

const char *const token_kind_names[TOKEN_KIND_COUNT] = {"local", "login", "key"};

bool store_put_token(struct transaction *tx, const char *org_id, const char *hash,
                     struct error *err)
{
    return query_run(tx, "INSERT INTO tokens (hash, org_id, created_at) VALUES ($1, $2, $3)",
                     SQL_VALUES(SQL_TEXT(hash), SQL_TEXT(org_id), SQL_NUMBER(clock_wall_ms())),
                     err);
}

bool store_delete_local_tokens(struct transaction *tx, const char *spared_hash, struct error *err)
{
    return query_run(tx, "DELETE FROM tokens WHERE kind = 'local' AND hash <> $1",
                     SQL_VALUES(SQL_TEXT(spared_hash)), err);
}

bool store_add_token(struct transaction *tx, const struct token *token, struct error *err)
{
    int64_t kept_ms = token->kind == TOKEN_KEY && token->expires_at ? ENDED_KEY_KEPT_MS : 0;
    return query_run(tx,
                     "INSERT INTO tokens (hash, id, org_id, kind, role, user_id, name, hint,"
                     " created_by, trusted, created_at, expires_at, forget_at)"
                     " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
                     SQL_VALUES(SQL_TEXT(token->hash), SQL_TEXT(token->id), SQL_TEXT(token->org_id),
                                SQL_TEXT(token_kind_names[token->kind]), SQL_TEXT(token->role),
                                SQL_TEXT(token->user_id), SQL_TEXT(token->name),
                                SQL_TEXT(token->hint), SQL_TEXT(token->created_by),
                                SQL_NUMBER(token->trusted), SQL_NUMBER(token->created_at),
                                SQL_NUMBER(token->expires_at),
                                SQL_NUMBER(token->expires_at + kept_ms)),
                     err);
}

static bool read_token(struct row *row, void *context)
{
    struct token *token = context;
    ROW_TEXT(row, token->hash);
    ROW_TEXT(row, token->id);
    ROW_TEXT(row, token->org_id);
    token->kind = ROW_CHOICE(row, token_kind_names);
    ROW_TEXT(row, token->role);
    ROW_TEXT(row, token->user_id);
    ROW_TEXT(row, token->name);
    ROW_TEXT(row, token->hint);
    ROW_TEXT(row, token->created_by);
    token->trusted = row_number(row) != 0;
    token->created_at = row_number(row);
    token->expires_at = row_number(row);
    token->revoked_at = row_number(row);
    token->used_at = row_number(row);
    return true;
}

struct token_and_org {
    struct token *token;
    struct org *org;
};

static bool read_token_and_org(struct row *row, void *context)
{
    const struct token_and_org *found = context;
    return read_token(row, found->token) && read_org(row, found->org);
}

bool store_find_token(struct transaction *tx, const char *hash, struct token *out, struct org *org,
                      struct error *err)
{
    return query_one(tx,
                     "SELECT " TOKEN_COLUMNS ", o.id, o.name, o.rate_limit, o.created_at"
                     " FROM tokens t JOIN orgs o ON o.id = t.org_id WHERE t.hash = $1",
                     SQL_VALUES(SQL_TEXT(hash)), read_token_and_org,
                     &(struct token_and_org){out, org}, "token", err);
}

bool store_note_token_use(struct transaction *tx, const char *hash, int64_t now, struct error *err)
{
    return query_run(tx, "UPDATE tokens SET used_at = $2 WHERE hash = $1",
                     SQL_VALUES(SQL_TEXT(hash), SQL_NUMBER(now)), err);
}

bool store_revoke_token(struct transaction *tx, const char *hash, int64_t now, struct error *err)
{
    return query_run(
        tx,
        "UPDATE tokens SET revoked_at = $2, forget_at = CASE WHEN kind = 'key' THEN $3 ELSE $2 END"
        " WHERE hash = $1 AND revoked_at = 0",
        SQL_VALUES(SQL_TEXT(hash), SQL_NUMBER(now), SQL_NUMBER(now + ENDED_KEY_KEPT_MS)), err);
}

bool store_end_logins(struct transaction *tx, const struct user *user, size_t spared,
                      struct error *err)
{
    return query_run(
        tx,
        "DELETE FROM tokens WHERE org_id = $1 AND kind = 'login' AND user_id = $2 AND id NOT IN"
        " (SELECT id FROM tokens WHERE org_id = $1 AND kind = 'login' AND user_id = $2"
        " AND revoked_at = 0 ORDER BY id DESC LIMIT $3)",
        SQL_VALUES(SQL_TEXT(user->org_id), SQL_TEXT(user->id), SQL_NUMBER((int64_t)spared)), err);
}

bool store_get_api_key(struct transaction *tx, struct key_ring ring, const char *id,
                       struct token *out, struct error *err)
{
    return query_one(tx, "SELECT " TOKEN_COLUMNS ON_RING " AND id = $3",
                     SQL_VALUES(RING(ring), SQL_TEXT(id)), read_token, out, "key", err);
}

struct token_walk {
    token_visitor *visit;
    void *context;
};

static bool visit_token(struct row *row, void *context)
{
    const struct token_walk *walk = context;
    struct token token;
    return read_token(row, &token) && !row->bad && walk->visit(walk->context, &token);
}

bool store_list_api_keys(struct transaction *tx, struct key_ring ring, struct span span,
                         token_visitor *visit, void *context, struct error *err)
{
    return query_rows(
        tx, "SELECT " TOKEN_COLUMNS ON_RING " AND id > $3 ORDER BY id LIMIT $4",
        SQL_VALUES(RING(ring), SQL_TEXT(span.after_id), SQL_NUMBER((int64_t)span.limit)),
        visit_token, &(struct token_walk){visit, context}, err);
}

bool store_tidy_api_keys(struct transaction *tx, struct key_ring ring, size_t spared, int64_t now,
                         int64_t *live, struct error *err)
{
    return query_run(tx,
                     "DELETE FROM tokens WHERE hash IN (SELECT hash" ON_RING " AND " ENDED ")"
                     " AND hash NOT IN"
                     " (SELECT hash" ON_RING " AND " ENDED " ORDER BY id DESC LIMIT $4)",
                     SQL_VALUES(RING(ring), SQL_NUMBER(now), SQL_NUMBER((int64_t)spared)), err) &&
           query_rows(tx, "SELECT count(*)" ON_RING " AND NOT " ENDED,
                      SQL_VALUES(RING(ring), SQL_NUMBER(now)), read_number, live, err);
}
