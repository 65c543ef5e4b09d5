/*
 * Which worker has which sandboxes and operations. All of one sandbox's queue is on one worker, or
 * on "" while there is none to take it.
 */
#pragma once

#include "store/store.h"

/* The worker's queued and running ones; each sandbox's come in their order. */
MUST_USE bool store_list_assigned(struct transaction *tx, const char *node_id,
                                  operation_visitor *visit, void *context, struct error *err);
/* The first in the sandbox's queue. */
MUST_USE bool store_get_head(struct transaction *tx, const char *sandbox_id, struct operation *out,
                             struct error *err);
/* Notifies the worker. */
MUST_USE bool store_assign_queue(struct transaction *tx, const char *sandbox_id,
                                 const char *node_id, struct error *err);

struct backlog_size {
    int64_t operations;
    int64_t creates; /* among them */
    int64_t starts;  /* those that will add a VM, creates too */
};

/* Of each worker that has any. Start from {0}. */
struct backlogs {
    bool loaded;
    struct worker_backlog *item;
    size_t count;
};

#define autobacklogs __attribute__((cleanup(backlogs_free)))
void backlogs_free(struct backlogs *backlogs);
/* Does nothing the second time, so that the parts of one transaction can share the query. */
MUST_USE bool store_load_backlogs(struct transaction *tx, struct backlogs *backlogs,
                                  struct error *err);
/* Of one worker, or with NULL of all. */
struct backlog_size backlog_of(const struct backlogs *backlogs, const char *node_id);

MUST_USE bool store_count_sandboxes_on(struct transaction *tx, const char *node_id, int64_t *count,
                                       struct error *err);
