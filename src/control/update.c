#include "control/update.h"

#include "base/clock.h"
#include "base/text.h"
#include "control/check.h"
#include "control/deadline.h"
#include "control/submit.h"

enum {
    PERIODIC_KEEP_MAX = 100
};

static bool is_as_expected(const struct sandbox *sandbox, const json_t *tags)
{
    char tag[DIGEST_SIZE];
    sandbox_policy_tag(sandbox, tag);
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (text_equal(tag, json_string_value(json_array_get(tags, i))))
            return true;
    return !tags;
}

static void replace(json_t **field, json_t *value)
{
    if (!value)
        return;
    json_decref(*field);
    *field = json_incref(value);
}

static void set_idle_policy(struct sandbox *sandbox, const struct idle_policy *policy)
{
    json_decref(sandbox->idle_policy);
    sandbox->idle_policy = policy ? idle_policy_to_json(policy) : NULL;
    sandbox->updated_at = clock_wall_ms();
    idle_restart_clocks(&sandbox->clocks, sandbox->updated_at);
}

static bool revise(struct control *control, struct transaction *tx, const struct order *order,
                   struct sandbox *sandbox, struct operation *operation, struct refusal *why)
{
    (void)control, (void)operation;
    const struct sandbox_update *update = order->request;
    if (!is_as_expected(sandbox, update->expected_tags))
        return refuse(why, ERR_PRECONDITION, REASON_POLICY_CHANGED,
                      "the network policy has changed since you read it");
    /* The operation will say that it is too late. */
    if (is_beyond_change(sandbox))
        return true;
    replace(&sandbox->metadata, update->metadata);
    replace(&sandbox->network_policy, update->network_policy);
    sandbox->requested = resources_or(update->resources, sandbox->requested);
    if (update->sets_idle_policy)
        set_idle_policy(sandbox, update->idle_policy);
    if (update->sets_lifetime)
        sandbox->lifetime_ms = update->lifetime_ms;
    sandbox->updated_at = clock_wall_ms();
    return egress_claim_secrets(tx, sandbox, why) && store_revise_sandbox(tx, sandbox, &why->error);
}

bool control_update(struct control *control, const struct caller *caller, const char *sandbox_id,
                    const struct sandbox_update *update, const struct submission *submission,
                    struct operation *out, struct refusal *why)
{
    json_auto_t *policy = NULL;
    struct sandbox_update normal = *update;
    if (update->network_policy && !json_is_null(update->network_policy)) {
        if (!egress_compose(update->network_policy, NULL, NULL, &policy, why) ||
            !egress_check_sealed(control, caller->org_id, policy, why))
            return false;
        normal.network_policy = policy;
    }
    if (update->resources.disk_mib)
        return refuse_field(why, "resources.disk_mib", "a sandbox's disk_mib cannot be changed");
    const struct order order = {caller->org_id,  sandbox_id, VERB_UPDATE,
                                TRIGGER_REQUEST, revise,     &normal};
    return check_metadata(update->metadata, why) &&
           check_resources(&update->resources, control->min_memory_mib, why) &&
           (!update->idle_policy || idle_policy_check(update->idle_policy, why)) &&
           submit(control, &order, submission, out, why);
}

static bool revise_periodic(struct control *control, struct transaction *tx,
                            const struct order *order, struct sandbox *sandbox,
                            struct operation *operation, struct refusal *why)
{
    (void)control, (void)operation;
    if (is_beyond_change(sandbox))
        return true;
    sandbox->periodic = *(const struct periodic *)order->request;
    sandbox->updated_at = sandbox->clocks.checkpointed_at = clock_wall_ms();
    return store_revise_sandbox(tx, sandbox, &why->error);
}

bool control_set_periodic(struct control *control, const struct caller *caller,
                          const char *sandbox_id, const struct periodic *periodic,
                          const struct submission *submission, struct operation *out,
                          struct refusal *why)
{
    if (periodic->interval_ms && (periodic->keep < 1 || periodic->keep > PERIODIC_KEEP_MAX))
        return refuse_field(why, "keep", "keep must be from 1 to %d", PERIODIC_KEEP_MAX);
    enum verb verb = periodic->interval_ms ? VERB_ENABLE_SNAPSHOTS : VERB_DISABLE_SNAPSHOTS;
    const struct order order = {caller->org_id,  sandbox_id,      verb,
                                TRIGGER_REQUEST, revise_periodic, periodic};
    return submit(control, &order, submission, out, why);
}

