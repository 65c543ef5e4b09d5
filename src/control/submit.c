/*
 * Accepting operations, and waiting for them. The acceptance is synced only when the call returns:
 * an operation that ends within the caller's patience thus costs one flush, not two.
 */
#include "base/clock.h"
#include "base/text.h"
#include "control/check.h"
#include "control/internal.h"
#include "control/lifecycle.h"

/* What a call asks for: `create` for a new sandbox, otherwise `sandbox_id`. */
struct order {
    const char *org_id;
    enum verb verb;
    const struct sandbox_request *create;
    const char *sandbox_id;
    const struct sandbox_update *update; /* with VERB_UPDATE */
};

static bool load_operation(struct control *control, const char *org_id, const char *id,
                           struct operation *out, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_get_operation(&tx, org_id, id, out, err);
}

static bool await_end(struct control *control, struct operation *operation, struct wait patience,
                      struct error *err)
{
    if (operation_finished(operation) || patience.deadline_ms <= clock_steady_ms())
        return true;
    const struct job job = job_for(operation);
    autowatch struct watch *watch = NULL;
    if (!watch_open(&control->watches, job.org_id, job.sandbox_id, &watch, err))
        return false;
    struct error ended;
    do {
        if (!load_operation(control, job.org_id, job.operation_id, operation, err))
            return false;
    } while (!operation_finished(operation) && watch_wait(watch, patience, &ended));
    return true;
}

bool control_get_operation(struct control *control, const struct caller *caller, const char *id,
                           struct wait patience, struct operation *out, struct error *err)
{
    return load_operation(control, caller->org_id, id, out, err) &&
           await_end(control, out, patience, err) && store_sync(control->store, err);
}

static uint32_t amount_or(uint32_t amount, uint32_t fallback)
{
    return amount ? amount : fallback;
}

static void draft_sandbox(const struct order *order, struct sandbox *out)
{
    const struct sandbox_request *request = order->create;
    *out = (struct sandbox){
        .state = SANDBOX_CREATING,
        .requested = request->resources,
        .allocated = {amount_or(request->resources.vcpus, VCPUS_DEFAULT),
                      amount_or(request->resources.memory_mib, MEMORY_DEFAULT_MIB),
                      amount_or(request->resources.disk_mib, DISK_DEFAULT_MIB)},
        .env = request->env ? json_incref(request->env) : json_object(),
        .metadata = request->metadata ? json_incref(request->metadata) : json_object(),
        .network_policy = json_incref(request->network_policy),
    };
    out->created_at = out->updated_at = clock_wall_ms();
    id_new(out->id, SANDBOX_ID_PREFIX);
    text_copy(out->org_id, ID_SIZE, order->org_id);
    text_copy(out->name, sizeof(out->name), request->name ? request->name : "");
    text_copy(out->template_reference, TEMPLATE_REFERENCE_SIZE, request->template_reference);
    text_copy(out->wanted_runtime, WORD_SIZE, request->runtime ? request->runtime : "");
}

static bool admit_sandbox(struct control *control, struct transaction *tx,
                          const struct order *order, struct sandbox *out, struct refusal *why)
{
    int64_t count = 0;
    if (!store_count_sandboxes(tx, order->org_id, +1, &count, &why->error))
        return false;
    if (control->max_sandboxes && count > control->max_sandboxes)
        return refuse(why, ERR_LIMIT, REASON_QUOTA,
                      "the limit of %u sandboxes is reached; delete one first",
                      control->max_sandboxes);
    draft_sandbox(order, out);
    return egress_claim_secrets(tx, out, why);
}

static bool check_room(struct control *control, enum verb verb, size_t backlog, struct refusal *why)
{
    struct scheduler_load load = scheduler_load(control->scheduler);
    if (verb == VERB_DELETE)
        return true;
    if (verb == VERB_CREATE && load.creates >= CREATE_QUEUE_MAX)
        return refuse(why, ERR_CAPACITY, REASON_QUEUE_FULL, "%d creates are already waiting",
                      CREATE_QUEUE_MAX);
    if (load.jobs >= OPERATION_QUEUE_MAX)
        return refuse(why, ERR_CAPACITY, REASON_QUEUE_FULL, "%d operations are already waiting",
                      OPERATION_QUEUE_MAX);
    return backlog < SANDBOX_QUEUE_MAX ||
           refuse(why, ERR_LIMIT, REASON_QUEUE_FULL,
                  "%d operations are already waiting on this sandbox", SANDBOX_QUEUE_MAX);
}

