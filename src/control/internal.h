/* What the controller's own files share. Neither the store nor a mutex is held in a node call. */
#pragma once

#include "control/build/crew.h"
#include "control/cluster/cluster.h"
#include "control/command.h"
#include "control/egress.h"
#include "control/library.h"
#include "control/pools.h"
#include "control/refusal.h"
#include "control/scheduler.h"
#include "control/session.h"
#include "control/template.h"
#include "control/timekeeper.h"
#include "control/watch.h"

#include <stdatomic.h>

enum {
    SUBMIT_MUTEX_COUNT = 16
};

struct control {
    struct node *node;                     /* NULL in an API replica */
    const struct cluster_options *cluster; /* NULL on a single machine */
    struct member *member;                 /* likewise */
    struct store *store;
    struct scheduler *scheduler;
    struct pools *pools;
    struct timekeeper timekeeper;
    struct watches watches;
    char default_org_id[ID_SIZE];
    uint32_t min_memory_mib, max_sandboxes;
    json_t *egress_profiles;
    struct vault vault;
    struct library library;
    struct build_settings building;
    struct crew *crew;
    struct peers *peers; /* NULL on a single machine */
    struct teams *teams;

    pthread_mutex_t submit_mutex[SUBMIT_MUTEX_COUNT]; /* see submit_mutex_of */
    pthread_mutex_t owner_token_mutex;
    char owner_token[TOKEN_SIZE];

    atomic_bool stopping;
    int stop_fd;
    bool node_started, sweeper_started;
    pthread_t sweeper;
};

/* step.c */
job_runner run_job;
/* For machines that no durable record names any more. A failure is only logged. */
void destroy_garbage(struct control *control, const struct names *machine_ids);
/* Likewise, on this node alone. "" is ignored. */
void destroy_machine(struct control *control, const char *machine_id);

/* fork.c */
/* Takes every open fork further, in case a worker died between a child's end and the fork's. */
MUST_USE bool fork_advance_all(struct control *control, struct error *err);

/* submit.c */
MUST_USE bool operation_reload(struct control *control, struct operation *operation,
                               struct error *err);

/* access.c */
/*
 * Counts the sandbox as in use until access_end, wakes it if its policy says so, and waits up to
 * READY_WAIT_MS for it to run.
 */
MUST_USE bool access_begin(struct control *control, struct watch *watch, enum use use,
                           struct sandbox *sandbox, struct wait wait, struct refusal *why);
/* Drops the watch, which may be NULL, or may never have begun. */
void access_end(struct control *control, struct watch **watch);
/* For a session that will be attached to later: a moment's use, and a wake that is not awaited. */
MUST_USE bool access_announce(struct control *control, const char *org_id, const char *sandbox_id,
                              enum use use, struct refusal *why);

/* recovery.c */
/* Starts the node, corrects the records by it, and queues the unfinished operations. */
MUST_USE bool recover(struct control *control, struct error *err);
/* Corrects one record. Only its sandbox's job may call it, once the scheduler runs. */
MUST_USE bool reconcile(struct control *control, const char *org_id, const char *sandbox_id,
                        struct error *err);
/* Sets the state that follows from `recorded` and the machine's status, with its cause. */
void adopt_status(struct sandbox *sandbox, enum sandbox_state recorded,
                  const struct machine_status *status);

/* releases.c */
/* After a transaction that has added or removed releases or tags. */
MUST_USE bool releases_changed(struct control *control, struct error *err);

/* collect.c */
/* Adds to `*freed`. Unless `thorough`, it looks at blobs only if some may have become garbage. */
MUST_USE bool collect_garbage(struct control *control, bool thorough, uint64_t *freed,
                              struct error *err);
/* Removes a batch of a cluster's garbage from the bucket. Sets `*more` if there may be more. */
MUST_USE bool collect_objects(struct control *control, bool *more, struct error *err);
/* While the disk is nearly full, drops what is next to expire from the build cache, or copies. */
MUST_USE bool cache_yield_room(struct control *control, struct error *err);

/* keys.c */
/* Sets `result_id` to what the key first gave, or to "". */
MUST_USE bool key_recall(struct transaction *tx, const char *org_id, const struct request_key *key,
                         char result_id[ID_SIZE], struct refusal *why);
MUST_USE bool key_remember_until(struct transaction *tx, const char *org_id,
                                 const struct request_key *key, const char *result_id,
                                 int64_t expires_at, struct error *err);
/* For KEY_KEPT_MS. */
MUST_USE bool key_remember(struct transaction *tx, const char *org_id,
                           const struct request_key *key, const char *result_id, struct error *err);

/* teams/teams.c */
MUST_USE bool teams_start(struct control *control, struct error *err);
/* While the store is still open. NULL is ignored. */
void teams_stop(struct teams *teams);

/* teams/tokens.c */
void token_new(char token[TOKEN_SIZE], char hash[DIGEST_SIZE], const char *prefix, size_t bytes);

/* session.c */
/* Whether this attach has to offer the command to the agent. */
MUST_USE bool session_begin_start(struct control *control, const char *org_id,
                                  const char *session_id, bool interactive, bool *starts,
                                  struct refusal *why);
/* Records the step, unless the session has been taken further. A failure is only logged. */
void session_advance(struct control *control, const char *org_id, const char *session_id,
                     enum session_state state);
/* The same for an attach that has succeeded. */
void session_count_attach(struct control *control, const char *org_id, const char *session_id,
                          bool vm_changed);

/* attach.c */
enum {
    GUEST_ANSWER_MS = 15 * 1000,
    GUEST_SPAWN_MS = 30 * 1000,
};

/* Counts a stream, waits for the sandbox to run, and dials its agent. */
MUST_USE bool attachment_open(struct control *control, const char *org_id, const char *sandbox_id,
                              const char *sole_session_id, struct sandbox *sandbox,
                              struct attachment *out, struct wait wait, struct refusal *why);
/* process_attach on an open attachment. `command` is NULL for a process that was started. */
MUST_USE bool attachment_follow(struct attachment *attachment, const struct sandbox *sandbox,
                                const char *process_id, const struct command *command,
                                uint64_t after_seq, struct wait wait, struct refusal *why);

/* visit.c */
/* control_visit, or with `stream` as watch_claim_stream counts it. */
MUST_USE bool visit_begin(struct control *control, const struct caller *caller,
                          const char *sandbox_id, bool stream, const char *sole_session_id,
                          struct visit *out, struct wait wait, struct refusal *why);
MUST_USE bool load_manifest(struct control *control, const struct sandbox *sandbox,
                            struct manifest *out, struct error *err);
/* Rewrites a failed exchange with an agent: as the sandbox's state if that explains it. False. */
bool blame_guest(struct control *control, const char *org_id, const char *sandbox_id,
                 struct refusal *why);

/* control.c */

/* Whether this process runs that node. On a single machine there is no other. */
bool is_own_node(const struct control *control, const char *node_id);

/* sandboxes.c */
MUST_USE bool load_sandbox(struct control *control, const char *org_id, const char *id,
                           struct sandbox *out, struct error *err);
