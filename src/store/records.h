/* What the store keeps. Times are wall-clock milliseconds; 0 and "" mean unset. */
#pragma once

#include "base/digest.h"
#include "base/id.h"
#include "base/json.h"
#include "base/trace.h"

#define ORG_ID_PREFIX "org_"
#define SANDBOX_ID_PREFIX "sbx_"
#define OPERATION_ID_PREFIX "op_"
#define COMMAND_ID_PREFIX "proc_"

enum {
    SANDBOX_NAME_MAX = 256,
    TEMPLATE_NAME_MAX = 255,
    TEMPLATE_TAG_MAX = 128,
    TEMPLATE_REFERENCE_SIZE = TEMPLATE_NAME_MAX + 1 + TEMPLATE_TAG_MAX + 1,
    WORD_SIZE = 48,
};

/* The enums are stored by name, so their numbers are free to change. */
enum sandbox_state {
    SANDBOX_NONE,
    SANDBOX_CREATING,
    SANDBOX_RUNNING,
    SANDBOX_PAUSING,
    SANDBOX_PAUSED,
    SANDBOX_RESUMING,
    SANDBOX_SUSPENDING,
    SANDBOX_SUSPENDED,
    SANDBOX_RESTORING,
    SANDBOX_STOPPING,
    SANDBOX_STOPPED,
    SANDBOX_STARTING,
    SANDBOX_MIGRATING,
    SANDBOX_FAILED,
    SANDBOX_DELETING,
    SANDBOX_DELETED,
    SANDBOX_STATE_COUNT
};

enum verb {
    VERB_CREATE,
    VERB_PAUSE,
    VERB_SUSPEND,
    VERB_WAKE,
    VERB_DELETE,
    VERB_UPDATE,  /* gives its gateway what the records say now */
    VERB_RESUME,  /* a wake from paused alone */
    VERB_RESTORE, /* a wake from suspended alone */
    VERB_START,
    VERB_STOP,
    VERB_KILL,
    VERB_CHECKPOINT,
    VERB_ROLLBACK,
    VERB_FORK,
    VERB_ENABLE_SNAPSHOTS,
    VERB_DISABLE_SNAPSHOTS,
    VERB_MIGRATE, /* to another worker */
    VERB_COUNT
};

/* Why there is an operation. */
enum trigger {
    TRIGGER_REQUEST,
    TRIGGER_IDLE,
    TRIGGER_LIFETIME,
    TRIGGER_ACCESS,
    TRIGGER_SCHEDULE,
    TRIGGER_FORK,
    TRIGGER_DEADLINE,
    TRIGGER_DRAIN,
    TRIGGER_COUNT
};

enum operation_state {
    OPERATION_QUEUED,
    OPERATION_RUNNING,
    OPERATION_SUCCEEDED,
    OPERATION_FAILED,
    OPERATION_CANCELED,
    OPERATION_STATE_COUNT
};

extern const char *const sandbox_state_names[SANDBOX_STATE_COUNT];
extern const char *const verb_names[VERB_COUNT];
extern const char *const trigger_names[TRIGGER_COUNT];
extern const char *const operation_state_names[OPERATION_STATE_COUNT];

/* An error, with what a program needs in order to act on it. Start from {0}. */
struct refusal {
    struct error error;
    char reason[WORD_SIZE];   /* one of the REASON_ words */
    enum sandbox_state state; /* with REASON_NOT_RUNNING */
    const char *field;        /* the part of the request at fault, or NULL; not stored */
};

#define REASON_NOT_RUNNING "sandbox_not_running"       /* ERR_CONFLICT */
#define REASON_KEY_REUSED "idempotency_key_reused"     /* ERR_CONFLICT */
#define REASON_SESSION_ENDED "session_ended"           /* ERR_CONFLICT */
#define REASON_ALREADY_ATTACHED "already_attached"     /* ERR_CONFLICT */
#define REASON_NAME_TAKEN "name_taken"                 /* ERR_CONFLICT */
#define REASON_UNREACHABLE "guest_unreachable"         /* ERR_CONFLICT */
#define REASON_BAD_TOKEN "bad_token"                   /* ERR_DENIED: unknown or expired */
#define REASON_WRONG_SESSION "wrong_session"           /* ERR_DENIED: another session's token */
#define REASON_NO_SESSION "session_not_found"          /* ERR_NOT_FOUND */
#define REASON_NOT_READY "not_ready"                   /* ERR_TIMEOUT: still creating or waking */
#define REASON_QUOTA "sandbox_limit"                   /* ERR_LIMIT */
#define REASON_CHECKPOINT_QUOTA "snapshot_limit"       /* ERR_LIMIT */
#define REASON_VCPU_QUOTA "vcpu_limit"                 /* ERR_LIMIT */
#define REASON_MEMORY_QUOTA "memory_limit"             /* ERR_LIMIT */
#define REASON_STORAGE_QUOTA "storage_limit"           /* ERR_LIMIT */
#define REASON_TOO_MANY_STREAMS "too_many_streams"     /* ERR_LIMIT */
#define REASON_QUEUE_FULL "queue_full"                 /* ERR_CAPACITY or ERR_LIMIT */
#define REASON_NO_RELEASE "template_release_not_found" /* ERR_PRECONDITION */
#define REASON_POLICY_CHANGED "policy_changed"         /* ERR_PRECONDITION */
#define REASON_SECRET_IN_USE "secret_in_use"           /* ERR_PRECONDITION */
#define REASON_NO_RUNTIME "runtime_unavailable"        /* ERR_PRECONDITION */

