/* The controller's own: the threads and the state that it has only as a member of a cluster. */
#pragma once

#include "control/internal.h"
#include "store/assignments.h"
#include "store/checkpoints.h"
#include "store/sharing.h"

enum {
    MEMBER_THREADS_MAX = 4,
    MEMBER_RETRY_MS = 500, /* while the database is out of reach */
};

struct cached_capture;

struct member {
    struct control *control;
    pthread_t thread[MEMBER_THREADS_MAX];
    size_t thread_count;

    /* What notices have left to do. */
    int notice_event;
    atomic_bool work_stale, pools_stale, builds_stale, all_stale;
    pthread_mutex_t mutex;
    struct names discarded_ids;

    /* Of a worker. */
    bool joined;
    atomic_bool adopted; /* each VM on its node is known to be its own */
    atomic_bool crash_missed;
    _Atomic enum drain drain;
    atomic_bool leaving;          /* it stops once it is drained */
    _Atomic int64_t lease_end_ms; /* on CLOCK_BOOTTIME */
    pthread_mutex_t renewal_mutex;
    int64_t recorded_lease_ms;
    int report_event, upkeep_event;
    struct cached_capture *captures; /* under the mutex */
};

/* member.c */
/* Once the store is open, and before the node starts. After a failure, too, call the last two. */
MUST_USE bool member_join(struct control *control, struct error *err);
/* Once the controller runs: lets the node's VMs go on, and takes work. */
MUST_USE bool member_start(struct member *member, struct error *err);
/* Once the controller's stop_fd is raised. Both take NULL. */
void member_stop(struct member *member);
void member_free(struct member *member);
/* Sleeps until the event (or -1) is raised, which it clears. False once the controller stops. */
bool member_rest(const struct member *member, int event, int64_t at_most_ms);

/* The context of each thread below is the member. */

/* dispatch.c */
notice_handler dispatch_hear;
void *dispatch_run(void *context);
/* Has it look at this worker's operations again. */
void dispatch_rescan(struct member *member);

/* lease.c */
MUST_USE bool lease_acquire(struct member *member, struct error *err);
MUST_USE bool lease_declare_ready(struct member *member, struct error *err);
void *lease_keep(void *context);
/* Tells the others to place nothing here. A failure is only logged. */
void lease_declare_away(struct member *member);
bool lease_is_held(const struct member *member);

/* eviction.c */
void *eviction_watch(void *context);

/* upkeep.c */
void *upkeep_run(void *context);
/* A VM has crashed while the records were out of reach. */
void upkeep_find_crashes(struct member *member);
/* The job that gives up a sandbox at rest, once the bucket has it. A failure is only logged. */
void upkeep_shed(struct control *control, const struct job *job, struct wait wait);

/* workers.c */
MUST_USE bool workers_list(struct control *control, struct worker_list *out, struct error *err);
/* Those that take work. */
MUST_USE bool workers_list_ready(struct control *control, struct worker_list *out,
                                 struct error *err);
/* As one node, whose runtime is emulated if any of theirs is. */
void workers_sum(struct control *control, struct control_status *out);

/* captures.c */
/* Notes that this node has a copy of a capture that the bucket has too. */
void captures_note(struct member *member, const char *capture_id);
MUST_USE bool captures_fetch(struct member *member, const struct checkpoint *checkpoint,
                             struct wait wait, struct error *err);
/* Removes the copy, if there is one. */
void captures_forget(struct member *member, const char *capture_id);
void captures_expire(struct member *member);
void captures_free(struct member *member);