struct operation operation_after(const struct operation *last, const struct sandbox *sandbox,
                                 enum verb verb)
{
    struct operation next = {
        .verb = verb, .position = last->position + 1, .created_at = clock_wall_ms()};
    id_new(next.id, OPERATION_ID_PREFIX);
    text_copy(next.org_id, ID_SIZE, sandbox->org_id);
    text_copy(next.sandbox_id, ID_SIZE, sandbox->id);
    return next;
}

/* Records a new operation, unless the wake or delete that is last in line will do. */
static bool record_order(struct control *control, struct transaction *tx, const struct order *order,
                         struct operation *out, bool *is_new, struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    struct operation last = {0};
    size_t backlog = 0;
    bool found = order->create ? admit_sandbox(control, tx, order, &sandbox, why)
                               : store_get_sandbox(tx, order->org_id, order->sandbox_id, &sandbox,
                                                   &why->error);
    if (!found || !store_get_backlog(tx, sandbox.id, &backlog, &last, &why->error))
        return false;
    if (backlog && last.verb == order->verb &&
        (last.verb == VERB_WAKE || last.verb == VERB_DELETE)) {
        *out = last;
        return true;
    }
    if (!check_room(control, order->verb, backlog, why) ||
        (order->update && !egress_revise(tx, &sandbox, order->update, why)))
        return false;

    *is_new = true;
    *out = operation_after(&last, &sandbox, order->verb);
    if (sandbox.desired != SANDBOX_DELETED && order->verb != VERB_UPDATE)
        sandbox.desired = lifecycle_goal(order->verb);
    return store_put_sandbox(tx, &sandbox, &why->error) &&
           store_put_operation(tx, out, &why->error);
}

static bool accept_order(struct control *control, const struct order *order,
                         const struct request_key *key, struct operation *out, struct refusal *why)
{
    struct error *err = &why->error;
    char earlier_id[ID_SIZE];
    bool is_new = false;
    HOLD(&control->submit_mutex);
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_PROMISE, &tx, err) ||
        !key_recall(&tx, order->org_id, key, earlier_id, why))
        return false;
    if (earlier_id[0])
        return store_get_operation(&tx, order->org_id, earlier_id, out, err);
    if (!record_order(control, &tx, order, out, &is_new, why) ||
        !key_remember(&tx, order->org_id, key, out->id, err) || !store_commit(&tx, err))
        return false;
    if (is_new) {
        const struct job job = job_for(out);
        scheduler_add(control->scheduler, &job);
    }
    return true;
}

static bool submit(struct control *control, const struct order *order,
                   const struct submission *submission, struct operation *out, struct refusal *why)
{
    return accept_order(control, order, &submission->key, out, why) &&
           await_end(control, out, submission->patience, &why->error) &&
           store_sync(control->store, &why->error);
}

bool control_create(struct control *control, const struct caller *caller,
                    const struct sandbox_request *request, const struct submission *submission,
                    struct operation *out, struct refusal *why)
{
    json_auto_t *policy = NULL;
    if (!check_sandbox_request(request, control->min_memory_mib, why) ||
        !egress_compose(request->network_policy, request->egress_profiles, control->egress_profiles,
                        &policy, why))
        return false;
    struct sandbox_request composed = *request;
    composed.network_policy = policy;
    const struct order order = {.org_id = caller->org_id, .verb = VERB_CREATE, .create = &composed};
    return submit(control, &order, submission, out, why);
}

bool control_update(struct control *control, const struct caller *caller, const char *sandbox_id,
                    const struct sandbox_update *update, const struct submission *submission,
                    struct operation *out, struct refusal *why)
{
    json_auto_t *policy = NULL;
    struct sandbox_update normal = *update;
    if (update->network_policy && !json_is_null(update->network_policy)) {
        if (!egress_compose(update->network_policy, NULL, NULL, &policy, why))
            return false;
        normal.network_policy = policy;
    }
    const struct order order = {
        .org_id = caller->org_id, .verb = VERB_UPDATE, .sandbox_id = sandbox_id, .update = &normal};
    return check_metadata(update->metadata, why) && submit(control, &order, submission, out, why);
}

bool control_change(struct control *control, const struct caller *caller, const char *sandbox_id,
                    enum verb verb, const struct submission *submission, struct operation *out,
                    struct refusal *why)
{
    const struct order order = {.org_id = caller->org_id, .verb = verb, .sandbox_id = sandbox_id};
    return submit(control, &order, submission, out, why);
}