struct resources {
    uint32_t vcpus, memory_mib, disk_mib;
};

/* `fallback`'s amounts where `chosen` has 0. */
struct resources resources_or(struct resources chosen, struct resources fallback);
/* As {"vcpu", "memory_mib", "disk_mib"}, without those that are 0. `object` may be NULL. */
json_t *resources_to_json(struct resources resources);
struct resources resources_from_json(const json_t *object);

/* Checkpoints that are taken unasked; an interval of 0 is none. */
struct periodic {
    int64_t interval_ms;
    uint32_t keep;
};

/* What the idle policy and the schedule count from. */
struct clocks {
    int64_t accessed_at, commanded_at, checkpointed_at;
    int64_t busy_at;                                   /* by the guest's own account */
    int64_t sampled_at, sampled_cpu_us, sampled_bytes; /* the last such account */
    bool in_use;                                       /* a request to it has begun and not ended */
    int64_t due_at;                                    /* when to look at these again */
};

/* An end to each run of a sandbox that no use puts off, and a limit to the rest after it. */
struct deadline {
    enum sandbox_state goal; /* suspended, stopped or deleted; SANDBOX_NONE lets it run on */
    int64_t at;              /* of the present run */
    int64_t next_run_ms;     /* the length of the next run alone */
    int64_t usual_run_ms;    /* and of one for which no length was asked */
    int64_t retention_ms;    /* it is deleted once it has rested so long */
    int64_t rested_at;       /* what that counts from */
};

struct sandbox {
    char id[ID_SIZE], org_id[ID_SIZE];
    char name[SANDBOX_NAME_MAX + 1];
    enum sandbox_state state;
    enum sandbox_state desired; /* where its last accepted operation leads */
    char template_reference[TEMPLATE_REFERENCE_SIZE];
    char template_digest[DIGEST_SIZE]; /* once the create has resolved the reference */
    char wanted_runtime[WORD_SIZE];    /* if the client named one */
    char runtime[WORD_SIZE];           /* what runs it */
    struct resources requested, allocated;
    json_t *env, *metadata; /* objects */
    json_t *network_policy; /* in its normal form; no object if it has none of its own */
    json_t *idle_policy;    /* as control/idle.h writes it; no object for the default */
    json_t *ingress;        /* as control/ports.h writes it; no object for none */
    int64_t lifetime_ms;
    struct periodic periodic;
    struct clocks clocks;
    struct deadline deadline;
    char parent_id[ID_SIZE];     /* the sandbox that it was forked from */
    char checkpoint_id[ID_SIZE]; /* or the checkpoint that it was made from */
    char node_id[ID_SIZE], machine_id[ID_SIZE];
    char archive_id[ID_SIZE]; /* in a cluster: the last copy of it that went to the bucket */
    bool archived;            /* it has not run since, so a machine is only a cache of that copy */
    bool stranded;            /* its machine is on a worker that is lost */
    int64_t generation;       /* counts the VMs that have run it */
    char failure[ERROR_TEXT_SIZE];
    int64_t created_at, updated_at;
    int64_t forget_at; /* set if its create failed: it then holds nothing, quota included */
};

struct operation {
    char id[ID_SIZE], org_id[ID_SIZE], sandbox_id[ID_SIZE];
    enum verb verb;
    enum operation_state state;
    int64_t position;           /* in its sandbox's queue; 0 for a fork that has left it */
    enum sandbox_state origin;  /* the sandbox's state when it began to run */
    enum sandbox_state outcome; /* the sandbox's state when it ended */
    bool already_done;          /* it succeeded because there was nothing to do */
    struct refusal refusal;     /* when failed or canceled */
    int64_t created_at, started_at, completed_at;
    int64_t requeues, requeued_at; /* runs after the first, each by a new server */
    enum trigger trigger;
    char cause_id[ID_SIZE];      /* the fork that it is part of */
    char checkpoint_id[ID_SIZE]; /* that it takes, or starts from */
    bool memory;                 /* with that: otherwise the disk alone */
    bool restart;                /* of a rollback: the sandbox is to run in any case */
    uint32_t count;              /* of a fork and its creates: the children */
    char node_id[ID_SIZE];       /* in a cluster: the worker that is to run it, once there is one */
    char request_id[TRACE_REQUEST_ID_SIZE], traceparent[TRACEPARENT_SIZE]; /* of its cause */
};

/* Start from {0}. */
#define autosandbox __attribute__((cleanup(sandbox_free)))
void sandbox_free(struct sandbox *sandbox);

static inline bool operation_finished(const struct operation *operation)
{
    return operation->state != OPERATION_QUEUED && operation->state != OPERATION_RUNNING;
}
