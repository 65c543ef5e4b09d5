/* Checkpoints, rollbacks and forks. As in control.h; those with a submission as control_change. */
#pragma once

#include "control/control.h"
#include "store/checkpoints.h"

enum {
    CHECKPOINTS_PER_SANDBOX = 1000,
    FORK_MAX_COUNT = 100,
};

struct checkpoint_request {
    const char *name; /* may be NULL; one that the sandbox has is REASON_NAME_TAKEN */
    bool memory;
    /* May be NULL. It is then called "name:tag", and replaces any other of the organisation's. */
    const char *tag;
};

MUST_USE bool control_checkpoint(struct control *control, const struct caller *caller,
                                 const char *sandbox_id, const struct checkpoint_request *request,
                                 const struct submission *submission, struct operation *out,
                                 struct refusal *why);

struct rollback_request {
    const char *checkpoint; /* a name or an id */
    bool memory, restart;
};

MUST_USE bool control_rollback(struct control *control, const struct caller *caller,
                               const char *sandbox_id, const struct rollback_request *request,
                               const struct submission *submission, struct operation *out,
                               struct refusal *why);

struct fork_request {
    uint32_t count;
    json_t *metadata; /* NULL, or laid over the source's */
    int64_t run_ms;   /* 0, or the children's deadline, even if the source has none */
};

MUST_USE bool control_fork(struct control *control, const struct caller *caller,
                           const char *sandbox_id, const struct fork_request *request,
                           const struct submission *submission, struct operation *out,
                           struct refusal *why);
/* Adds the ids of the sandboxes that a fork has made. */
MUST_USE bool control_list_children(struct control *control, const struct operation *fork,
                                    struct names *out, struct error *err);

/* By its id or, within a sandbox, its name. `sandbox_id` may be "". */
MUST_USE bool control_get_checkpoint(struct control *control, const struct caller *caller,
                                     const char *sandbox_id, const char *reference,
                                     struct checkpoint *out, struct error *err);
MUST_USE bool control_delete_checkpoint(struct control *control, const struct caller *caller,
                                        const char *sandbox_id, const char *reference,
                                        struct error *err);
/* Newest first. The visitor must make no control call. */
MUST_USE bool control_list_checkpoints(struct control *control, const struct caller *caller,
                                       const struct checkpoint_filter *filter,
                                       checkpoint_visitor *visit, void *context, struct error *err);

/* The controller's own. */
/* Records one that `operation` is to take. `name` and `heritage` may be NULL. */
MUST_USE bool checkpoint_draft(struct transaction *tx, const struct sandbox *sandbox,
                               enum checkpoint_tier tier, const char *name, json_t *heritage,
                               struct operation *operation, struct error *err);
/* Gives the record its capture, and what the sandbox was like then. */
void checkpoint_complete(struct checkpoint *checkpoint, const struct sandbox *sandbox,
                         const struct capture *capture);
/* Where a rollback leaves a sandbox that was in `state`. */
enum sandbox_state rollback_goal(const struct operation *rollback,
                                 const struct checkpoint *checkpoint, enum sandbox_state state);
