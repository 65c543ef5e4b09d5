/*
 * Accepting operations, and waiting for them. The acceptance is synced only when the call returns:
 * an operation that ends within the caller's patience thus costs one flush, not two.
 */
#include "control/submit.h"

#include "base/clock.h"
#include "base/text.h"
#include "control/cluster/placement.h"
#include "control/gather.h"
#include "control/lifecycle.h"
#include "control/quota.h"
#include "store/assignments.h"
#include "store/sharing.h"

static bool load_operation(struct control *control, const char *org_id, const char *id,
                           struct operation *out, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_get_operation(&tx, org_id, id, out, err);
}

bool operation_reload(struct control *control, struct operation *operation, struct error *err)
{
    const struct job job = job_for(operation);
    return load_operation(control, job.org_id, job.operation_id, operation, err);
}

static bool operation_await(struct control *control, struct operation *operation,
                            struct wait patience, struct error *err)
{
    if (operation_finished(operation) || patience.deadline_ms <= clock_steady_ms())
        return true;
    autowatch struct watch *watch = NULL;
    if (!watch_open(&control->watches, operation->org_id, operation->sandbox_id, &watch, err))
        return false;
    struct error ended;
    do {
        if (!operation_reload(control, operation, err))
            return false;
    } while (!operation_finished(operation) && watch_wait(watch, patience, &ended));
    return true;
}

bool control_get_operation(struct control *control, const struct caller *caller, const char *id,
                           struct wait patience, struct operation *out, struct error *err)
{
    return load_operation(control, caller->org_id, id, out, err) &&
           operation_await(control, out, patience, err) && store_sync(control->store, err);
}

pthread_mutex_t *submit_mutex_of(struct control *control, const char *org_id)
{
    size_t sum = 0;
    for (; *org_id; org_id++)
        sum += (unsigned char)*org_id;
    return &control->submit_mutex[sum % SUBMIT_MUTEX_COUNT];
}

static bool measure_queue(struct control *control, struct transaction *tx,
                          struct backlogs *backlogs, struct backlog_size *out, struct error *err)
{
    if (control->cluster) {
        if (!store_load_backlogs(tx, backlogs, err))
            return false;
        *out = backlog_of(backlogs, NULL);
        return true;
    }
    struct scheduler_load load = scheduler_load(control->scheduler);
    *out = (struct backlog_size){(int64_t)load.jobs, (int64_t)load.creates};
    return true;
}

static bool check_creates(struct backlog_size queue, size_t count, struct refusal *why)
{
    return queue.creates + (int64_t)count <= CREATE_QUEUE_MAX ||
           refuse(why, ERR_CAPACITY, REASON_QUEUE_FULL, "%lld creates are already waiting",
                  (long long)queue.creates);
}

bool submit_check_creates(struct control *control, struct transaction *tx, size_t count,
                          struct refusal *why)
{
    autobacklogs struct backlogs backlogs = {0};
    struct backlog_size queue;
    return measure_queue(control, tx, &backlogs, &queue, &why->error) &&
           check_creates(queue, count, why);
}

static bool check_room(struct control *control, struct transaction *tx, struct backlogs *backlogs,
                       enum verb verb, size_t backlog, struct refusal *why)
{
    struct backlog_size queue;
    if (verb == VERB_DELETE)
        return true;
    if (!measure_queue(control, tx, backlogs, &queue, &why->error) ||
        (verb == VERB_CREATE && !check_creates(queue, 1, why)))
        return false;
    if (queue.operations >= OPERATION_QUEUE_MAX)
        return refuse(why, ERR_CAPACITY, REASON_QUEUE_FULL, "%d operations are already waiting",
                      OPERATION_QUEUE_MAX);
    return backlog < SANDBOX_QUEUE_MAX ||
           refuse(why, ERR_LIMIT, REASON_QUEUE_FULL,
                  "%d operations are already waiting on this sandbox", SANDBOX_QUEUE_MAX);
}

struct operation operation_after(const struct operation *last, const struct sandbox *sandbox,
                                 enum verb verb)
{
    struct operation next = {.verb = verb,
                             .position = last->position + 1,
                             .created_at = clock_wall_ms(),
                             .memory = true};
    id_new(next.id, OPERATION_ID_PREFIX);
    text_copy(next.org_id, ID_SIZE, sandbox->org_id);
    text_copy(next.sandbox_id, ID_SIZE, sandbox->id);
    text_copy(next.request_id, sizeof(next.request_id), trace_current()->request_id);
    trace_export(next.traceparent);
    if (last->position || !sandbox->stranded)
        text_copy(next.node_id, ID_SIZE, last->position ? last->node_id : sandbox->node_id);
    return next;
}

/* What nobody waits for, and a delete, can wait for a worker to join. */
static bool place(struct transaction *tx, struct backlogs *backlogs, const struct sandbox *sandbox,
                  struct operation *operation, struct error *err)
{
    struct placement placement;
    if (operation->node_id[0] || operation->position > 1)
        return true;
    if (!placement_place(tx, backlogs, sandbox, operation, &placement, err))
        return false;
    text_copy(operation->node_id, ID_SIZE, placement.node_id);
    bool awaited = operation->trigger == TRIGGER_REQUEST || operation->trigger == TRIGGER_ACCESS;
    return operation->node_id[0] || !awaited || operation->verb == VERB_DELETE ||
           fail(err, ERR_CAPACITY, "no worker is ready; see `airlock node ls`");
}

