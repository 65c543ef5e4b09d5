/*
 * Runs jobs: those of one sandbox in order, others side by side. Creates, launches, deletes, what
 * may boot, reviews and all else each have a crew of their own, so that none can starve another.
 */
#pragma once

#include "base/wait.h"
#include "store/records.h"

enum {
    CREATE_WORKERS = 8,
    CHANGE_WORKERS = 16,
    DELETE_WORKERS = 4,
    BOOT_WORKERS = 8,
    LAUNCH_WORKERS = 8,
    REVIEW_WORKERS = 4,
};

enum job_kind {
    JOB_OPERATION,
    JOB_RECONCILE, /* compare the sandbox's record with its machine */
    JOB_REVIEW,    /* see what its idle policy, lifetime and schedule ask for */
    JOB_SHED,      /* leave a sandbox at rest to the bucket */
    JOB_RESCAN,    /* read the sandbox's queue again, as this one no longer mirrors it */
};

struct job {
    enum job_kind kind;
    char org_id[ID_SIZE], sandbox_id[ID_SIZE];
    /* Of an operation. */
    char operation_id[ID_SIZE];
    enum verb verb;
    bool begun;     /* this server has recorded its start already */
    bool is_launch; /* a create that has to wait for its template's start commands */
};

/*
 * `wait` is canceled when the scheduler stops, and for what may boot also when a delete follows it.
 * Returns false for a create that it has begun, to be given it again as a launch.
 */
typedef bool job_runner(void *context, const struct job *job, struct wait wait);

struct scheduler;

/* Takes jobs at once, but runs none before scheduler_start. */
struct scheduler *scheduler_new(job_runner *run, void *context);
MUST_USE bool scheduler_start(struct scheduler *scheduler, struct error *err);
/* Cancels the running jobs and waits for them. No other job will run. */
void scheduler_stop(struct scheduler *scheduler);
void scheduler_free(struct scheduler *scheduler);

/* An operation is left out if it is there already, and another job if its like is waiting. */
void scheduler_add(struct scheduler *scheduler, const struct job *job);
/* For any kind but JOB_OPERATION. */
void scheduler_add_for(struct scheduler *scheduler, enum job_kind kind, const char *org_id,
                       const char *sandbox_id);
/* As an operation_visitor. */
void scheduler_add_operation(void *scheduler, const struct operation *operation);
struct job job_for(const struct operation *operation);

/* Jobs that wait or run. */
struct scheduler_load {
    size_t jobs, creates;
};

struct scheduler_load scheduler_load(struct scheduler *scheduler);
