/*
 * The records. Every access is part of a transaction, and those that write exclude each other, so
 * nothing slow may happen inside one. A `get` of what is not there is ERR_NOT_FOUND; a `put`
 * inserts or replaces.
 */
#pragma once

#include "base/file.h"
#include "store/records.h"

struct store;

/*
 * `path` is a SQLite file, or a postgres:// URL. Brings the schema up to date. One that is newer
 * than this build is ERR_PRECONDITION.
 */
MUST_USE bool store_open(const char *path, struct store **out, struct error *err);
void store_close(struct store *store);

enum access {
    ACCESS_READ,
    ACCESS_NOTE,    /* a write that a power cut may undo, since recovery can do without it */
    ACCESS_PROMISE, /* a write that must not be acknowledged before store_sync has returned */
};

/* Start from {0}. At the end of its scope it is rolled back, unless it was committed. */
struct transaction {
    struct store *store;
    enum access access;
    struct sql *sql;
};

#define autorollback __attribute__((cleanup(store_rollback)))
MUST_USE bool store_begin(struct store *store, enum access access, struct transaction *out,
                          struct error *err);
/*
 * One that writes only to one organisation's records, so that PostgreSQL can run it beside those
 * of others. With "" it waits for no organisation, and must write to none's.
 */
MUST_USE bool store_begin_for(struct store *store, enum access access, const char *org_id,
                              struct transaction *out, struct error *err);
/* After ERR_UNAVAILABLE it is not known whether it took effect. */
MUST_USE bool store_commit(struct transaction *tx, struct error *err);
void store_rollback(struct transaction *tx);
/* Makes every committed promise durable; free if they all are. Call it outside a transaction. */
MUST_USE bool store_sync(struct store *store, struct error *err);

/* Finds the organisation of this name, or makes it. */
MUST_USE bool store_ensure_org(struct transaction *tx, const char *name, char org_id[ID_SIZE],
                               struct error *err);
MUST_USE bool store_put_token(struct transaction *tx, const char *org_id, const char *hash,
                              struct error *err);

/* An idempotency key: what was asked under it, and the operation or session that came of that. */
struct key_record {
    char key[DIGEST_SIZE], request[DIGEST_SIZE];
    char result_id[ID_SIZE];
    int64_t expires_at;
};

MUST_USE bool store_put_key(struct transaction *tx, const char *org_id,
                            const struct key_record *record, struct error *err);
MUST_USE bool store_get_key(struct transaction *tx, const char *org_id, const char *key,
                            struct key_record *out, struct error *err);

/* Adds a release of the template, and moves the tag to it. */
MUST_USE bool store_put_template(struct transaction *tx, const char *org_id, const char *name,
                                 const char *tag, const char *digest, const char *manifest,
                                 struct error *err);
MUST_USE bool store_get_tag(struct transaction *tx, const char *org_id, const char *name,
                            const char *tag, char digest[DIGEST_SIZE], struct error *err);
/* `*count` is 0, 1, or 2 for several; `digest` is one of them. */
MUST_USE bool store_match_releases(struct transaction *tx, const char *org_id, const char *name,
                                   const char *digest_prefix, char digest[DIGEST_SIZE],
                                   size_t *count, struct error *err);
MUST_USE bool store_get_manifest(struct transaction *tx, const char *org_id, const char *digest,
                                 json_t **out, struct error *err);

struct sandbox_filter {
    const char *before_id; /* NULL starts at the newest */
    const char *ref;       /* NULL, a name, or the start of an id or of its last 12 digits */
    size_t limit;          /* at least 1 */
    const char *after_id;  /* instead of the first two: oldest first, and "" starts at the oldest */
    /* Each of these narrows the list, unless it is empty. */
    struct names labels; /* "key=value" */
    unsigned states;     /* a bit for each that fits */
    const char *template, *parent_id;
    bool without_doomed; /* leaves out those that have a delete coming */
};

/* Returns false to end the listing. It runs inside the transaction: be quick, and start none. */
typedef bool sandbox_visitor(void *context, const struct sandbox *sandbox);

/* Of a sandbox that exists, what its client asked for stays as it is. */
MUST_USE bool store_put_sandbox(struct transaction *tx, const struct sandbox *sandbox,
                                struct error *err);
