/* One connection to PostgreSQL, for one thread at a time. */
#pragma once

#include "store/notices.h"
#include "store/sql.h"

#include <libpq-fe.h>

#define NOTICE_CHANNEL "airlock"

enum {
    /* The server ends a transaction whose member is this slow, as others may wait for its locks. */
    IDLE_IN_TRANSACTION_MS = 5 * 1000,
    PROMPT_REPLY_MS = 2 * 1000, /* for a statement that waits for nothing */
    LOCK_WAIT_MS = 8 * 1000,
    STATEMENT_MS = 15 * 1000,
    MIGRATION_MS = 30 * 60 * 1000,
    /* How much longer we wait for the server to report one of those. */
    REPLY_GRACE_MS = 2 * 1000,
    LINK_MAX_BATCH = 8,
};

/* Start from {0}. */
struct link {
    PGconn *connection;  /* NULL once it is lost */
    int64_t patience_ms; /* for each reply */
    struct link_statement {
        const char *text;
        size_t count;
        uint64_t numbers; /* a bit for each parameter that is one */
    } prepared[SQL_MAX_STATEMENTS];
    size_t prepared_count;
};

/* As for sql_operations.run. `visit` may be NULL, and may run statements itself. */
struct link_call {
    const char *statement;
    struct sql_values values;
    sql_visitor *visit;
    void *context;
};

/* Gives the form of `url` that libpq takes. No error repeats any part of it. */
MUST_USE bool link_clean_url(const char *url, char **out, struct error *err);
MUST_USE bool link_open(struct link *link, const char *clean_url, struct error *err);
void link_close(struct link *link);

/* Up to LINK_MAX_BATCH statements in one round trip. The first that fails ends them. */
MUST_USE bool link_run(struct link *link, const struct link_call *calls, size_t count,
                       struct error *err);
MUST_USE bool link_script(struct link *link, const char *script, struct error *err);
/* Sends the notices, and then runs `last` unless it is NULL. */
MUST_USE bool link_notify(struct link *link, const struct notices *notices, const char *last,
                          struct error *err);
/* Takes in what has arrived, without waiting. */
MUST_USE bool link_receive(struct link *link, struct error *err);
