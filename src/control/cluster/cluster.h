/*
 * The controller as one member of a cluster. An API replica accepts operations and has no node. A
 * worker runs those that are placed on it, with its own node. One process may be both.
 */
#pragma once

#include "control/cluster/keys.h"
#include "control/control.h"
#include "store/workers.h"

enum {
    LEASE_DEFAULT_MS = 30 * 1000,
    LEASE_MIN_MS = 3 * 1000,
    LEASE_MAX_MS = 60 * 60 * 1000,
};

/* All borrowed. control_options.database_path is then the database's URL. */
struct cluster_options {
    const struct cluster_keys *keys;
    struct bucket *bucket;

    /* Of a worker. Its id is its node's, and stays with its state folder. */
    const char *name;
    const char *address; /* where API replicas find `peer_listener` */
    int peer_listener;
    int64_t lease_ms;
    /* Raised once the cluster has given this worker up. Stop the controller and its node, and start
     * both anew: that destroys what others have taken over, and adopts the rest. */
    int fenced_event;
};

/* Whether to send it requests or sandboxes; otherwise `why_not` says what is missing. */
MUST_USE bool control_is_ready(struct control *control, struct error *why_not);

struct worker_status {
    const struct worker_record *record;
    struct node_info node;
    struct node_usage usage;
    int64_t sandboxes, operations; /* that it holds, and has yet to finish */
};

/* The status is valid during the call, which must make no control call. */
typedef void worker_visitor(void *context, const struct worker_status *status);

/* A single machine is one worker that is always ready. */
MUST_USE bool control_list_workers(struct control *control, worker_visitor *visit, void *context,
                                   struct error *err);
/*
 * `reference` is an id or a name. The worker then moves its sandboxes away and takes no more, or
 * with DRAIN_NONE takes them again. ERR_PRECONDITION on a single machine.
 */
MUST_USE bool control_drain_worker(struct control *control, const char *reference, enum drain drain,
                                   struct error *err);
/* Drains this process's own worker, until it next joins, and returns once it holds nothing. */
MUST_USE bool control_leave(struct control *control, struct wait wait, struct error *err);
/* ERR_CONFLICT unless it is lost, or has stopped with nothing left on it. */
MUST_USE bool control_remove_worker(struct control *control, const char *reference,
                                    struct error *err);
