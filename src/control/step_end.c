/* Recording how an operation ended, all in one transaction. */
#include "base/clock.h"
#include "base/text.h"
#include "control/cluster/steps.h"
#include "control/deadline.h"
#include "store/archives.h"

enum {
    /* After the failure of an operation that nobody asked for. */
    RETRY_MS = 30 * 1000
};

static void apply_success(const struct step *step, struct sandbox *sandbox, int64_t now)
{
    const struct node_info *node = &step->control->node->info;
    const struct operation *operation = &step->operation;
    bool replaced = operation->verb == VERB_CREATE || operation->verb == VERB_ROLLBACK;
    sandbox->state = step->transition.after;
    deadline_follow(sandbox, operation->origin, now);
    if (sandbox->state != SANDBOX_FAILED)
        sandbox->failure[0] = 0;
    if (replaced)
        text_copy(sandbox->machine_id, ID_SIZE, step->new_machine_id);
    sandbox->allocated = resources_or(
        (struct resources){step->status.vcpus, step->status.memory_mib}, sandbox->allocated);
    sandbox->generation += operation->verb == VERB_MIGRATE;
    if (!replaced && (sandbox->state != SANDBOX_RUNNING || operation->origin == SANDBOX_RUNNING))
        return;
    idle_restart_clocks(&sandbox->clocks, now);
    if (operation->origin == SANDBOX_PAUSED && !replaced)
        return;
    sandbox->generation++;
    sandbox->clocks.checkpointed_at = now;
    text_copy(sandbox->node_id, ID_SIZE, node->id);
    text_copy(sandbox->runtime, WORD_SIZE, node->runtime);
}

/* The archive still holds, whatever the failure has made of this node's copy. */
static void fall_back_on_archive(struct step *step, struct sandbox *sandbox)
{
    const struct operation *operation = &step->operation;
    enum machine_state copy = step->status.state;
    sandbox->state = operation->verb == VERB_MIGRATE ? SANDBOX_SUSPENDED : operation->origin;
    if ((sandbox->state == SANDBOX_SUSPENDED && copy == MACHINE_SUSPENDED) ||
        (sandbox->state == SANDBOX_STOPPED && copy == MACHINE_STOPPED) || !sandbox->machine_id[0])
        return;
    names_add(&step->garbage, sandbox->machine_id);
    sandbox->node_id[0] = sandbox->machine_id[0] = 0;
}

static void apply_failure(struct step *step, struct operation *operation, struct sandbox *sandbox)
{
    struct error *cause = &operation->refusal.error;
    bool keeps_vm = step->status.state == MACHINE_LIVE && operation->verb != VERB_START;
    /* A fork has to learn why its child failed, even one that is to be deleted. */
    if (sandbox->desired == SANDBOX_DELETED &&
        (cause->kind == ERR_CANCELED ||
         (operation->verb == VERB_CREATE && !operation->cause_id[0]))) {
        operation->state = OPERATION_CANCELED;
        operation->refusal = (struct refusal){0};
        error_set(cause, ERR_CANCELED, "the sandbox was deleted before it ran");
        sandbox->state = SANDBOX_DELETING;
    } else if (operation->verb == VERB_CREATE || operation->verb == VERB_DELETE) {
        sandbox->state = SANDBOX_FAILED;
        text_copy(sandbox->failure, ERROR_TEXT_SIZE, cause->text);
        if (operation->verb == VERB_CREATE)
            sandbox->forget_at = clock_wall_ms() + FAILED_CREATE_KEPT_MS;
    } else if (step->calls_node && sandbox->archived && !keeps_vm) {
        fall_back_on_archive(step, sandbox);
    } else if (step->calls_node) {
        adopt_status(sandbox, step->left_paused ? SANDBOX_PAUSED : operation->origin,
                     &step->status);
        /* It may have been suspended and woken, which breaks its streams. */
        sandbox->generation += operation->verb == VERB_ROLLBACK || step->woken_again;
    } else {
        /* An earlier server may have got further, before the plan began to fail. */
        sandbox->state = sandbox->archived && operation->verb == VERB_MIGRATE ? SANDBOX_SUSPENDED
                                                                              : operation->origin;
    }
}

/* While a newer policy waits for its own update, the gateway may have the secrets of either. */
static bool release_secrets(const struct step *step, struct transaction *tx,
                            const struct sandbox *sandbox, struct error *err)
{
    if (sandbox->forget_at)
        return store_clear_secret_uses(tx, sandbox, err);
    if (step->operation.verb != VERB_UPDATE)
        return true;
    char tag[DIGEST_SIZE];
    sandbox_policy_tag(sandbox, tag);
    return !text_equal(tag, step->policy_tag) || egress_release_secrets(tx, sandbox, err);
}