static bool revise_timeout(struct control *control, struct transaction *tx, struct sandbox *sandbox,
                           int64_t timeout_ms, struct refusal *why)
{
    struct idle_policy policy = idle_policy_of(sandbox);
    if (!check_changeable(sandbox, why))
        return false;
    if (!idle_policy_timeout(&policy))
        return fail(&why->error, ERR_PRECONDITION,
                    "the sandbox's idle policy is not one access_idle stage: change its "
                    "auto_lifecycle instead");
    policy.stage[0].after_ms = timeout_ms;
    set_idle_policy(sandbox, &policy);
    timekeeper_schedule(control, sandbox, 0);
    return store_revise_sandbox(tx, sandbox, &why->error) &&
           store_put_sandbox(tx, sandbox, &why->error);
}

bool control_set_timeout(struct control *control, const struct caller *caller,
                         const char *sandbox_id, int64_t timeout_ms, const struct request_key *key,
                         struct sandbox *out, struct refusal *why)
{
    struct error *err = &why->error;
    char earlier_id[ID_SIZE];
    autorollback struct transaction tx = {0};
    return store_begin_for(control->store, ACCESS_PROMISE, caller->org_id, &tx, err) &&
           key_recall(&tx, caller->org_id, key, earlier_id, why) &&
           store_get_sandbox(&tx, caller->org_id, sandbox_id, out, err) &&
           (earlier_id[0] || (revise_timeout(control, &tx, out, timeout_ms, why) &&
                              key_remember(&tx, caller->org_id, key, sandbox_id, err))) &&
           store_commit(&tx, err) && store_sync(control->store, err);
}

/* An operation that is under way may yet begin the run, which then counts from there. */
static void time_run(struct sandbox *sandbox, enum deadline_change change, int64_t run_ms)
{
    struct deadline *deadline = &sandbox->deadline;
    int64_t at = clock_wall_ms() + run_ms;
    if (change == DEADLINE_SET && !deadline->goal) {
        deadline->goal = SANDBOX_DELETED;
        deadline->usual_run_ms = MAX_OF(run_ms, 1);
    }
    if (!deadline->goal)
        return;
    bool has_begun = !deadline->rested_at && !deadline_at_rest(sandbox) &&
                     sandbox->state != SANDBOX_CREATING && sandbox->state != SANDBOX_STARTING;
    if (!has_begun || sandbox->desired != SANDBOX_RUNNING)
        deadline->next_run_ms =
            change == DEADLINE_SET ? MAX_OF(run_ms, 1) : MAX_OF(deadline->next_run_ms, run_ms);
    if (has_begun)
        deadline->at = change == DEADLINE_SET ? at : MAX_OF(deadline->at, at);
}

static bool revise_deadline(struct sandbox *sandbox, enum deadline_change change,
                            int64_t duration_ms, struct refusal *why)
{
    if (!check_changeable(sandbox, why))
        return false;
    if (change != DEADLINE_RETAIN) {
        if (sandbox->desired != SANDBOX_RUNNING)
            return refuse_not_running(why, sandbox->desired);
        time_run(sandbox, change, duration_ms);
        return true;
    }
    sandbox->deadline.retention_ms = duration_ms;
    if (deadline_at_rest(sandbox))
        sandbox->deadline.rested_at = clock_wall_ms();
    return true;
}

bool control_change_deadline(struct control *control, const struct caller *caller,
                             const char *sandbox_id, enum deadline_change change,
                             int64_t duration_ms, struct refusal *why)
{
    struct error *err = &why->error;
    autosandbox struct sandbox sandbox = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, caller->org_id, &tx, err) ||
        !store_get_sandbox(&tx, caller->org_id, sandbox_id, &sandbox, err) ||
        !revise_deadline(&sandbox, change, duration_ms, why))
        return false;
    timekeeper_schedule(control, &sandbox, 0);
    return store_put_clocks(&tx, &sandbox, err) && store_commit(&tx, err) &&
           store_sync(control->store, err);
}

static bool prepare_start(struct control *control, struct transaction *tx,
                          const struct order *order, struct sandbox *sandbox,
                          struct operation *operation, struct refusal *why)
{
    (void)control, (void)tx, (void)operation;
    /* Such a client only means to go on, and not to give up what the lost worker has. */
    if (sandbox->stranded)
        return fail(&why->error, ERR_UNAVAILABLE, "%s", sandbox->failure);
    time_run(sandbox, DEADLINE_EXTEND, *(const int64_t *)order->request);
    return true;
}

bool control_start_for(struct control *control, const struct caller *caller, const char *sandbox_id,
                       enum verb verb, int64_t run_ms, const struct submission *submission,
                       struct operation *out, struct refusal *why)
{
    const struct order order = {caller->org_id,  sandbox_id,    verb,
                                TRIGGER_REQUEST, prepare_start, &run_ms};
    return submit(control, &order, submission, out, why);
}
