/*
 * Giving up workers whose leases have ended. Every member watches, and by its own clock alone: it
 * must itself have read the same count of renewals for a whole lease. So clocks need not agree, and
 * an outage of the database evicts nobody.
 */
#include "base/clock.h"
#include "base/log.h"
#include "control/cluster/member.h"
#include "control/cluster/placement.h"
#include "control/gather.h"

enum {
    LOOK_GAP_MS = 1000,
    /* For wardens to stop their VMs, and for clocks that run at different rates. */
    LEASE_MARGIN_PERCENT = 25,
};

static void strand(struct sandbox *sandbox, const struct worker_record *worker)
{
    sandbox->stranded = true;
    sandbox->state = SANDBOX_FAILED;
    sandbox->updated_at = clock_wall_ms();
    text_format(sandbox->failure, ERROR_TEXT_SIZE,
                "its worker, %.64s, is lost; it goes on if that comes back%s", worker->name,
                sandbox->archive_id[0] ? ", or start it to go back to when it was last suspended, "
                                         "stopped or moved"
                                       : "");
}

/* What had begun is planned anew, from `failed`. `*left` counts what stays in the queue. */
static bool reset_queue(struct transaction *tx, const struct sandbox *sandbox, size_t *left,
                        struct error *err)
{
    autooperations struct operation_list queue = {0};
    if (!store_list_recent(tx, sandbox->id, INT64_MAX, gather_operation, &queue, err))
        return false;
    for (size_t i = 0; i < queue.count; i++) {
        struct operation *operation = &queue.operation[i];
        if (!operation->position)
            continue;
        operation->state = OPERATION_QUEUED;
        /* From now on a start gives up the VM, which is not what this one's client asked. */
        if (operation->verb == VERB_START) {
            operation->state = OPERATION_FAILED;
            operation->outcome = SANDBOX_FAILED;
            operation->completed_at = sandbox->updated_at;
            error_set(&operation->refusal.error, ERR_PRECONDITION, "%s", sandbox->failure);
        }
        *left += !operation_finished(operation);
        if (!store_put_operation(tx, operation, err))
            return false;
    }
    return true;
}

static bool release_sandbox(struct control *control, struct transaction *tx,
                            const struct worker_record *worker, const char *id, struct error *err)
{
    autosandbox struct sandbox sandbox = {0};
    size_t backlog = 0;
    if (!store_find_sandbox(tx, id, &sandbox, err))
        return false;
    sandbox.generation++;
    if (sandbox.archived) {
        sandbox.node_id[0] = sandbox.machine_id[0] = 0;
        return store_put_sandbox(tx, &sandbox, err);
    }
    strand(&sandbox, worker);
    if (!reset_queue(tx, &sandbox, &backlog, err))
        return false;
    if (!backlog)
        sandbox.desired = SANDBOX_FAILED;
    timekeeper_schedule(control, &sandbox, 0);
    return store_put_sandbox(tx, &sandbox, err);
}

static bool record_loss(struct control *control, struct transaction *tx,
                        struct worker_record *worker, struct names *changed_ids, struct error *err)
{
    autonames struct names queues = {0};
    worker->state = WORKER_LOST;
    worker->generation++;
    bool ok = store_put_worker(tx, worker, err) &&
              store_list_placed_sandboxes(tx, worker->id, gather_sandbox_id, changed_ids, err) &&
              store_list_assigned(tx, worker->id, gather_target_id, &queues, err);
    for (size_t i = 0; ok && i < changed_ids->count; i++)
        ok = release_sandbox(control, tx, worker, changed_ids->name[i], err);
    for (size_t i = 0; ok && i < queues.count; i++)
        ok = store_assign_queue(tx, queues.name[i], "", err);
    return ok && store_release_builds(tx, worker->id, err) && placement_assign_waiting(tx, err);
}

static bool evict(struct control *control, const struct worker_record *seen, struct error *err)
{
    autoworker struct worker_record worker = {0};
    autonames struct names changed_ids = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_PROMISE, &tx, err) ||
        !store_get_worker(&tx, seen->id, &worker, err))
        return err->kind == ERR_NOT_FOUND;
    if (worker.renewals != seen->renewals || worker.generation != seen->generation)
        return true;
    if (!record_loss(control, &tx, &worker, &changed_ids, err) || !store_commit(&tx, err))
        return false;
    log_warning("the worker %s (%s) is lost, with %zu sandboxes: its lease has ended", worker.name,
                worker.id, changed_ids.count);
    for (size_t i = 0; i < changed_ids.count; i++)
        watches_notify(&control->watches, changed_ids.name[i]);
    /* Their sandboxes' times are now everybody's to keep. */
    timekeeper_announce(control, clock_wall_ms());
    return fork_advance_all(control, err);
}

/* `*since` has, by id, generation and count of renewals, the time at which each was first read. */
static bool look(struct control *control, json_t **since, struct error *err)
{
    autoworkers struct worker_list list = {0};
    json_auto_t *earlier = *since;
    *since = json_object();
    if (!workers_list(control, &list, err))
        return false;
    int64_t now = clock_steady_ms();
    for (size_t i = 0; i < list.count; i++) {
        const struct worker_record *worker = &list.worker[i];
        if (worker->state == WORKER_LOST)
            continue;
        autofree char *key = must_format("%s %lld %lld", worker->id, (long long)worker->generation,
                                         (long long)worker->renewals);
        const json_t *known = json_object_get(earlier, key);
        int64_t first_read = known ? json_integer_value(known) : now;
        json_object_set_new(*since, key, json_integer(first_read));
        if (now - first_read > worker->lease_ms * (100 + LEASE_MARGIN_PERCENT) / 100 &&
            !evict(control, worker, err))
            return false;
    }
    return true;
}

void *eviction_watch(void *context)
{
    struct member *member = context;
    json_auto_t *since = NULL;
    do {
        struct error err;
        if (!look(member->control, &since, &err) && err.kind != ERR_UNAVAILABLE &&
            err.kind != ERR_CANCELED)
            log_warning("watch the workers' leases: %s", err.text);
    } while (member_rest(member, -1, LOOK_GAP_MS));
    return NULL;
}
