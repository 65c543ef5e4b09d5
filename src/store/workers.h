/* A cluster's workers. */
#pragma once

#include "store/store.h"

#define WORKER_ID_PREFIX "node_"

enum {
    WORKERS_MAX = 1024,
    WORKER_NAME_MAX = 253,
    WORKER_ADDRESS_SIZE = 272,
};

enum worker_state {
    WORKER_STARTING, /* it is adopting its machines */
    WORKER_READY,
    WORKER_AWAY, /* its server has stopped, and keeps its sandboxes until the lease ends */
    WORKER_LOST, /* its lease has ended */
    WORKER_STATE_COUNT
};

enum drain {
    DRAIN_NONE,
    DRAIN_STOPPING, /* until it joins again */
    DRAIN_ASKED,    /* until an operator says otherwise */
    DRAIN_COUNT
};

extern const char *const worker_state_names[WORKER_STATE_COUNT];
extern const char *const drain_names[DRAIN_COUNT];

struct worker_record {
    char id[ID_SIZE];
    char name[WORKER_NAME_MAX + 1];
    char address[WORKER_ADDRESS_SIZE]; /* HOST:PORT, for API replicas */
    enum worker_state state;
    enum drain drain;
    int64_t generation; /* rises when it joins and when it is lost: see store_set_fence */
    int64_t renewals, lease_ms;
    int64_t joined_at, renewed_at;
    json_t *report; /* as control/cluster/report.h writes it */
};

/* Start from {0}. */
#define autoworker __attribute__((cleanup(worker_free)))
void worker_free(struct worker_record *worker);

struct worker_list {
    struct worker_record *worker;
    size_t count;
};

/* Start from {0}. */
#define autoworkers __attribute__((cleanup(worker_list_free)))
void worker_list_free(struct worker_list *list);

MUST_USE bool store_put_worker(struct transaction *tx, const struct worker_record *worker,
                               struct error *err);
MUST_USE bool store_get_worker(struct transaction *tx, const char *id, struct worker_record *out,
                               struct error *err);
/* By id. */
MUST_USE bool store_list_workers(struct transaction *tx, struct worker_list *out,
                                 struct error *err);
MUST_USE bool store_delete_worker(struct transaction *tx, const char *id, struct error *err);
/* Writes the lease, the report and the time, counts a renewal, and reads the drain. */
MUST_USE bool store_renew_worker(struct transaction *tx, struct worker_record *worker,
                                 struct error *err);
