/* From a URL to a connection with our settings. */
#include "base/text.h"
#include "store/postgres_link.h"

#include <ctype.h>

/* libpq's own wait, since only that moves on to the URL's next host when one does not answer. */
#define CONNECT_SECONDS "3"
/* Both ends give up on a link that has carried no acknowledgement for this long. */
#define SILENCE_MS "5000"
#define PROBE_SECONDS "2"

enum {
    OLDEST_SERVER = 130000
};

/* What is left of a password with a bare '@' or '/' lands in these, which libpq's errors quote. */
static bool is_misplaced(const PQconninfoOption *option)
{
    if (!option->val)
        return false;
    if (text_equal(option->keyword, "port"))
        return option->val[strspn(option->val, "0123456789,")] != 0;
    return (text_equal(option->keyword, "host") || text_equal(option->keyword, "dbname")) &&
           strchr(option->val, '@');
}

bool link_clean_url(const char *url, char **out, struct error *err)
{
    size_t size = strlen(url);
    while (size && isspace((unsigned char)url[size - 1]))
        size--;
    autofree char *clean = must_strndup(url, size);
    for (char *at = clean; *at && *at != ':'; at++)
        *at = (char)tolower((unsigned char)*at);
    PQconninfoOption *options = PQconninfoParse(clean, NULL);
    bool valid = options != NULL;
    for (const PQconninfoOption *option = options; valid && option->keyword; option++)
        valid = !is_misplaced(option);
    PQconninfoFree(options);
    if (!valid)
        return fail(
            err, ERR_INVALID,
            "its URL must be postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any '@', '/'"
            " or '%%' inside a part percent-encoded, and only libpq's parameters after '?'");
    *out = pointer_move((void *)&clean);
    return true;
}

/* The server has left root, and libpq fails on a default certificate that it cannot look for. */
static const char *default_certificate(void)
{
    const char *home = getenv("HOME");
    return home && access(home, X_OK) < 0 && !getenv("PGSSLCERT") ? "/nonexistent" : NULL;
}

static PGconn *dial(const char *url)
{
    /* The URL overrides what comes before it. */
    const char *const settings[][2] = {
        {"fallback_application_name", "airlock"},
        {"target_session_attrs", "read-write"},
        {"connect_timeout", CONNECT_SECONDS},
        {"keepalives_idle", PROBE_SECONDS},
        {"keepalives_interval", PROBE_SECONDS},
        {"tcp_user_timeout", SILENCE_MS},
        {"sslcert", default_certificate()},
        {"dbname", url},
        {"client_encoding", "UTF8"},
    };
    const char *keywords[COUNT_OF(settings) + 1] = {0}, *values[COUNT_OF(settings) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        keywords[i] = settings[i][0];
        values[i] = settings[i][1];
    }
    return PQconnectdbParams(keywords, values, true);
}

static bool check_server(PGconn *connection, struct error *err)
{
    if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, true) < 0) {
        const char *text = PQerrorMessage(connection);
        return fail(err, ERR_UNAVAILABLE, "database: %.*s", (int)strcspn(text, "\n"), text);
    }
    if (PQserverVersion(connection) < OLDEST_SERVER)
        return fail(err, ERR_PRECONDITION, "database: it needs PostgreSQL %d or later",
                    OLDEST_SERVER / 10000);
    const char *encoding = PQparameterStatus(connection, "server_encoding");
    return !encoding || text_equal(encoding, "UTF8") || text_equal(encoding, "SQL_ASCII") ||
           fail(err, ERR_PRECONDITION, "database: its encoding is %s, and must be UTF8", encoding);
}

/*
 * Our statements are written for indexes and nested loops. A plan that is made while a table is
 * small, or without knowing a LIMIT, would otherwise read all of it.
 */
static bool apply_settings(struct link *link, struct error *err)
{
    autofree char *script = must_format(
        "SET idle_in_transaction_session_timeout = %d; SET lock_timeout = %d;"
        "SET statement_timeout = %d; SET tcp_user_timeout = " SILENCE_MS ";"
        "SET tcp_keepalives_idle = " PROBE_SECONDS "; SET tcp_keepalives_interval = " PROBE_SECONDS
        "; SET enable_seqscan = off; SET enable_mergejoin = off; SET enable_hashjoin = off;"
        "SET enable_incremental_sort = off; SET jit = off;"
        "SELECT set_config('synchronous_commit', 'on', false)"
        " WHERE current_setting('synchronous_commit') = 'off'",
        IDLE_IN_TRANSACTION_MS, LOCK_WAIT_MS, STATEMENT_MS);
    return link_script(link, script, err);
}

static void ignore_remark(void *context, const char *message)
{
    (void)context;
    (void)message;
}

bool link_open(struct link *link, const char *clean_url, struct error *err)
{
    link->connection = dial(clean_url);
    link->patience_ms = STATEMENT_MS;
    PQsetNoticeProcessor(link->connection, ignore_remark, NULL);
    if (check_server(link->connection, err) && apply_settings(link, err))
        return true;
    link_close(link);
    return false;
}

void link_close(struct link *link)
{
    PQfinish(link->connection);
    link->connection = NULL;
    link->prepared_count = 0;
}
