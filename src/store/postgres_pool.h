/* A member's connections to PostgreSQL. They are made on demand, and go out in turn. */
#pragma once

#include "store/postgres_link.h"

enum {
    POOL_SIZE = 16
};

/* A connection, and the transaction that has it. */
struct pooled {
    struct sql sql;
    struct link link;
    struct error failure;   /* of a statement, which has aborted the transaction */
    struct notices notices; /* to go with the commit */

    /* The pool's own. */
    bool taken;
    char lock[ID_SIZE];
    int64_t idle_since;
};

struct connection_pool;

struct connection_pool *connections_new(const char *clean_url);
void connections_free(struct connection_pool *pool);
/*
 * `lock` names what the transaction will wait for, or is "". Those that name one cannot take every
 * connection. What it gives may be closed or stale.
 */
MUST_USE bool connections_take(struct connection_pool *pool, const char *lock, struct pooled **out,
                               struct error *err);
MUST_USE bool connections_dial(struct connection_pool *pool, struct pooled *pooled,
                               struct error *err);
void connections_give(struct connection_pool *pool, struct pooled *pooled);
