/* The controller's own: accepting operations. */
#pragma once

#include "control/internal.h"

struct order {
    const char *org_id;
    const char *sandbox_id; /* NULL for a create */
    enum verb verb;
    enum trigger trigger;
    /*
     * May be NULL. Runs in the accepting transaction, and may refuse, or add to both records. For
     * a create it makes the sandbox.
     */
    bool (*prepare)(struct control *control, struct transaction *tx, const struct order *order,
                    struct sandbox *sandbox, struct operation *operation, struct refusal *why);
    const void *request; /* for `prepare` */
};

/* As control_change. */
MUST_USE bool submit(struct control *control, const struct order *order,
                     const struct submission *submission, struct operation *out,
                     struct refusal *why);
/* Only records and queues it: nothing is synced, or waited for. `key` may be NULL. */
MUST_USE bool submit_accept(struct control *control, const struct order *order,
                            const struct request_key *key, struct operation *out,
                            struct refusal *why);

/* For a write that only our own restart makes up for. PostgreSQL may crash without one. */
static inline enum access access_until_restart(const struct control *control)
{
    return control->cluster ? ACCESS_PROMISE : ACCESS_NOTE;
}

/* Held from a transaction's start until its job is queued, so both have the same order. */
pthread_mutex_t *submit_mutex_of(struct control *control, const char *org_id);

/* For those who hold the submit mutex and a transaction of their own. */
/* A new operation, next in line after `last` ({0} for none). */
struct operation operation_after(const struct operation *last, const struct sandbox *sandbox,
                                 enum verb verb);
/* Stores both, with the sandbox bound for where the operation leads, and the operation placed. */
MUST_USE bool submit_record(struct control *control, struct transaction *tx,
                            struct sandbox *sandbox, struct operation *operation,
                            struct error *err);
/* After the commit. */
void submit_queue(struct control *control, const struct operation *operation);
MUST_USE bool submit_check_creates(struct control *control, struct transaction *tx, size_t count,
                                   struct refusal *why);

/* create.c */
/* A record in state `creating`, with an id and its clocks, and no JSON yet. */
struct sandbox sandbox_draft(const char *org_id);
