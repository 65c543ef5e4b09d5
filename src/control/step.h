/* The controller's own: one run of one operation. */
#pragma once

#include "control/checkpoints.h"
#include "control/internal.h"
#include "control/lifecycle.h"

struct step {
    struct control *control;
    const struct job *job;
    struct operation operation;

    /* The plan. */
    struct transition transition;
    bool calls_node;
    bool repeated; /* an earlier server began it */
    char machine_id[ID_SIZE];
    struct machine_spec spec;     /* if it may make or boot a machine */
    struct checkpoint checkpoint; /* if the operation names one */
    struct buf egress;            /* for the node; it holds secrets */
    char policy_tag[DIGEST_SIZE]; /* of the policy in that */
    struct error egress_failure;
    char source_archive_id[ID_SIZE]; /* "", or what stands in for a machine that is not here */
    bool takes_over;                 /* the sandbox's machine is on a worker that is lost */

    /* What came of it. */
    bool succeeded;
    bool left_paused;             /* it ran before, and could not be made to again */
    char new_machine_id[ID_SIZE]; /* of a create or a rollback */
    bool woken_again;             /* it ran before, and does again, but in a new VM */
    struct capture capture;
    char new_archive_id[ID_SIZE]; /* of its machine, or of the capture */
    bool unpublished;             /* all went well but for that */
    bool leaves;                  /* it is to go on elsewhere */
    bool foreign;                 /* it is not, or no longer, this worker's to run */
    struct machine_status status; /* of the sandbox's machine afterwards */
    struct names garbage;         /* machines that no record names once the end is recorded */
};

/* step_plan.c */
/* Decides what to do. A refusal is left in the operation. */
void step_plan(struct step *step, struct transaction *tx, struct sandbox *sandbox);

/* step_act.c */
/* Makes the node's calls. */
void step_act(struct step *step, struct wait wait);
/* Of the sandbox's machine, which it may not have. */
struct machine_status step_inspect(const struct step *step);
MUST_USE bool step_capture(struct step *step, struct wait wait, struct error *err);

/* step_end.c */
/* Writes what came of it to the sandbox, the operation and its checkpoint. */
MUST_USE bool step_record_end(struct step *step, struct error *err);
/* Changes the record, which is then to be stored, by the step's capture. */
MUST_USE bool step_complete_checkpoint(const struct step *step, struct transaction *tx,
                                       struct checkpoint *checkpoint, const struct sandbox *sandbox,
                                       struct error *err);
/* Stores the sandbox as the operation leaves it, while that still counts in its backlog. */
MUST_USE bool step_release_sandbox(const struct step *step, struct transaction *tx,
                                   struct sandbox *sandbox, int64_t not_due_before,
                                   struct error *err);

/* fork.c */
/* After this the fork goes on by fork_advance alone. */
MUST_USE bool fork_begin(struct step *step, struct wait wait, struct refusal *why);
/* Acts on what has become of the children. It never waits, and can be repeated. */
MUST_USE bool fork_advance(struct control *control, const char *org_id, const char *fork_id,
                           struct error *err);

/* step.c */
/* Tries again for as long as the store fails. False only once the controller stops. */
bool step_persist(struct step *step, bool (*record)(struct step *step, struct error *err));
/* A sandbox that is gone reads as deleted. */
MUST_USE bool step_load_target(const struct step *step, struct transaction *tx, struct sandbox *out,
                               struct error *err);
/* Once its end is committed: syncs that, destroys the garbage, and tells those who wait. */
void announce_end(struct control *control, const struct operation *operation,
                  const struct names *garbage);
