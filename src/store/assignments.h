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

/* Of one worker, or with NULL of all. */
MUST_USE bool store_count_assigned(struct transaction *tx, const char *node_id,
                                   struct backlog_size *out, struct error *err);

typedef void backlog_visitor(void *context, const char *node_id, struct backlog_size size);

/* Of each worker that has any. */
MUST_USE bool store_list_backlogs(struct transaction *tx, backlog_visitor *visit, void *context,
                                  struct error *err);
MUST_USE bool store_count_sandboxes_on(struct transaction *tx, const char *node_id, int64_t *count,
                                       struct error *err);
