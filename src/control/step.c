/*
 * Running one operation: record that it began, call the node, record how it ended. A crash at any
 * point leaves it unfinished, and the next start runs it again from the state in which it began.
 */
#include "control/step.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "base/text.h"
#include "control/cluster/member.h"
#include "control/cluster/steps.h"
#include "control/measures.h"

enum {
    STORE_RETRY_MS = 1000
};

static void step_free(struct step *step)
{
    buf_wipe(&step->egress);
    checkpoint_free(&step->checkpoint);
    names_free(&step->garbage);
}

bool step_load_target(const struct step *step, struct transaction *tx, struct sandbox *out,
                      struct error *err)
{
    if (store_get_sandbox(tx, step->job->org_id, step->job->sandbox_id, out, err))
        return true;
    out->state = SANDBOX_DELETED;
    return err->kind == ERR_NOT_FOUND;
}

static bool record_start(struct step *step, struct error *err)
{
    const struct job *job = step->job;
    autosandbox struct sandbox sandbox = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(step->control->store, ACCESS_NOTE, job->org_id, &tx, err) ||
        !step_check_turn(step, &tx, err))
        return false;
    if (step->foreign)
        return true;
    if (!store_get_operation(&tx, job->org_id, job->operation_id, &step->operation, err) ||
        !step_load_target(step, &tx, &sandbox, err))
        return false;
    if (!step->operation.position)
        return true;
    step_plan(step, &tx, &sandbox);
    /* That is no answer to the request. */
    if (step->operation.refusal.error.kind == ERR_UNAVAILABLE) {
        *err = step->operation.refusal.error;
        return false;
    }
    if (!step->calls_node)
        return true;
    sandbox.state = step->transition.during;
    sandbox.updated_at = clock_wall_ms();
    if (!store_put_sandbox(&tx, &sandbox, err) ||
        !store_put_operation(&tx, &step->operation, err) || !store_commit(&tx, err))
        return false;
    watches_notify(&step->control->watches, job->sandbox_id);
    fault_point("operation.begun");
    return true;
}

static bool check_machine(struct step *step, struct error *err)
{
    return reconcile(step->control, step->job->org_id, step->job->sandbox_id, err);
}

/* An accepted operation has to end, so a store that fails (a full disk, say) is tried again. */
bool step_persist(struct step *step, bool (*record)(struct step *step, struct error *err))
{
    struct error err = {0};
    for (bool first = true; !record(step, &err); first = false) {
        if (first)
            log_error("record a change to %s, will keep trying: %s", step->job->sandbox_id,
                      err.text);
        if (!wait_sleep(STORE_RETRY_MS, wait_until_canceled(step->control->stop_fd), &err))
            return false;
    }
    return true;
}

void destroy_machine(struct control *control, const char *machine_id)
{
    struct node *node = control->node;
    struct error err;
    if (node && machine_id[0] && !node->op->destroy(node, machine_id, &err))
        log_error("remove %s, which the next start will try again: %s", machine_id, err.text);
}

void destroy_garbage(struct control *control, const struct names *machine_ids)
{
    for (size_t i = 0; i < machine_ids->count; i++) {
        store_broadcast(control->store, TOPIC_DISCARDED, machine_ids->name[i]);
        destroy_machine(control, machine_ids->name[i]);
    }
}

void announce_end(struct control *control, const struct operation *operation,
                  const struct names *garbage)
{
    struct error err;
    fault_point("operation.recorded");
    SPAN("flush");
    if (store_sync(control->store, &err))
        destroy_garbage(control, garbage);
    else
        log_error("%s", err.text);
    if (operation_finished(operation))
        measure_end(operation);
    watches_notify(&control->watches, operation->sandbox_id);
}

static bool advance_fork(struct step *step, struct error *err)
{
    const struct operation *operation = &step->operation;
    return fork_advance(step->control, operation->org_id,
                        operation->verb == VERB_FORK ? operation->id : operation->cause_id, err);
}

/* Start commands may take minutes, in which other creates are not to wait for a worker. */
static bool needs_launch(const struct step *step)
{
    struct node *node = step->control->node;
    if (step->operation.verb != VERB_CREATE || !step->calls_node || step->checkpoint.id[0] ||
        !step->spec.startup[0] || step->job->is_launch)
        return false;
    autofree struct template_usage *usage = must_alloc(sizeof(*usage));
    node->op->inspect_template(node, &step->spec, usage);
    for (size_t i = 0; i < usage->base_count; i++)
        if (spec_equal(usage->base[i].spec, spec_of_base(step->spec)))
            return false;
    return true;
}

static void run_operation(struct step *step, struct wait wait)
{
    const struct operation *operation = &step->operation;
    if (!operation->position) {
        /* An earlier server may have died between a child's end and the fork's. */
        step_persist(step, advance_fork);
        return;
    }
    if (step->calls_node)
        step_act(step, wait);
    if (step_wants_successor(step) && !step->control->stopping) {
        if (!step_persist(step, step_record_hand_over))
            return;
        if (step->foreign)
            destroy_machine(step->control, step->machine_id);
    }
    if (step->foreign || step->leaves)
        return;
    bool failed = step->calls_node && !step->succeeded;
    bool goes_on = step->succeeded && operation->verb == VERB_FORK;
    if (goes_on || (failed && step->control->stopping) || !step_persist(step, step_record_end))
        return;
    announce_end(step->control, operation, &step->garbage);
    if (failed && operation->refusal.error.kind != ERR_CANCELED)
        log_warning("%s %s: %s", verb_names[operation->verb], operation->sandbox_id,
                    operation->refusal.error.text);
    if (operation->cause_id[0])
        step_persist(step, advance_fork);
    /* A crash that was reported before any record named the machine has found no sandbox. */
    if ((step->succeeded && step->new_machine_id[0]) || (step->repeated && !step->calls_node))
        step_persist(step, check_machine);
}

static void run_traced(struct step *step, struct wait wait)
{
    struct trace_span span;
    measure_enter(&step->operation, &span);
    run_operation(step, wait);
    span.failed = step->operation.state == OPERATION_FAILED;
    if (span.failed)
        span_add_text(&span, "error.message", step->operation.refusal.error.text);
    measure_leave(&span);
}

static void follow_up(const struct step *step)
{
    struct control *control = step->control;
    /* It may have come back meanwhile, and been left out for being queued still. */
    if (step->foreign)
        scheduler_add_for(control->scheduler, JOB_RESCAN, step->job->org_id, step->job->sandbox_id);
    if (control->member)
        event_raise(control->member->report_event);
}

bool run_job(void *context, const struct job *job, struct wait wait)
{
    __attribute__((cleanup(step_free))) struct step step = {.control = context, .job = job};
    if (job->kind == JOB_OPERATION) {
        fault_point("operation.accepted");
        if (!step_persist(&step, record_start))
            return true;
        if (!step.foreign && needs_launch(&step))
            return false;
        if (!step.foreign)
            run_traced(&step, wait);
        follow_up(&step);
    } else if (job->kind == JOB_RESCAN) {
        dispatch_rescan(step.control->member);
    } else if (job->kind == JOB_SHED) {
        upkeep_shed(context, job, wait);
    } else if (job->kind == JOB_RECONCILE) {
        step_persist(&step, check_machine);
    } else {
        timekeeper_review(context, job, wait);
    }
    return true;
}
