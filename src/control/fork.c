/*
 * A fork takes a checkpoint that no client sees, and records an ordinary create from it for each
 * child. With that it leaves its source's queue, and holds no worker: the end of each operation
 * that it has caused takes it further. If a create fails, it has all the children deleted.
 */
#include "base/clock.h"
#include "base/fault.h"
#include "base/text.h"
#include "control/check.h"
#include "control/cluster/member.h"
#include "control/cluster/steps.h"
#include "control/deadline.h"
#include "control/exposures.h"
#include "control/gather.h"
#include "control/quota.h"
#include "control/step.h"
#include "control/submit.h"

enum {
    /* A larger fork is worth the time that its capture takes to the bucket and from there. */
    FORK_LOCAL_MAX = 4
};

static bool check_could_fit(struct control *control, const struct sandbox *source, uint32_t count,
                            struct refusal *why)
{
    struct control_status all;
    control_status(control, &all);
    uint64_t capacity = all.usage.memory_capacity_mib;
    uint64_t needed = node_memory_needed_mib(control->node, count, source->allocated.memory_mib);
    return count == 1 || needed <= capacity ||
           fail(&why->error, ERR_CAPACITY,
                "%u children need %lu MiB of memory, and the %s has %lu MiB for all VMs: fork "
                "fewer, or see `serve --overcommit`",
                count, needed, control->cluster ? "cluster" : "host", capacity);
}

static bool should_spread(struct control *control, const struct sandbox *source, uint32_t count)
{
    if (!control->cluster)
        return false;
    struct node_usage usage = {0};
    control->node->op->usage(control->node, &usage);
    uint64_t needed = node_memory_needed_mib(control->node, count, source->allocated.memory_mib);
    return count > FORK_LOCAL_MAX || control->member->drain ||
           usage.memory_reserved_mib + needed > usage.memory_capacity_mib;
}

static bool prepare_fork(struct control *control, struct transaction *tx, const struct order *order,
                         struct sandbox *source, struct operation *operation, struct refusal *why)
{
    const struct fork_request *request = order->request;
    json_auto_t *metadata = json_copy(source->metadata);
    json_object_update(metadata, request->metadata);
    operation->count = request->count;
    /* Of now, since a change that is accepted after the fork is in the record before the capture.
     */
    json_auto_t *heritage = json_pack(
        "{sO sO* sO* sI sI sI so}", "metadata", metadata, "network_policy", source->network_policy,
        "idle_policy", source->idle_policy, "lifetime_ms", (json_int_t)source->lifetime_ms, "vcpus",
        (json_int_t)source->requested.vcpus, "memory_mib", (json_int_t)source->requested.memory_mib,
        "deadline", deadline_bequeath(&source->deadline, request->run_ms));
    return check_metadata(metadata, why) &&
           quota_admit_children(control, tx, source, request->count, why) &&
           submit_check_creates(control, tx, request->count, why) &&
           checkpoint_draft(tx, source, TIER_FORK, NULL, heritage, operation, &why->error);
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

static void add_child(void *ids, const struct operation *operation)
{
    if (operation->verb == VERB_CREATE)
        names_add(ids, operation->sandbox_id);
}

bool control_list_children(struct control *control, const struct operation *fork, struct names *out,
                           struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_list_caused(&tx, fork->id, add_child, out, err);
}

static void queue_brood(struct control *control, const struct operation_list *brood)
{
    for (size_t i = 0; i < brood->count; i++)
        submit_queue(control, &brood->operation[i]);
}

static bool record_child(const struct step *step, struct transaction *tx,
                         const struct sandbox *source, struct operation_list *brood,
                         struct refusal *why)
{
    /* Its JSON is borrowed. */
    struct sandbox child = sandbox_draft(source->org_id);
    const json_t *heritage = step->checkpoint.heritage;
    child.requested =
        (struct resources){(uint32_t)json_integer_value(json_object_get(heritage, "vcpus")),
                           (uint32_t)json_integer_value(json_object_get(heritage, "memory_mib")),
                           source->requested.disk_mib};
    child.allocated = source->allocated;
    child.env = source->env;
    child.ingress = source->ingress;
    child.metadata = json_object_get(heritage, "metadata");
    child.network_policy = json_object_get(heritage, "network_policy");
    child.idle_policy = json_object_get(heritage, "idle_policy");
    child.lifetime_ms = json_integer_value(json_object_get(heritage, "lifetime_ms"));
    child.deadline = deadline_inherit(json_object_get(heritage, "deadline"));
    text_copy(child.parent_id, ID_SIZE, source->id);
    text_copy(child.template_reference, TEMPLATE_REFERENCE_SIZE, source->template_reference);
    text_copy(child.template_digest, DIGEST_SIZE, source->template_digest);