bool step_release_sandbox(const struct step *step, struct transaction *tx, struct sandbox *sandbox,
                          int64_t not_due_before, struct error *err)
{
    struct operation last;
    size_t backlog = 0;
    if (!store_get_backlog(tx, sandbox->id, &backlog, &last, err))
        return false;
    if (backlog == 1)
        sandbox->desired = sandbox->state;
    timekeeper_schedule(step->control, sandbox, not_due_before);
    return store_put_sandbox(tx, sandbox, err);
}

static bool update_target(struct step *step, struct transaction *tx, struct operation *operation,
                          struct sandbox *sandbox, struct error *err)
{
    int64_t now = operation->completed_at;
    enum sandbox_state before = sandbox->state;
    if (step->succeeded)
        apply_success(step, sandbox, now);
    else
        apply_failure(step, operation, sandbox);
    if (sandbox->state != before)
        sandbox->updated_at = now;

    if (!step_settle_archive(step, tx, sandbox, err))
        return false;
    if (sandbox->state == SANDBOX_DELETED)
        return store_thin_checkpoints(tx, sandbox->id, 0, err) &&
               store_delete_sandbox(tx, sandbox, err);
    if (operation->trigger == TRIGGER_SCHEDULE)
        sandbox->clocks.checkpointed_at = now;
    bool backs_off = !step->succeeded && (operation->trigger == TRIGGER_IDLE ||
                                          operation->trigger == TRIGGER_LIFETIME ||
                                          operation->trigger == TRIGGER_DEADLINE);
    return release_secrets(step, tx, sandbox, err) &&
           step_release_sandbox(step, tx, sandbox, backs_off ? now + RETRY_MS : 0, err);
}

bool step_complete_checkpoint(const struct step *step, struct transaction *tx,
                              struct checkpoint *checkpoint, const struct sandbox *sandbox,
                              struct error *err)
{
    checkpoint_complete(checkpoint, sandbox, &step->capture);
    text_copy(checkpoint->archive_id, ID_SIZE, step->new_archive_id);
    return !checkpoint->archive_id[0] || store_keep_archive(tx, checkpoint->archive_id, err);
}

static bool settle_checkpoint(const struct step *step, struct transaction *tx,
                              const struct sandbox *sandbox, struct error *err)
{
    const struct operation *operation = &step->operation;
    autocheckpoint struct checkpoint checkpoint = {0};
    if (operation->verb != VERB_CHECKPOINT && operation->verb != VERB_FORK)
        return true;
    if (!store_get_checkpoint(tx, operation->org_id, operation->checkpoint_id, &checkpoint, err))
        return err->kind == ERR_NOT_FOUND;
    if (step->capture.id[0] && !step_complete_checkpoint(step, tx, &checkpoint, sandbox, err))
        return false;
    if (!step->succeeded)
        checkpoint.state = CHECKPOINT_DISCARDED;
    return store_put_checkpoint(tx, &checkpoint, err) &&
           (checkpoint.state != CHECKPOINT_READY || !strchr(checkpoint.name, ':') ||
            store_discard_namesakes(tx, &checkpoint, err)) &&
           (checkpoint.tier != TIER_PERIODIC || !sandbox->periodic.keep ||
            store_thin_checkpoints(tx, sandbox->id, sandbox->periodic.keep, err));
}

bool step_record_end(struct step *step, struct error *err)
{
    SPAN("record");
    struct operation operation = step->operation;
    autosandbox struct sandbox sandbox = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(step->control->store, ACCESS_PROMISE, operation.org_id, &tx, err) ||
        !step_check_turn(step, &tx, err) || !step_load_target(step, &tx, &sandbox, err))
        return false;
    /* Such as when an attempt that seemed to fail has committed. */
    if (step->foreign)
        return true;
    names_free(&step->garbage);
    operation.state = step->succeeded ? OPERATION_SUCCEEDED : OPERATION_FAILED;
    operation.completed_at = clock_wall_ms();
    if (sandbox.state != SANDBOX_DELETED && !update_target(step, &tx, &operation, &sandbox, err))
        return false;
    operation.outcome = sandbox.state;
    if (step->succeeded && operation.verb == VERB_ROLLBACK && step->machine_id[0])
        names_add(&step->garbage, step->machine_id);
    if (!settle_checkpoint(step, &tx, &sandbox, err) ||
        !store_put_operation(&tx, &operation, err) ||
        ((operation.checkpoint_id[0] || operation.verb == VERB_DELETE) &&
         !store_collect_checkpoints(&tx, operation.org_id, &step->garbage, err)) ||
        !store_commit(&tx, err))
        return false;
    step->operation = operation;
    return true;
}
