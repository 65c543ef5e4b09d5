/* PostgreSQL behind the store: transactions on pooled connections, and notices. */
#pragma once

#include "store/sharing.h"
#include "store/sql.h"

struct postgres;

bool postgres_is_url(const char *text);
/* It connects on demand. */
MUST_USE bool postgres_open(const char *url, struct postgres **out, struct error *err);
void postgres_close(struct postgres *postgres);

struct postgres_intent {
    enum access access;
    const char *org_id; /* as for store_begin_for; NULL excludes every other writer */
    bool migrating;     /* its waits may be long */
};

/* Of the operations of `*out`, only `run` and `run_script` are there. */
MUST_USE bool postgres_begin(struct postgres *postgres, struct postgres_intent intent,
                             struct sql **out, struct error *err);
void postgres_notify(struct sql *sql, enum topic topic, const char *subject);
MUST_USE bool postgres_commit(struct sql *sql, struct error *err);
/* Rolls back what is not committed, and gives up the connection. */
void postgres_end(struct postgres *postgres, struct sql *sql);
void postgres_set_fence(struct postgres *postgres, const char *worker_id, int64_t generation,
                        int fenced_event);

/* postgres_listener.c: each is its namesake in sharing.h. */
struct notice_listener;

struct notice_listener *postgres_listener(struct postgres *postgres);
/* It borrows the URL. */
MUST_USE bool notice_listener_new(const char *clean_url, struct notice_listener **out,
                                  struct error *err);
void notice_listener_free(struct notice_listener *listener);
MUST_USE bool notice_listener_start(struct notice_listener *listener, notice_handler *hear,
                                    void *context, struct error *err);
void notice_listener_stop(struct notice_listener *listener);
void notice_listener_broadcast(struct notice_listener *listener, enum topic topic,
                               const char *subject);
