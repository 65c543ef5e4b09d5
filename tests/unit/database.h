/* A case's database: a file, or a new one on the PostgreSQL that $AIRLOCK_TEST_DATABASE names. */
#pragma once

#include "unit.h"

#include "base/text.h"

#include <libpq-fe.h>

#define DATABASE_FILE "airlock.db"

static char test_database[4 * KIB] = DATABASE_FILE;

static inline const char *database_server(void)
{
    const char *url = getenv("AIRLOCK_TEST_DATABASE");
    return url && url[0] ? url : NULL;
}

/* Runs on the server's own database, with the name of ours for "%s". */
static inline void database_administer(const char *format)
{
    autofree char *name = must_format("airlock_test_%d", (int)getpid());
    autofree char *statement = must_format(format, name);
    PGconn *connection = PQconnectdb(database_server());
    PQclear(PQexec(connection, statement));
    assert_string_equal(PQerrorMessage(connection), "");
    PQfinish(connection);
}

/* Its collation is a language's, as most are, and not that of bytes. */
static inline void database_make(void)
{
    const char *url = database_server();
    if (!url)
        return;
    database_administer("CREATE DATABASE %s TEMPLATE template0 ENCODING 'UTF8'"
                        " LOCALE_PROVIDER icu ICU_LOCALE 'en' LOCALE 'C.UTF-8'");
    text_format(test_database, sizeof(test_database), "%s%cdbname=airlock_test_%d", url,
                strchr(url, '?') ? '&' : '?', (int)getpid());
}

static inline void database_drop(void)
{
    if (database_server())
        database_administer("DROP DATABASE %s WITH (FORCE)");
}
