/* What an operation will do, decided in the transaction that records its start. */
#include "base/clock.h"
#include "base/text.h"
#include "control/cluster/steps.h"
#include "control/quota.h"
#include "control/template.h"

static bool check_runtime(const struct node_info *node, const char *wanted, struct refusal *why)
{
    bool any_microvm_will_do = text_equal(wanted, "firecracker") && !node->pinned;
    return !wanted[0] || any_microvm_will_do || text_equal(wanted, node->runtime) ||
           refuse(why, ERR_PRECONDITION, REASON_NO_RUNTIME,
                  "the runtime %s is not available: this server runs sandboxes on %s; leave "
                  "`runtime` out to use that",
                  wanted, node->runtime);
}

static bool plan_create(struct step *step, struct transaction *tx, struct sandbox *sandbox)
{
    struct refusal *why = &step->operation.refusal;
    if (sandbox->desired == SANDBOX_DELETED)
        return fail(&why->error, ERR_CANCELED, "canceled");
    return check_runtime(&step->control->node->info, sandbox->wanted_runtime, why) &&
           (step->operation.checkpoint_id[0] ||
            template_resolve(tx, sandbox->org_id, sandbox->template_reference,
                             sandbox->template_digest, why));
}

static bool plan_machine(struct step *step, struct transaction *tx, struct sandbox *sandbox)
{
    enum verb verb = step->operation.verb;
    automanifest struct manifest manifest = {0};
    if (verb != VERB_CREATE && verb != VERB_START && verb != VERB_ROLLBACK)
        return true;
    if ((verb == VERB_CREATE && !plan_create(step, tx, sandbox)) ||
        !template_load(tx, sandbox->org_id, sandbox->template_digest, &manifest,
                       &step->operation.refusal.error))
        return false;
    if (verb == VERB_CREATE && !step->operation.checkpoint_id[0])
        sandbox->allocated = manifest_resources(&manifest, sandbox->requested);
    step->spec = manifest_spec(&manifest, resources_or(sandbox->requested, sandbox->allocated));
    return true;
}

static bool plan_checkpoint(struct step *step, struct transaction *tx)
{
    struct operation *operation = &step->operation;
    if (!operation->checkpoint_id[0])
        return true;
    if (!store_get_checkpoint(tx, operation->org_id, operation->checkpoint_id, &step->checkpoint,
                              &operation->refusal.error))
        return false;
    if (operation->verb != VERB_ROLLBACK)
        return true;
    step->transition.after = rollback_goal(operation, &step->checkpoint, operation->origin);
    return step->checkpoint.machine_id[0] ||
           fail(&operation->refusal.error, ERR_NOT_FOUND, "the snapshot could not be taken");
}

/* An update goes on even without its secrets, and denies all: the old policy must not stay. */
static bool plan_egress(struct step *step, struct transaction *tx, const struct sandbox *sandbox)
{
    enum verb verb = step->operation.verb;
    bool starts =
        lifecycle_goal(verb) == SANDBOX_RUNNING || verb == VERB_ROLLBACK || verb == VERB_MIGRATE;
    /* Any other may have to wake it, if it fails. */
    if (verb == VERB_DELETE)
        return true;
    sandbox_policy_tag(sandbox, step->policy_tag);
    struct error err = {0};
    bool described = egress_describe(step->control, tx, sandbox, &step->egress, &err);
    step->egress_failure = described ? (struct error){0} : err;
    if (described || !starts)
        return true;
    step->operation.refusal.error = err;
    return false;
}

void step_plan(struct step *step, struct transaction *tx, struct sandbox *sandbox)
{
    struct operation *operation = &step->operation;
    step->repeated = operation->state == OPERATION_RUNNING && !step->job->begun;
    if (step->repeated) {
        operation->requeues++;
        operation->requeued_at = clock_wall_ms();
    }
    if (operation->state == OPERATION_QUEUED)
        operation->started_at = clock_wall_ms();
    /* One that has no state of its own may find that recovery has corrected the one it began in. */
    if (operation->state == OPERATION_QUEUED || sandbox->state == SANDBOX_DELETED ||
        lifecycle_only_revises(operation->verb))
        operation->origin = sandbox->state;
    operation->state = OPERATION_RUNNING;
    step->transition = lifecycle_transition(operation->origin, operation->verb);
    /* In a cluster it has not come to rest before the bucket has it. */
    if (step->control->cluster && !step->transition.during && !sandbox->archived &&
        (step->transition.after == SANDBOX_SUSPENDED || step->transition.after == SANDBOX_STOPPED))
        step->transition.during = step->transition.after;
    text_copy(step->machine_id, ID_SIZE, sandbox->machine_id);
    /* A sandbox whose create failed has no disk. */
    if (!step->transition.after || (sandbox->forget_at && operation->verb != VERB_DELETE))
        /* It was accepted while the sandbox still read `deleting`. */
        refusal_set_wrong_state(&operation->refusal, operation->verb,
                                operation->origin == SANDBOX_DELETED ? SANDBOX_DELETING
                                                                     : operation->origin);
    else if (!step->transition.during)
        step->succeeded = operation->already_done = true;
    else
        step->calls_node = step_plan_reach(step, sandbox) && plan_checkpoint(step, tx) &&
                           plan_machine(step, tx, sandbox) && plan_egress(step, tx, sandbox) &&
                           quota_admit_step(step, tx, sandbox);
}
