#include "control/cluster/steps.h"

#include "base/fault.h"
#include "control/cluster/archive.h"
#include "control/cluster/member.h"
#include "control/cluster/placement.h"

enum {
    HAND_OVERS_MAX = 3, /* for lack of room, since reports lag behind */
    LEASE_LOOK_MS = 100,
};

static const char *own_id(const struct step *step)
{
    return step->control->node->info.id;
}

bool step_check_turn(struct step *step, struct transaction *tx, struct error *err)
{
    struct operation head = {0};
    if (!step->control->cluster)
        return true;
    if (!store_get_head(tx, step->job->sandbox_id, &head, err) && err->kind != ERR_NOT_FOUND)
        return false;
    step->foreign =
        !text_equal(head.id, step->job->operation_id) || !text_equal(head.node_id, own_id(step));
    return true;
}

static bool needs_files(enum verb verb)
{
    return verb != VERB_CREATE && verb != VERB_DELETE && verb != VERB_ROLLBACK &&
           !lifecycle_only_revises(verb);
}

bool step_plan_reach(struct step *step, const struct sandbox *sandbox)
{
    enum verb verb = step->operation.verb;
    struct error *err = &step->operation.refusal.error;
    if (!step->control->cluster)
        return true;
    step->takes_over = sandbox->stranded && !text_equal(sandbox->node_id, own_id(step));
    if (step->takes_over)
        step->machine_id[0] = 0;
    /* Only a start may go back to an archive that the sandbox has moved on from. */
    if (sandbox->archived || (step->takes_over && verb == VERB_START))
        text_copy(step->source_archive_id, ID_SIZE, sandbox->archive_id);
    if (!needs_files(verb) || step->machine_id[0] || step->source_archive_id[0])
        return true;
    return step->takes_over
               ? fail(err, ERR_PRECONDITION, "cannot %s: %s", verb_names[verb], sandbox->failure)
               : fail(err, ERR_PRECONDITION, "its files were lost with its worker");
}

/* With a machine of "" it has none, here or anywhere. */
static bool record_arrival(struct step *step, struct error *err)
{
    const struct job *job = step->job;
    autosandbox struct sandbox sandbox = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(step->control->store, ACCESS_PROMISE, job->org_id, &tx, err) ||
        !step_check_turn(step, &tx, err))
        return false;
    /* A lost worker takes the queue back in the transaction in which it returns. */
    if (step->foreign)
        return true;
    if (!store_get_sandbox(&tx, job->org_id, job->sandbox_id, &sandbox, err))
        return false;
    text_copy(sandbox.node_id, ID_SIZE, step->machine_id[0] ? own_id(step) : "");
    text_copy(sandbox.machine_id, ID_SIZE, step->machine_id);
    sandbox.archived = sandbox.archive_id[0] != 0;
    if (sandbox.stranded)
        text_copy(sandbox.failure, ERROR_TEXT_SIZE, "its worker was lost, and has been given up");
    sandbox.stranded = false;
    return store_put_sandbox(&tx, &sandbox, err) && store_commit(&tx, err);
}

static bool load_machine(struct step *step, struct wait wait, struct error *err)
{
    char id[ID_SIZE];
    id_new(id, MACHINE_ID_PREFIX);
    if (!archive_load(step->control, step->source_archive_id, id, wait, err))
        return fail_wrap(err, "fetch the sandbox");
    fault_point("archive.loaded");
    text_copy(step->machine_id, ID_SIZE, id);
    return true;
}

static bool starts_from_checkpoint(const struct step *step)
{
    enum verb verb = step->operation.verb;
    return step->checkpoint.id[0] && (verb == VERB_CREATE || verb == VERB_ROLLBACK);
}

/* It would add a VM, and all that it needs is in the bucket. */
static bool could_run_elsewhere(const struct step *step)
{
    enum verb verb = step->operation.verb;
    if (verb == VERB_CREATE)
        return !step->checkpoint.id[0] || step->checkpoint.archive_id[0];
    return step->source_archive_id[0] && !step->takes_over &&
           (verb == VERB_MIGRATE || lifecycle_goal(verb) == SANDBOX_RUNNING);
}

bool step_arrive(struct step *step, struct wait wait, struct error *err)
{
    struct control *control = step->control;
    enum verb verb = step->operation.verb;
    if (!control->cluster || lifecycle_only_revises(verb))
        return true;
    /* An earlier server's attempt may have left a VM, which has to be seen through. */
    step->leaves = control->member->drain && could_run_elsewhere(step) &&
                   step_inspect(step).state != MACHINE_LIVE;
    if (step->leaves)
        return fail(err, ERR_CAPACITY, "its worker is being drained");
    SPAN("fetch from the bucket");
    if ((step->spec.rootfs[0] && !archive_fetch_blobs(control, &step->spec, wait, err)) ||
        (starts_from_checkpoint(step) && step->checkpoint.archive_id[0] &&
         !captures_fetch(control->member, &step->checkpoint, wait, err)))
        return false;
    bool loads = needs_files(verb) && step->source_archive_id[0] &&
                 step_inspect(step).state == MACHINE_MISSING;
    if (loads && !load_machine(step, wait, err))
        return false;
    if (!loads && !step->takes_over)
        return true;
    if (!step_persist(step, record_arrival) || step->foreign) {
        if (step->foreign)
            destroy_machine(control, step->machine_id);
        return fail(err, ERR_CANCELED, "canceled");
    }
    step->takes_over = false;
    return true;
}

