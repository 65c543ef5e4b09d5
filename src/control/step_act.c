/* The node's part in each operation. Every call here can be repeated. */
#include "base/fault.h"
#include "base/log.h"
#include "base/text.h"
#include "control/cluster/steps.h"

enum {
    NODE_CALL_MAX_MS = 10 * 60 * 1000, /* the node has tighter limits of its own */
    HOSTNAME_DIGITS = 12,
};

static struct tenancy tenancy_of(const struct step *step)
{
    const char *id = step->job->sandbox_id;
    return (struct tenancy){step->spec, id + strlen(id) - HOSTNAME_DIGITS,
                            buf_slice(&step->egress)};
}

struct machine_status step_inspect(const struct step *step)
{
    struct node *node = step->control->node;
    struct machine_status status = {MACHINE_MISSING};
    if (step->machine_id[0])
        node->op->inspect(node, step->machine_id, &status);
    return status;
}

/* Names what cannot be restored, and the way round it. */
static void blame_snapshot(const struct step *step, struct error *err)
{
    const struct checkpoint *checkpoint = &step->checkpoint;
    enum verb verb = step->operation.verb;
    const char *advice = "start it to boot from its disk";
    if (!checkpoint->machine_id[0] || checkpoint->tier == TIER_FORK) {
        error_wrap(err, "%s", checkpoint->id[0] ? checkpoint->sandbox_id : step->job->sandbox_id);
    } else {
        error_wrap(err, checkpoint->name[0] ? "%s (%s)" : "%s", checkpoint->id, checkpoint->name);
        advice = verb == VERB_CREATE ? "set restore_memory to false to boot from its disk"
                                     : "set memory to false to take only its disk";
    }
    if (err->kind != ERR_UNUSABLE)
        return;
    const struct error cause = *err;
    error_set(err, ERR_PRECONDITION, "%s; or %s, without its memory", cause.text, advice);
}

/* A node's "not found" or "invalid" is about its own files, not about the client's request. */
static bool blame_node(const struct step *step, struct error *err)
{
    if (err->kind == ERR_UNUSABLE ||
        (err->kind == ERR_PRECONDITION && step->operation.verb != VERB_UPDATE))
        blame_snapshot(step, err);
    else if (err->kind == ERR_NO_SPACE)
        err->kind = ERR_CAPACITY;
    else if (err->kind != ERR_CAPACITY && err->kind != ERR_CANCELED &&
             err->kind != ERR_PRECONDITION && err->kind != ERR_UNAVAILABLE)
        err->kind = ERR_SYSTEM;
    return false;
}

bool step_capture(struct step *step, struct wait wait, struct error *err)
{
    struct node *node = step->control->node;
    enum sandbox_state origin = step->operation.origin;
    struct capture capture = {.memory = step->operation.memory && origin != SANDBOX_STOPPED,
                              .resume = origin == SANDBOX_RUNNING};
    if (!node->op->capture(node, step->machine_id, &capture, wait_within(wait, NODE_CALL_MAX_MS),
                           err))
        return blame_node(step, err);
    step->capture = capture;
    return true;
}

static bool branch_off(struct step *step, struct wait wait, struct error *err)
{
    struct node *node = step->control->node;
    const struct operation *operation = &step->operation;
    const struct tenancy tenancy = tenancy_of(step);
    bool replaces = operation->verb == VERB_ROLLBACK;
    const struct branch branch = {.capture_id = step->checkpoint.machine_id,
                                  .memory = operation->memory && step->checkpoint.has_memory,
                                  .shared = !replaces && operation->count != 1,
                                  .at_rest = step->transition.after != SANDBOX_RUNNING,
                                  .predecessor_id =
                                      replaces && step->machine_id[0] ? step->machine_id : NULL};
    return node->op->branch(node, &branch, &tenancy, step->new_machine_id, wait, err);
}

/* The old machine stands still meanwhile, and goes only once the record names the new one. */
static bool roll_back(struct step *step, struct wait wait, struct error *err)
{
    struct node *node = step->control->node;
    if (step_inspect(step).state != MACHINE_LIVE)
        return branch_off(step, wait, err);
    if (!node->op->pause(node, step->machine_id, wait, err))
        return false;
    if (branch_off(step, wait, err))
        return true;
    /* A full host has room for one of the two. */
    return err->kind == ERR_CAPACITY && node->op->suspend(node, step->machine_id, wait, err) &&
           branch_off(step, wait, err);
}

/* One worker runs the first half, and another the second. */
static bool migrate(struct step *step, struct wait wait, struct error *err)
{
    struct node *node = step->control->node;
    if (!step->source_archive_id[0])
        return node->op->suspend(node, step->machine_id, wait, err);
    return node->op->wake(node, step->machine_id, buf_slice(&step->egress), wait, err) &&
           (step->operation.origin != SANDBOX_PAUSED ||
            node->op->pause(node, step->machine_id, wait, err));
}

