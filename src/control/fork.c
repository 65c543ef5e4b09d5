/*
 * A fork takes a checkpoint that no client sees, and records an ordinary create from it for each
 * child. It then waits for those, and deletes all the children if one has failed.
 */
#include "base/clock.h"
#include "base/fault.h"
#include "base/text.h"
#include "control/check.h"
#include "control/step.h"
#include "control/submit.h"

static bool check_could_fit(struct control *control, const struct sandbox *source, uint32_t count,
                            struct refusal *why)
{
    struct node_usage usage = {0};
    control->node->op->usage(control->node, &usage);
    uint64_t needed = node_memory_needed_mib(control->node, count, source->allocated.memory_mib);
    return count == 1 || needed <= usage.memory_capacity_mib ||
           fail(&why->error, ERR_CAPACITY,
                "%u children need %lu MiB of memory, and the host has %lu MiB for all VMs: fork "
                "fewer, or see `serve --overcommit`",
                count, needed, usage.memory_capacity_mib);
}

static bool prepare_fork(struct control *control, struct transaction *tx, const struct order *order,
                         struct sandbox *source, struct operation *operation, struct refusal *why)
{
    const struct fork_request *request = order->request;
    json_auto_t *metadata = json_copy(source->metadata);
    json_object_update(metadata, request->metadata);
    operation->count = request->count;
    return check_metadata(metadata, why) &&
           quota_admit(control, tx, order->org_id, (int)request->count, false, why) &&
           submit_check_creates(control, request->count, why) &&
           checkpoint_draft(tx, source, TIER_FORK, NULL, metadata, operation, &why->error);
}

bool control_fork(struct control *control, const struct caller *caller, const char *sandbox_id,
                  const struct fork_request *request, const struct submission *submission,
                  struct operation *out, struct refusal *why)
{
    if (request->count < 1 || request->count > FORK_MAX_COUNT)
        return refuse_field(why, "count", "count must be from 1 to %d", FORK_MAX_COUNT);
    const struct order order = {caller->org_id,  sandbox_id,   VERB_FORK,
                                TRIGGER_REQUEST, prepare_fork, request};
    return submit(control, &order, submission, out, why);
}

/* The operations that a fork has caused. */
struct brood {
    struct operation *operation;
    size_t count;
};

#define autobrood __attribute__((cleanup(brood_free)))

static void brood_free(struct brood *brood)
{
    free(brood->operation);
}

static void brood_add(void *context, const struct operation *create)
{
    struct brood *brood = context;
    brood->operation = must_realloc(brood->operation, (brood->count + 1) * sizeof(*create));
    brood->operation[brood->count++] = *create;
}

static bool load_brood(struct control *control, const struct operation *fork, struct brood *out,
                       struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_list_caused(&tx, fork->id, brood_add, out, err);
}

bool control_list_children(struct control *control, const struct operation *fork, struct names *out,
                           struct error *err)
{
    autobrood struct brood brood = {0};
    if (!load_brood(control, fork, &brood, err))
        return false;
    for (size_t i = 0; i < brood.count; i++)
        names_add(out, brood.operation[i].sandbox_id);
    return true;
}

static bool record_child(const struct step *step, struct transaction *tx,
                         const struct sandbox *source, struct brood *brood, struct refusal *why)
{
    /* Its JSON is borrowed. */
    struct sandbox child = sandbox_draft(source->org_id);
    child.requested = source->requested;
    child.allocated = source->allocated;
    child.env = source->env;
    child.metadata = step->checkpoint.metadata;
    child.network_policy = source->network_policy;
    child.idle_policy = source->idle_policy;
    child.lifetime_ms = source->lifetime_ms;
    text_copy(child.parent_id, ID_SIZE, source->id);
    text_copy(child.template_reference, TEMPLATE_REFERENCE_SIZE, source->template_reference);
    text_copy(child.template_digest, DIGEST_SIZE, source->template_digest);

    struct operation create = operation_after(&(struct operation){0}, &child, VERB_CREATE);
    create.trigger = TRIGGER_FORK;
    create.count = step->operation.count;
    text_copy(create.cause_id, ID_SIZE, step->operation.id);
    text_copy(create.checkpoint_id, ID_SIZE, step->checkpoint.id);
    brood_add(brood, &create);
    return egress_claim_secrets(tx, &child, why) &&
           submit_record(step->control, tx, &child, &create, &why->error);
}