/* The machine of which the bucket must have a copy before the operation can end; or "". */
static const char *machine_to_publish(const struct step *step)
{
    switch (step->operation.verb) {
    case VERB_SUSPEND:
    case VERB_STOP:
    case VERB_KILL:
        return step->machine_id;
    case VERB_MIGRATE:
        return step->source_archive_id[0] ? "" : step->machine_id;
    case VERB_ROLLBACK:
        return step->transition.after == SANDBOX_RUNNING ? "" : step->new_machine_id;
    case VERB_CHECKPOINT:
    case VERB_FORK:
        return step->capture.id;
    default:
        return "";
    }
}

bool step_publish(struct step *step, struct wait wait, struct error *err)
{
    struct control *control = step->control;
    const char *machine_id = machine_to_publish(step);
    if (!control->cluster || !machine_id[0])
        return true;
    SPAN("send to the bucket");
    if (!archive_save(control, step->job->org_id, machine_id, step->new_archive_id, wait, err)) {
        step->unpublished = true;
        step->new_archive_id[0] = 0;
        destroy_machine(control, step->new_machine_id);
        step->new_machine_id[0] = 0;
        return fail_wrap(err, "send the sandbox to the bucket");
    }
    if (step->capture.id[0])
        captures_note(control->member, step->capture.id);
    step->leaves = step->operation.verb == VERB_MIGRATE;
    return true;
}

bool step_await_lease(const struct step *step)
{
    const struct member *member = step->control->member;
    while (step->control->cluster && !lease_is_held(member))
        if (!member_rest(member, -1, LEASE_LOOK_MS))
            return false;
    return true;
}

bool step_wants_successor(const struct step *step)
{
    return step->control->cluster && !step->foreign &&
           (step->leaves ||
            (!step->succeeded && step->operation.refusal.error.kind == ERR_CAPACITY &&
             could_run_elsewhere(step) && step->operation.requeues < HAND_OVERS_MAX));
}

bool sandbox_adopt_archive(struct transaction *tx, struct sandbox *sandbox, const char *archive_id,
                           struct error *err)
{
    if (!text_equal(sandbox->archive_id, archive_id) &&
        (!store_keep_archive(tx, archive_id, err) ||
         !store_drop_archive(tx, sandbox->archive_id, err)))
        return false;
    text_copy(sandbox->archive_id, ID_SIZE, archive_id);
    sandbox->archived = true;
    return true;
}

bool step_record_hand_over(struct step *step, struct error *err)
{
    const struct job *job = step->job;
    autosandbox struct sandbox sandbox = {0};
    struct placement next;
    autorollback struct transaction tx = {0};
    if (!store_begin_for(step->control->store, ACCESS_PROMISE, job->org_id, &tx, err) ||
        !step_check_turn(step, &tx, err))
        return false;
    /* Then an attempt that seemed to fail has committed. */
    if (step->foreign)
        return true;
    if (!store_get_sandbox(&tx, job->org_id, job->sandbox_id, &sandbox, err) ||
        (step->new_archive_id[0] &&
         !sandbox_adopt_archive(&tx, &sandbox, step->new_archive_id, err)) ||
        !placement_choose(&tx, &sandbox, &step->operation, step->leaves ? NULL : own_id(step),
                          &next, err))
        return false;
    if (!step->leaves && !next.fits)
        return true;
    sandbox.node_id[0] = sandbox.machine_id[0] = 0;
    if (!store_put_sandbox(&tx, &sandbox, err) ||
        !store_assign_queue(&tx, sandbox.id, next.node_id, err) || !store_commit(&tx, err))
        return false;
    step->foreign = true;
    return true;
}

bool step_settle_archive(struct step *step, struct transaction *tx, struct sandbox *sandbox,
                         struct error *err)
{
    if (!step->control->cluster)
        return true;
    if (sandbox->state == SANDBOX_DELETED)
        return store_drop_archive(tx, sandbox->archive_id, err);
    if (sandbox->state == SANDBOX_RUNNING || sandbox->state == SANDBOX_PAUSED)
        sandbox->archived = false;
    return !step->succeeded || !step->new_archive_id[0] || step->capture.id[0] ||
           sandbox_adopt_archive(tx, sandbox, step->new_archive_id, err);
}
