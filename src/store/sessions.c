#include "store/sessions.h"

#include "base/clock.h"
#include "base/text.h"
#include "store/query.h"

#define COLUMNS                                                                                    \
    "id, org_id, sandbox_id, state, token_hash, token_expires_at, created_at, updated_at,"         \
    " expires_at, command, kind, attach_count, reconnect_reason"
#define SELECT "SELECT " COLUMNS " FROM sessions"
/* Ids of different kinds sort by age only without their prefixes. An index has the same words. */
#define UUID_OF_ID "substr(id, length(id) - 35)"
#define AFTER_EVERY_UUID "g"

const char *const session_kind_names[SESSION_KIND_COUNT] = {
    [SESSION_PROCESS] = "process",       [SESSION_TERMINAL] = "terminal",
    [SESSION_FILE_WATCH] = "file_watch", [SESSION_PORT] = "port",
    [SESSION_PROTOCOL] = "protocol",
};

const char *const session_id_prefixes[SESSION_KIND_COUNT] = {
    [SESSION_PROCESS] = COMMAND_ID_PREFIX, [SESSION_TERMINAL] = "term_",
    [SESSION_FILE_WATCH] = "watch_",       [SESSION_PORT] = "port_",
    [SESSION_PROTOCOL] = "proto_",
};

const char *const session_state_names[SESSION_STATE_COUNT] = {
    [SESSION_PENDING] = "pending", [SESSION_ATTACHING] = "attaching", [SESSION_OPEN] = "open",
    [SESSION_CLOSED] = "closed",   [SESSION_REVOKED] = "revoked",
};

void session_free(struct session *session)
{
    json_decref(session->target);
    session->target = NULL;
}

bool session_id_valid(const char *id)
{
    for (size_t kind = 0; kind < SESSION_KIND_COUNT; kind++)
        if (id_valid(id, session_id_prefixes[kind]))
            return true;
    return false;
}

bool session_has_process(enum session_kind kind)
{
    return kind == SESSION_PROCESS || kind == SESSION_TERMINAL;
}

bool session_has_port(enum session_kind kind)
{
    return kind == SESSION_PORT || kind == SESSION_PROTOCOL;
}

bool session_has_events(enum session_kind kind)
{
    return kind == SESSION_PROCESS || kind == SESSION_FILE_WATCH;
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
    row_json(row, &session->target);
    session->kind = ROW_CHOICE(row, session_kind_names);
    session->attach_count = row_number(row);
    ROW_TEXT(row, session->reconnect_reason);
    return true;
}

bool store_put_session(struct transaction *tx, const struct session *session, struct error *err)
{
    autobuf struct buf target = {0};
    return query_run(
        tx,
        "INSERT INTO sessions (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10,"
        " $11, $12, $13)"
        " ON CONFLICT (id) DO UPDATE SET state = $4, token_hash = $5, token_expires_at = $6,"
        " updated_at = $8, attach_count = $12, reconnect_reason = $13",
        SQL_VALUES(SQL_TEXT(session->id), SQL_TEXT(session->org_id), SQL_TEXT(session->sandbox_id),
                   SQL_TEXT(session_state_names[session->state]), SQL_TEXT(session->token_hash),
                   SQL_NUMBER(session->token_expires_at), SQL_NUMBER(session->created_at),
                   SQL_NUMBER(session->updated_at), SQL_NUMBER(session->expires_at),
                   sql_json(&target, session->target), SQL_TEXT(session_kind_names[session->kind]),
                   SQL_NUMBER(session->attach_count), SQL_TEXT(session->reconnect_reason)),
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

struct session_listing {
    session_visitor *visit;
    void *context;
};

static bool read_listed(struct row *row, void *context)
{
    const struct session_listing *listing = context;
    autosession struct session session = {0};
    return read_session(row, &session) && !row->bad && listing->visit(listing->context, &session);
}

bool store_list_sessions(struct transaction *tx, const struct session_filter *filter,
                         session_visitor *visit, void *context, struct error *err)
{
    const char *end_of_prefix = strchr(filter->after_id, '_');
    return query_rows(tx,
                      SELECT " WHERE sandbox_id = $1 AND " UUID_OF_ID " < $2 AND expires_at > $3"
                             " AND ($4 = '' OR kind = $4) ORDER BY " UUID_OF_ID " DESC LIMIT $5",
                      SQL_VALUES(SQL_TEXT(filter->sandbox_id),
                                 SQL_TEXT(end_of_prefix ? end_of_prefix + 1 : AFTER_EVERY_UUID),
                                 SQL_NUMBER(clock_wall_ms()),
                                 SQL_TEXT(filter->kind ? filter->kind : ""),
                                 SQL_NUMBER((int64_t)filter->limit)),
                      read_listed, &(struct session_listing){visit, context}, err);
}