/* With this the source is back in its own state, though the fork goes on. */
static bool record_children(struct step *step, struct refusal *why)
{
    struct control *control = step->control;
    struct error *err = &why->error;
    autosandbox struct sandbox source = {0};
    autobrood struct brood brood = {0};
    HOLD(&control->submit_mutex);
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_PROMISE, &tx, err) ||
        !step_load_target(step, &tx, &source, err) ||
        !quota_admit(control, &tx, source.org_id, (int)step->operation.count, true, why))
        return false;
    while (brood.count < step->operation.count)
        if (!record_child(step, &tx, &source, &brood, why))
            return false;
    checkpoint_complete(&step->checkpoint, &source, &step->capture);
    source.state = step->operation.origin;
    source.updated_at = clock_wall_ms();
    if (!store_put_checkpoint(&tx, &step->checkpoint, err) ||
        !store_put_sandbox(&tx, &source, err) || !store_commit(&tx, err))
        return false;
    fault_point("fork.recorded");
    step->keeps_state = true;
    watches_notify(&control->watches, source.id);
    for (size_t i = 0; i < brood.count; i++)
        submit_queue(control, &brood.operation[i]);
    return true;
}

static bool capture_source(struct step *step, struct wait wait, struct refusal *why)
{
    autosandbox struct sandbox source = {0};
    return load_sandbox(step->control, step->job->org_id, step->job->sandbox_id, &source,
                        &why->error) &&
           check_could_fit(step->control, &source, step->operation.count, why) &&
           step_capture(step, wait, &why->error) && record_children(step, why);
}

/* Each operation has a limit of its own, so `wait` needs no deadline. */
static bool await_end(struct control *control, struct operation *operation, struct wait wait,
                      struct error *err)
{
    return operation_await(control, operation, wait, err) &&
           (operation_finished(operation) || fail(err, ERR_CANCELED, "the server is stopping"));
}

static bool delete_children(struct control *control, const struct brood *brood, struct wait wait,
                            struct error *err)
{
    autobrood struct brood deletes = {0};
    for (size_t i = 0; i < brood->count; i++) {
        const struct operation *create = &brood->operation[i];
        const struct order order = {create->org_id, create->sandbox_id, VERB_DELETE, TRIGGER_FORK};
        struct operation delete;
        struct refusal why = {0};
        if (submit_accept(control, &order, NULL, &delete, &why)) {
            brood_add(&deletes, &delete);
        } else if (why.error.kind != ERR_NOT_FOUND) {
            *err = why.error;
            return false;
        }
    }
    fault_point("fork.abandoned");
    for (size_t i = 0; i < deletes.count; i++)
        if (!await_end(control, &deletes.operation[i], wait, err))
            return false;
    return true;
}

bool fork_run(struct step *step, struct wait wait, struct refusal *why)
{
    struct control *control = step->control;
    autobrood struct brood brood = {0};
    if ((!step->keeps_state && !capture_source(step, wait, why)) ||
        !load_brood(control, &step->operation, &brood, &why->error))
        return false;
    for (size_t i = 0; i < brood.count; i++) {
        struct operation *create = &brood.operation[i];
        if (!await_end(control, create, wait, &why->error))
            return false;
        /* One that its client has deleted already is no failure. */
        if (create->state != OPERATION_FAILED)
            continue;
        if (!delete_children(control, &brood, wait, &why->error))
            return false;
        *why = create->refusal;
        return fail_wrap(&why->error, "child %zu of %zu could not start, so none is kept", i + 1,
                         brood.count);
    }
    return true;
}
