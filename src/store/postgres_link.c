/* Statements over a connection that never blocks. One whose state is in doubt is closed. */
#include "store/postgres_link.h"

#include "base/text.h"
#include "base/wait.h"

enum {
    /* Fixed in PostgreSQL's catalogue, whose header is not part of libpq. */
    TYPE_BOOL = 16,
    TYPE_INT8 = 20,
    TYPE_INT2 = 21,
    TYPE_INT4 = 23,
    TYPE_TEXT = 25,
    TYPE_NUMERIC = 1700,

    NAME_SIZE = 24,
    SUBSTITUTE = 0x1a,
};

_Static_assert(SQL_MAX_PARAMETERS <= 64, "link_statement.numbers has a bit for each");

/* The last result of each statement that was sent. */
struct replies {
    PGresult *result[LINK_MAX_BATCH];
};

#define autoreplies __attribute__((cleanup(replies_free)))
static void replies_free(struct replies *replies)
{
    for (size_t i = 0; i < LINK_MAX_BATCH; i++)
        PQclear(replies->result[i]);
}

static bool lose(struct link *link, const char *why, struct error *err)
{
    error_set(err, ERR_UNAVAILABLE, "database: %.*s", (int)strcspn(why, "\n"), why);
    link_close(link);
    return false;
}

static bool check_call(struct link *link, int succeeded, struct error *err)
{
    return succeeded || lose(link, PQerrorMessage(link->connection), err);
}

static bool check_open(const struct link *link, struct error *err)
{
    return link->connection || fail(err, ERR_UNAVAILABLE, "database: the connection was lost");
}

bool link_receive(struct link *link, struct error *err)
{
    return check_call(link, PQconsumeInput(link->connection), err);
}

static bool await_result(struct link *link, struct wait wait, PGresult **out, struct error *err)
{
    for (;;) {
        int unsent = PQflush(link->connection);
        if (!check_call(link, unsent >= 0, err))
            return false;
        if (!PQisBusy(link->connection))
            break;
        if (!wait_fd(PQsocket(link->connection), unsent ? POLLIN | POLLOUT : POLLIN, wait, err))
            return lose(link, "it does not answer", err);
        if (!link_receive(link, err))
            return false;
    }
    *out = PQgetResult(link->connection);
    return true;
}

static bool await_statement(struct link *link, struct wait wait, PGresult **last, struct error *err)
{
    for (;;) {
        PGresult *next = NULL;
        if (!await_result(link, wait, &next, err))
            return false;
        if (!next)
            return true;
        PQclear(*last);
        *last = next;
    }
}

static enum error_kind kind_of(const char *sqlstate)
{
    static const struct {
        const char *prefix;
        enum error_kind kind;
    } kinds[] = {
        {"53100", ERR_CAPACITY},    /* a full disk */
        {"08", ERR_UNAVAILABLE},    /* the connection */
        {"25P03", ERR_UNAVAILABLE}, /* we were idle for too long */
        {"40", ERR_UNAVAILABLE},    /* a deadlock */
        {"53", ERR_UNAVAILABLE},    /* other resources */
        {"55P03", ERR_UNAVAILABLE}, /* a lock that stayed taken */
        {"57", ERR_UNAVAILABLE},    /* a shutdown, or a statement's timeout */
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_starts(sqlstate, kinds[i].prefix))
            return kinds[i].kind;
    return ERR_SYSTEM;
}

/* Only the primary message: the details quote the values of rows. */
static bool check_result(struct link *link, const PGresult *result, struct error *err)
{
    if (PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK)
        return true;
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (!sqlstate || !severity || !message || !text_equal(severity, "ERROR"))
        return lose(link, message ? message : PQerrorMessage(link->connection), err);
    return fail(err, kind_of(sqlstate), "database: %s", message);
}

static struct wait reply_wait(const struct link *link)
{
    return wait_for(link->patience_ms + REPLY_GRACE_MS);
}

static bool finish_alone(struct link *link, int sent, struct error *err)
{
    autoreplies struct replies replies = {0};
    return check_call(link, sent, err) &&
           await_statement(link, reply_wait(link), &replies.result[0], err) &&
           check_result(link, replies.result[0], err);
}

bool link_script(struct link *link, const char *script, struct error *err)
{
    return check_open(link, err) && finish_alone(link, PQsendQuery(link->connection, script), err);
}

static bool prepare(struct link *link, const struct link_call *call, char name[NAME_SIZE],
                    struct error *err)
{
    struct link_statement wanted = {call->statement, call->values.count};
    Oid types[SQL_MAX_PARAMETERS];
    if (wanted.count > SQL_MAX_PARAMETERS)
        abort();
    for (size_t i = 0; i < wanted.count; i++) {
        bool is_number = !call->values.value[i].text;
        types[i] = is_number ? TYPE_INT8 : TYPE_TEXT;
        wanted.numbers |= (uint64_t)is_number << i;
    }
    size_t index = 0;
    while (index < link->prepared_count && memcmp(&link->prepared[index], &wanted, sizeof(wanted)))
        index++;
    text_format(name, NAME_SIZE, "s%zu", index);
    if (index < link->prepared_count)
        return true;
    if (index == SQL_MAX_STATEMENTS)
        abort();
    if (!finish_alone(link,
                      PQsendPrepare(link->connection, name, wanted.text, (int)wanted.count, types),
                      err))
        return false;
    link->prepared[link->prepared_count++] = wanted;
    return true;
}

