/*
 * Machines that are restored, jailed and warmed, and wait paused. Two threads refill them, so that
 * a spec that must boot first, or that keeps failing, holds up none that works.
 */
#pragma once

#include "node/bases.h"

enum {
    POOL_MAX_SIZE = 1024
};

enum lane {
    LANE_QUICK,
    LANE_SLOW, /* for a spec that has no base, or whose last refill failed */
    LANE_COUNT
};

struct refiller {
    struct pool *pool;
    enum lane lane;
    struct shelf *shelf; /* that it is filling, or NULL */
    uint64_t refills;    /* that have ended */
    int wake_event, cancel_event;
    pthread_t thread;
    bool running;
};

struct pool {
    struct bases *bases;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct shelf *first;   /* one for each spec, in the order of their next turns */
    int64_t rest_until_ms; /* no refill starts before this */
    struct refiller refiller[LANE_COUNT];
    bool stopping;
    bool started;
};

MUST_USE bool pool_start(struct pool *pool, struct bases *bases, struct error *err);
/* Destroys the machines. A pool that is all zeros, or stopped already, is no error. */
void pool_stop(struct pool *pool);

void pool_set(struct pool *pool, const struct machine_spec *spec, uint32_t count);
/* False if none is ready. The machine is then the caller's. */
bool pool_take(struct pool *pool, const struct machine_spec *spec, char id[ID_SIZE]);
/* Destroys a machine whose VM has ended; false if it is not one of the pool's. */
bool pool_forget(struct pool *pool, const char *id);
/* Gives one machine's memory up to a sandbox; false if the pool holds none. */
bool pool_yield(struct pool *pool);
/* Memory has come free. */
void pool_retry(struct pool *pool);
void pool_count(struct pool *pool, uint32_t *target, uint32_t *ready);
uint32_t pool_count_ready(struct pool *pool, const struct machine_spec *spec);
