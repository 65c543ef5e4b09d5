#include "store/sessions.h"

#include "store/query.h"

#define COLUMNS                                                                                    \
    "id, org_id, sandbox_id, state, token_hash, token_expires_at, created_at, updated_at,"         \
    " expires_at, command"
#define SELECT "SELECT " COLUMNS " FROM sessions"

const char *const session_state_names[SESSION_STATE_COUNT] = {
    [SESSION_PENDING] = "pending",
    [SESSION_ATTACHING] = "attaching",
    [SESSION_OPEN] = "open",
    [SESSION_CLOSED] = "closed",
};

void session_free(struct session *session)
{
    json_decref(session->command);
    session->command = NULL;
}

static bool read_session(struct row *row, void *context)
{
    struct session *session = context;
    ROW_TEXT(row, session->id);
    ROW_TEXT(row, session->org_id);
    ROW_TEXT(row, session->sandbox_id);
    session->state = ROW_CHOICE(row, session_state_names);
    ROW_TEXT(row, session->token_hash);
    session->token_expires_at = row_number(row);
    session->created_at = row_number(row);
    session->updated_at = row_number(row);
    session->expires_at = row_number(row);
    row_json(row, &session->command);
    return true;
}

bool store_put_session(struct transaction *tx, const struct session *session, struct error *err)
{
    autobuf struct buf command = {0};
    json_append(&command, session->command);
    return query_run(
        tx,
        "INSERT INTO sessions (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"
        " ON CONFLICT (id) DO UPDATE SET state = $4, token_hash = $5, token_expires_at = $6,"
        " updated_at = $8",
        SQL_VALUES(SQL_TEXT(session->id), SQL_TEXT(session->org_id), SQL_TEXT(session->sandbox_id),
                   SQL_TEXT(session_state_names[session->state]), SQL_TEXT(session->token_hash),
                   SQL_NUMBER(session->token_expires_at), SQL_NUMBER(session->created_at),
                   SQL_NUMBER(session->updated_at), SQL_NUMBER(session->expires_at),
                   SQL_TEXT(buf_text(&command))),
        err);
}

bool store_get_session(struct transaction *tx, const char *id, struct session *out,
                       struct error *err)
{
    return query_one(tx, SELECT " WHERE id = $1", SQL_VALUES(SQL_TEXT(id)), read_session, out,
                     "session", err);
}

bool store_get_session_by_token(struct transaction *tx, const char *token_hash, struct session *out,
                                struct error *err)
{
    return query_one(tx, SELECT " WHERE token_hash = $1", SQL_VALUES(SQL_TEXT(token_hash)),
                     read_session, out, "session", err);
}