/* Writes the part of that which a client may change. */
MUST_USE bool store_revise_sandbox(struct transaction *tx, const struct sandbox *sandbox,
                                   struct error *err);
MUST_USE bool store_get_sandbox(struct transaction *tx, const char *org_id, const char *id,
                                struct sandbox *out, struct error *err);
/* Of any organisation. */
MUST_USE bool store_find_sandbox(struct transaction *tx, const char *id, struct sandbox *out,
                                 struct error *err);
MUST_USE bool store_get_sandbox_on(struct transaction *tx, const char *machine_id,
                                   struct sandbox *out, struct error *err);
/* Its sessions, exposures, samples and uses of secrets go with it. */
MUST_USE bool store_delete_sandbox(struct transaction *tx, const struct sandbox *sandbox,
                                   struct error *err);
/* Newest first. */
MUST_USE bool store_list_sandboxes(struct transaction *tx, const char *org_id,
                                   const struct sandbox_filter *filter, sandbox_visitor *visit,
                                   void *context, struct error *err);
/* Those of every organisation that have a machine: on this worker, or with NULL on any. */
MUST_USE bool store_list_placed_sandboxes(struct transaction *tx, const char *node_id,
                                          sandbox_visitor *visit, void *context, struct error *err);

/* Writes only the sandbox's clocks and deadline. */
MUST_USE bool store_put_clocks(struct transaction *tx, const struct sandbox *sandbox,
                               struct error *err);
/* Each sandbox of the node that is marked as in use counts as used until `now`, and no longer. */
MUST_USE bool store_end_uses(struct transaction *tx, const char *node_id, int64_t now,
                             struct error *err);

typedef void due_visitor(void *context, const char *org_id, const char *sandbox_id);

/*
 * Gives up to SWEEP_BATCH that are due, and puts them off: the node's own, and those that no node
 * looks after. `*next_at` is the first time left, or 0.
 */
MUST_USE bool store_claim_due(struct transaction *tx, const char *node_id, int64_t now,
                              int64_t again_at, due_visitor *visit, void *context, int64_t *next_at,
                              struct error *err);

typedef void operation_visitor(void *context, const struct operation *operation);

/* Of one that is queued, its worker is notified. Only store_assign_queue changes that worker. */
MUST_USE bool store_put_operation(struct transaction *tx, const struct operation *operation,
                                  struct error *err);
MUST_USE bool store_get_operation(struct transaction *tx, const char *org_id, const char *id,
                                  struct operation *out, struct error *err);
/* Counts the operations in the sandbox's queue, and gives the last of them if there is one. */
MUST_USE bool store_get_backlog(struct transaction *tx, const char *sandbox_id, size_t *count,
                                struct operation *last, struct error *err);
MUST_USE bool store_has_queued(struct transaction *tx, const char *sandbox_id, enum verb verb,
                               bool *out, struct error *err);
/* Those of every sandbox; each one's come in their order. */
MUST_USE bool store_list_unfinished(struct transaction *tx, operation_visitor *visit, void *context,
                                    struct error *err);
/* The creates of a fork, and its deletes if it fails. */
MUST_USE bool store_list_caused(struct transaction *tx, const char *cause_id,
                                operation_visitor *visit, void *context, struct error *err);
/* The sandbox's unfinished ones, and those that ended at `since` or later; oldest first. */
MUST_USE bool store_list_recent(struct transaction *tx, const char *sandbox_id, int64_t since,
                                operation_visitor *visit, void *context, struct error *err);

enum {
    HOUR_MS = 60 * 60 * 1000,
    KEY_KEPT_MS = 24 * HOUR_MS,
    SESSION_KEPT_MS = 24 * HOUR_MS,
    FAILED_CREATE_KEPT_MS = 24 * HOUR_MS,
    OPERATION_KEPT_MS = 48 * HOUR_MS, /* after its end, so it outlasts the keys that name it */
    SWEEP_BATCH = 256,
};

/* Removes up to SWEEP_BATCH records of each kind whose time is over. `*more` if it hit that. */
MUST_USE bool store_sweep(struct transaction *tx, int64_t now, bool *more, struct error *err);