/* PostgreSQL refuses what is not UTF-8, even in a search. The size stays, as readers bound it. */
static char *with_substitutes(const char *text)
{
    char *copy = must_strdup(text);
    for (size_t at = 0, size = strlen(copy); at < size;) {
        size_t step = utf8_character_size((const uint8_t *)copy + at, size - at);
        if (!step)
            copy[at] = SUBSTITUTE;
        at += step ? step : 1;
    }
    return copy;
}

static bool send_call(struct link *link, const char *name, struct sql_values values,
                      struct error *err)
{
    const char *texts[SQL_MAX_PARAMETERS];
    char *made[SQL_MAX_PARAMETERS] = {0};
    for (size_t i = 0; i < values.count; i++) {
        struct sql_value value = values.value[i];
        if (!value.text)
            made[i] = must_format("%lld", (long long)value.number);
        else if (!utf8_valid(text_slice(value.text)))
            made[i] = with_substitutes(value.text);
        texts[i] = made[i] ? made[i] : value.text;
    }
    int sent = PQsendQueryPrepared(link->connection, name, (int)values.count, texts, NULL, NULL, 0);
    for (size_t i = 0; i < values.count; i++)
        free(made[i]);
    return check_call(link, sent, err);
}

/* As SQLite gives it: a truth is a number, and so is NULL. */
static struct sql_value value_at(const PGresult *result, int row, int column)
{
    const char *text = PQgetvalue(result, row, column);
    if (PQgetisnull(result, row, column))
        return SQL_NUMBER(0);
    switch (PQftype(result, column)) {
    case TYPE_BOOL:
        return SQL_NUMBER(text[0] == 't');
    case TYPE_INT2:
    case TYPE_INT4:
    case TYPE_INT8:
    case TYPE_NUMERIC:
        return SQL_NUMBER(strtoll(text, NULL, 10));
    default:
        return SQL_TEXT(text);
    }
}

static void visit_rows(const PGresult *result, const struct link_call *call)
{
    struct sql_value values[SQL_MAX_COLUMNS];
    int count = MIN_OF(PQnfields(result), SQL_MAX_COLUMNS);
    for (int row = 0; row < PQntuples(result); row++) {
        for (int column = 0; column < count; column++)
            values[column] = value_at(result, row, column);
        if (!call->visit(call->context, (struct sql_values){values, (size_t)count}))
            return;
    }
}

static bool finish_batch(struct link *link, size_t count, struct replies *replies,
                         struct error *err)
{
    const struct wait wait = reply_wait(link);
    if (!check_call(link, PQpipelineSync(link->connection), err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!await_statement(link, wait, &replies->result[i], err))
            return false;
    PGresult *end = NULL;
    if (!await_result(link, wait, &end, err))
        return false;
    /* Outside a transaction the commit comes here, and may fail. */
    bool synced = PQresultStatus(end) == PGRES_PIPELINE_SYNC;
    PQclear(end);
    return check_call(link, synced && PQexitPipelineMode(link->connection), err);
}

bool link_run(struct link *link, const struct link_call *calls, size_t count, struct error *err)
{
    char names[LINK_MAX_BATCH][NAME_SIZE];
    autoreplies struct replies replies = {0};
    if (count > LINK_MAX_BATCH)
        abort();
    if (!check_open(link, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!prepare(link, &calls[i], names[i], err))
            return false;
    if (!check_call(link, PQenterPipelineMode(link->connection), err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!send_call(link, names[i], calls[i].values, err))
            return false;
    if (!finish_batch(link, count, &replies, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!check_result(link, replies.result[i], err))
            return false;
    for (size_t i = 0; i < count; i++)
        if (calls[i].visit)
            visit_rows(replies.result[i], &calls[i]);
    return true;
}

bool link_notify(struct link *link, const struct notices *notices, const char *last,
                 struct error *err)
{
    autonames struct names payloads = {0};
    notices_write(notices, &payloads);
    for (size_t i = 0; i < payloads.count; i++) {
        const struct link_call calls[] = {
            {"SELECT pg_notify('" NOTICE_CHANNEL "', $1)", SQL_VALUES(SQL_TEXT(payloads.name[i]))},
            {last},
        };
        if (!link_run(link, calls, last && i + 1 == payloads.count ? 2 : 1, err))
            return false;
    }
    return payloads.count || !last || link_run(link, &(struct link_call){last}, 1, err);
}
