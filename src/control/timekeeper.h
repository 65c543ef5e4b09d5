/*
 * The controller's own: acting on idle policies, lifetimes and checkpoint schedules. One thread
 * sleeps until the first sandbox is due, and has that sandbox's own queue review it.
 */
#pragma once

#include "control/scheduler.h"
#include "store/store.h"

struct control;

struct timekeeper {
    int event;
    _Atomic int64_t wakes_at; /* 0 is never */
    pthread_t thread;
    bool started;
};

/* Before the scheduler starts, with `event` open. */
MUST_USE bool timekeeper_start(struct control *control, struct error *err);
/* Once the controller's stop_fd is raised. */
void timekeeper_stop(struct timekeeper *timekeeper);

/* Inside the transaction that will store the sandbox: sets when it is due, at the earliest then. */
void timekeeper_schedule(struct control *control, struct sandbox *sandbox, int64_t not_before);
/* Some sandbox is due then. The second tells every worker. */
void timekeeper_expect(struct timekeeper *timekeeper, int64_t due_at);
void timekeeper_announce(struct control *control, int64_t due_at);
/* The job of a sandbox that is due. */
void timekeeper_review(struct control *control, const struct job *job, struct wait wait);