static bool record(struct control *control, struct transaction *tx, struct backlogs *backlogs,
                   struct sandbox *sandbox, struct operation *operation, struct error *err)
{
    enum sandbox_state goal = lifecycle_goal(operation->verb);
    if (goal && sandbox->desired != SANDBOX_DELETED)
        sandbox->desired = goal;
    timekeeper_schedule(control, sandbox, 0);
    return (!control->cluster || place(tx, backlogs, sandbox, operation, err)) &&
           store_put_sandbox(tx, sandbox, err) && store_put_operation(tx, operation, err) &&
           (operation->state == OPERATION_QUEUED ||
            store_notify(tx, TOPIC_WORK, operation->node_id, err));
}

bool submit_record(struct control *control, struct transaction *tx, struct sandbox *sandbox,
                   struct operation *operation, struct error *err)
{
    autobacklogs struct backlogs backlogs = {0};
    return record(control, tx, &backlogs, sandbox, operation, err);
}

void submit_queue(struct control *control, const struct operation *operation)
{
    struct job job = job_for(operation);
    job.begun = operation->state == OPERATION_RUNNING;
    /* Any other worker hears of it from the database. */
    if (is_own_node(control, operation->node_id))
        scheduler_add(control->scheduler, &job);
    watches_notify(&control->watches, job.sandbox_id);
}

/* Records a new operation, unless the wake or delete that is last in line will do. */
static bool record_order(struct control *control, struct transaction *tx, const struct order *order,
                         struct operation *out, bool *is_new, struct refusal *why)
{
    struct error *err = &why->error;
    autosandbox struct sandbox sandbox = {0};
    struct operation last = {0};
    size_t backlog = 0;
    if (order->sandbox_id &&
        (!store_get_sandbox(tx, order->org_id, order->sandbox_id, &sandbox, err) ||
         !store_get_backlog(tx, sandbox.id, &backlog, &last, err)))
        return false;
    if (backlog && last.verb == order->verb &&
        (last.verb == VERB_WAKE || last.verb == VERB_DELETE)) {
        *out = last;
        return true;
    }
    *is_new = true;
    *out = operation_after(&last, &sandbox, order->verb);
    out->trigger = order->trigger;
    autobacklogs struct backlogs backlogs = {0};
    if (!check_room(control, tx, &backlogs, order->verb, backlog, why) ||
        (order->prepare && !order->prepare(control, tx, order, &sandbox, out, why)))
        return false;
    /* A create has had no sandbox until now. */
    text_copy(out->org_id, ID_SIZE, sandbox.org_id);
    text_copy(out->sandbox_id, ID_SIZE, sandbox.id);
    return quota_admit_order(control, tx, &sandbox, out, why) &&
           record(control, tx, &backlogs, &sandbox, out, err);
}

bool submit_accept(struct control *control, const struct order *order,
                   const struct request_key *key, struct operation *out, struct refusal *why)
{
    struct error *err = &why->error;
    char earlier_id[ID_SIZE] = "";
    bool is_new = false;
    HOLD(submit_mutex_of(control, order->org_id));
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, order->org_id, &tx, err) ||
        (key && !key_recall(&tx, order->org_id, key, earlier_id, why)))
        return false;
    if (earlier_id[0])
        return store_get_operation(&tx, order->org_id, earlier_id, out, err);
    if (!record_order(control, &tx, order, out, &is_new, why) ||
        (key && !key_remember(&tx, order->org_id, key, out->id, err)) || !store_commit(&tx, err))
        return false;
    if (is_new)
        submit_queue(control, out);
    return true;
}

bool submit(struct control *control, const struct order *order, const struct submission *submission,
            struct operation *out, struct refusal *why)
{
    return submit_accept(control, order, &submission->key, out, why) &&
           operation_await(control, out, submission->patience, &why->error) &&
           store_sync(control->store, &why->error);
}

bool control_change(struct control *control, const struct caller *caller, const char *sandbox_id,
                    enum verb verb, const struct submission *submission, struct operation *out,
                    struct refusal *why)
{
    const struct order order = {caller->org_id, sandbox_id, verb};
    return submit(control, &order, submission, out, why);
}

bool control_delete_matching(struct control *control, const struct caller *caller,
                             const struct sandbox_filter *filter, operation_visitor *accepted,
                             void *context, bool *more, struct refusal *why)
{
    autonames struct names ids = {0};
    struct sandbox_filter wider = *filter;
    wider.limit++;
    wider.without_doomed = true;
    if (!control_list_sandboxes(control, caller, &wider, gather_sandbox_id, &ids, &why->error))
        return false;
    *more = ids.count > filter->limit;
    for (size_t i = 0; i < ids.count - *more; i++) {
        const struct order order = {caller->org_id, ids.name[i], VERB_DELETE};
        struct operation operation;
        if (submit_accept(control, &order, NULL, &operation, why))
            accepted(context, &operation);
        else if (why->error.kind != ERR_NOT_FOUND)
            return false;
    }
    return store_sync(control->store, &why->error);
}