static bool call_node(struct step *step, struct wait wait, struct error *err)
{
    struct node *node = step->control->node;
    const char *machine_id = step->machine_id;
    const struct tenancy tenancy = tenancy_of(step);
    switch (step->operation.verb) {
    case VERB_CREATE:
        return step->checkpoint.id[0]
                   ? branch_off(step, wait, err)
                   : node->op->create(node, &tenancy, step->new_machine_id, wait, err);
    case VERB_PAUSE:
        return node->op->pause(node, machine_id, wait, err);
    case VERB_SUSPEND:
        return node->op->suspend(node, machine_id, wait, err);
    case VERB_WAKE:
    case VERB_RESUME:
    case VERB_RESTORE:
        return node->op->wake(node, machine_id, tenancy.egress, wait, err);
    case VERB_START:
        return node->op->boot(node, machine_id, &tenancy, wait, err);
    case VERB_STOP:
    case VERB_KILL:
        return node->op->halt(node, machine_id, step->operation.verb == VERB_STOP, wait, err);
    case VERB_ROLLBACK:
        return roll_back(step, wait, err);
    case VERB_MIGRATE:
        return migrate(step, wait, err);
    case VERB_DELETE:
        return !machine_id[0] || node->op->destroy(node, machine_id, err);
    case VERB_UPDATE:
        return (!machine_id[0] ||
                node->op->set_egress(node, machine_id, tenancy.egress, wait, err)) &&
               (!step->egress_failure.kind ||
                fail(err, ERR_PRECONDITION, "all traffic is denied, as %s",
                     step->egress_failure.text));
    default:
        return true;
    }
}

/* A failed call tries to undo its own pause, but not that of an earlier call or an earlier server.
 */
static void run_again(struct step *step)
{
    struct node *node = step->control->node;
    enum machine_state state = step->status.state;
    step->woken_again =
        state == MACHINE_SUSPENDED && (step->operation.verb == VERB_ROLLBACK || step->unpublished);
    if (state == MACHINE_LIVE ? !step->repeated && !node->op->is_paused(node, step->machine_id)
                              : !step->woken_again)
        return;
    struct error err;
    step->left_paused = !node->op->wake(node, step->machine_id, buf_slice(&step->egress),
                                        wait_for(NODE_CALL_MAX_MS), &err);
    if (step->left_paused)
        log_warning("wake %s after a failed operation: %s", step->job->sandbox_id, err.text);
    node->op->inspect(node, step->machine_id, &step->status);
}

/* An earlier server's attempt may have got as far as a snapshot or a VM. */
static void stop_again(struct step *step)
{
    struct node *node = step->control->node;
    struct error err;
    if ((step->status.state == MACHINE_LIVE || step->status.state == MACHINE_SUSPENDED) &&
        !node->op->halt(node, step->machine_id, false, wait_for(NODE_CALL_MAX_MS), &err))
        log_warning("stop %s after a failed start: %s", step->job->sandbox_id, err.text);
}

static bool act(struct step *step, struct wait wait, struct refusal *why)
{
    enum verb verb = step->operation.verb;
    struct error *err = &why->error;
    if (!step_arrive(step, wait, err))
        return blame_node(step, err);
    if (verb == VERB_FORK)
        return fork_begin(step, wait, why);
    if (verb == VERB_CHECKPOINT && !step_capture(step, wait, err))
        return false;
    return (call_node(step, wait_within(wait, NODE_CALL_MAX_MS), err) &&
            step_publish(step, wait, err)) ||
           blame_node(step, err);
}

void step_act(struct step *step, struct wait wait)
{
    struct node *node = step->control->node;
    enum verb verb = step->operation.verb;
    struct refusal why = {0};
    step->succeeded = act(step, wait, &why);
    fault_point("operation.acted");
    if (step->succeeded) {
        /* These may have changed its shape. */
        if (verb == VERB_START || (step->new_machine_id[0] && step->checkpoint.id[0]))
            node->op->inspect(node, verb == VERB_START ? step->machine_id : step->new_machine_id,
                              &step->status);
        return;
    }
    step->operation.refusal = why;
    if (verb == VERB_CREATE || why.error.kind == ERR_CANCELED || step->leaves)
        return;
    /* Undoing cannot be canceled, and takes a guest that answers. */
    if (!step_await_lease(step))
        return;
    step->status = step_inspect(step);
    enum sandbox_state origin = step->operation.origin;
    if (origin == SANDBOX_RUNNING && verb != VERB_DELETE)
        run_again(step);
    else if (verb == VERB_START && (origin == SANDBOX_STOPPED || origin == SANDBOX_FAILED))
        stop_again(step);
}