    struct operation create = operation_after(&(struct operation){0}, &child, VERB_CREATE);
    create.trigger = TRIGGER_FORK;
    create.count = step->operation.count;
    text_copy(create.cause_id, ID_SIZE, step->operation.id);
    text_copy(create.checkpoint_id, ID_SIZE, step->checkpoint.id);
    if (!step->new_archive_id[0])
        text_copy(create.node_id, ID_SIZE, step->operation.node_id);
    if (!egress_claim_secrets(tx, &child, why) ||
        !exposures_inherit(tx, &child, heritage, &why->error) ||
        !submit_record(step->control, tx, &child, &create, &why->error))
        return false;
    gather_operation(brood, &create);
    return true;
}

static bool record_children(struct step *step, struct refusal *why)
{
    struct control *control = step->control;
    struct error *err = &why->error;
    autosandbox struct sandbox source = {0};
    autooperations struct operation_list brood = {0};
    HOLD(submit_mutex_of(control, step->job->org_id));
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, step->job->org_id, &tx, err) ||
        !step_load_target(step, &tx, &source, err) ||
        !quota_admit_children(control, &tx, &source, step->operation.count, why))
        return false;
    /* First, for the children are placed by what its archive needs. */
    if (!step_complete_checkpoint(step, &tx, &step->checkpoint, &source, err) ||
        !store_put_checkpoint(&tx, &step->checkpoint, err))
        return false;
    while (brood.count < step->operation.count)
        if (!record_child(step, &tx, &source, &brood, why))
            return false;
    struct operation fork = step->operation;
    fork.position = 0;
    source.state = fork.origin;
    source.updated_at = clock_wall_ms();
    if (!step_release_sandbox(step, &tx, &source, 0, err) ||
        !store_put_operation(&tx, &fork, err) || !store_commit(&tx, err))
        return false;
    fault_point("fork.recorded");
    watches_notify(&control->watches, source.id);
    queue_brood(control, &brood);
    return true;
}

bool fork_begin(struct step *step, struct wait wait, struct refusal *why)
{
    autosandbox struct sandbox source = {0};
    return load_sandbox(step->control, step->job->org_id, step->job->sandbox_id, &source,
                        &why->error) &&
           check_could_fit(step->control, &source, step->operation.count, why) &&
           step_capture(step, wait, &why->error) &&
           (!should_spread(step->control, &source, step->operation.count) ||
            step_publish(step, wait, &why->error)) &&
           record_children(step, why);
}

static bool record_delete(struct control *control, struct transaction *tx,
                          const struct operation *create, struct operation_list *deletes,
                          struct error *err)
{
    autosandbox struct sandbox child = {0};
    struct operation last = {0};
    size_t backlog = 0;
    if (!store_get_sandbox(tx, create->org_id, create->sandbox_id, &child, err) ||
        !store_get_backlog(tx, child.id, &backlog, &last, err))
        return err->kind == ERR_NOT_FOUND;
    struct operation delete = operation_after(&last, &child, VERB_DELETE);
    delete.trigger = TRIGGER_FORK;
    text_copy(delete.cause_id, ID_SIZE, create->cause_id);
    if (!submit_record(control, tx, &child, &delete, err))
        return false;
    gather_operation(deletes, &delete);
    return true;
}

/* The fork keeps the first failure as its cause. A child that its client deleted early is none. */
static bool abandon_if_one_failed(struct control *control, struct transaction *tx,
                                  struct operation *fork, const struct operation_list *creates,
                                  struct operation_list *deletes, struct error *err)
{
    size_t failed = 0;
    while (failed < creates->count && creates->operation[failed].state != OPERATION_FAILED)
        failed++;
    if (failed == creates->count)
        return true;
    fork->refusal = creates->operation[failed].refusal;
    error_wrap(&fork->refusal.error, "child %zu of %zu could not start, so none is kept",
               failed + 1, creates->count);
    for (size_t i = 0; i < creates->count; i++)
        if (!record_delete(control, tx, &creates->operation[i], deletes, err))
            return false;
    return store_put_operation(tx, fork, err);
}

static bool record_fork_end(struct transaction *tx, struct operation *fork, struct names *garbage,
                            struct error *err)
{
    autocheckpoint struct checkpoint checkpoint = {0};
    fork->state = fork->refusal.error.kind ? OPERATION_FAILED : OPERATION_SUCCEEDED;
    fork->outcome = fork->origin;
    fork->completed_at = clock_wall_ms();
    if (!store_get_checkpoint(tx, fork->org_id, fork->checkpoint_id, &checkpoint, err))
        return false;
    checkpoint.state = CHECKPOINT_DISCARDED;
    return store_put_checkpoint(tx, &checkpoint, err) && store_put_operation(tx, fork, err) &&
           store_collect_checkpoints(tx, fork->org_id, garbage, err);
}

static bool record_progress(struct control *control, const char *org_id, const char *fork_id,
                            struct operation *fork, struct names *garbage, struct error *err)
{
    autooperations struct operation_list caused = {0};
    autooperations struct operation_list deletes = {0};
    HOLD(submit_mutex_of(control, org_id));
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, org_id, &tx, err) ||
        !store_get_operation(&tx, org_id, fork_id, fork, err))
        return false;
    if (operation_finished(fork)) {
        /* Another child's end got here first, and tells of it. */
        *fork = (struct operation){0};
        return true;
    }
    if (!store_list_caused(&tx, fork_id, gather_operation, &caused, err) ||
        (!fork->refusal.error.kind &&
         !abandon_if_one_failed(control, &tx, fork, &caused, &deletes, err)))
        return false;
    size_t unfinished = deletes.count;
    for (size_t i = 0; i < caused.count; i++)
        unfinished += !operation_finished(&caused.operation[i]);
    if (unfinished && !deletes.count)
        return true;
    if ((!unfinished && !record_fork_end(&tx, fork, garbage, err)) || !store_commit(&tx, err))
        return false;
    if (deletes.count)
        fault_point("fork.abandoned");
    queue_brood(control, &deletes);
    return true;
}

bool fork_advance(struct control *control, const char *org_id, const char *fork_id,
                  struct error *err)
{
    struct operation fork;
    autonames struct names garbage = {0};
    if (!record_progress(control, org_id, fork_id, &fork, &garbage, err))
        return false;
    if (operation_finished(&fork))
        announce_end(control, &fork, &garbage);
    return true;
}

static void add_open_fork(void *brood, const struct operation *operation)
{
    if (!operation->position)
        gather_operation(brood, operation);
}

bool fork_advance_all(struct control *control, struct error *err)
{
    autooperations struct operation_list forks = {0};
    autorollback struct transaction tx = {0};
    bool ok = store_begin(control->store, ACCESS_READ, &tx, err) &&
              store_list_unfinished(&tx, add_open_fork, &forks, err);
    store_rollback(&tx);
    for (size_t i = 0; ok && i < forks.count; i++)
        ok = fork_advance(control, forks.operation[i].org_id, forks.operation[i].id, err);
    return ok;
}
