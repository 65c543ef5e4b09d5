/* A request on its way to a guest: it counts as use, may wake the sandbox, and waits for it. */
#include "base/clock.h"
#include "control/lifecycle.h"
#include "control/submit.h"

/* A store that cannot be written, on a full disk say, keeps nobody from a running sandbox. */
static bool touch(struct control *control, const char *org_id, const char *sandbox_id, enum use use,
                  bool in_use, struct sandbox *out, struct error *err)
{
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_NOTE, org_id, &tx, err) ||
        !store_get_sandbox(&tx, org_id, sandbox_id, out, err))
        return false;
    if (out->desired != SANDBOX_RUNNING && !out->clocks.in_use)
        return true;
    out->clocks.accessed_at = clock_wall_ms();
    out->clocks.in_use = in_use;
    if (use == USE_COMMAND)
        out->clocks.commanded_at = out->clocks.accessed_at;
    struct error ignored;
    IGNORE(store_put_clocks(&tx, out, &ignored) && store_commit(&tx, &ignored));
    return true;
}

static bool policy_wakes(const struct sandbox *sandbox, enum use use)
{
    const struct idle_policy policy = idle_policy_of(sandbox);
    return policy.wake_on_access || (policy.wake_on_command && use == USE_COMMAND);
}

/* By the desired state: a sandbox still counts as running while its pause waits for a worker. */
static bool wakes_for(const struct sandbox *sandbox, enum use use)
{
    return (sandbox->desired == SANDBOX_PAUSED || sandbox->desired == SANDBOX_SUSPENDED) &&
           policy_wakes(sandbox, use);
}

/* If so, a sandbox that runs now is about to go down first, and would cut the request off. */
static bool wake_is_queued(struct control *control, const struct sandbox *sandbox)
{
    autorollback struct transaction tx = {0};
    bool queued = false;
    struct error unread;
    return store_begin(control->store, ACCESS_READ, &tx, &unread) &&
           store_has_queued(&tx, sandbox->id, VERB_WAKE, &queued, &unread) && queued;
}

static bool queue_wake(struct control *control, const struct sandbox *sandbox,
                       struct operation *out, struct refusal *why)
{
    const struct order order = {sandbox->org_id, sandbox->id, VERB_WAKE, TRIGGER_ACCESS};
    return submit_accept(control, &order, NULL, out, why);
}

bool access_announce(struct control *control, const char *org_id, const char *sandbox_id,
                     enum use use, struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    struct operation wake;
    bool in_use = watches_count_uses(&control->watches, sandbox_id, USE_ACCESS) > 0;
    if (!touch(control, org_id, sandbox_id, use, in_use, &sandbox, &why->error))
        return why->error.kind == ERR_NOT_FOUND;
    return !wakes_for(&sandbox, use) || queue_wake(control, &sandbox, &wake, why);
}

/* "It is suspended" would not tell why the wake did not change that. */
static bool refuse_unwoken(struct control *control, const struct sandbox *sandbox,
                           struct operation *wake, struct refusal *why)
{
    struct error unread;
    refusal_set_not_running(why, sandbox->state);
    if (wake->id[0] && operation_reload(control, wake, &unread) &&
        wake->state == OPERATION_FAILED &&
        (!wake->refusal.reason[0] || refusal_is_quota(&wake->refusal))) {
        *why = wake->refusal;
        error_wrap(&why->error, "wake the sandbox");
    }
    return false;
}

/* Clients probe a new sandbox by listing its processes, and want the answer at once. */
static bool worth_waiting(const struct sandbox *sandbox, enum use use)
{
    bool booting = sandbox->state == SANDBOX_CREATING || sandbox->state == SANDBOX_STARTING;
    return lifecycle_arriving(sandbox) && (use == USE_COMMAND || !booting);
}

bool access_begin(struct control *control, struct watch *watch, enum use use,
                  struct sandbox *sandbox, struct wait wait, struct refusal *why)
{
    struct error *err = &why->error;
    struct operation wake = {0};
    watch_claim_use(watch, use);
    if (!touch(control, watch->org_id, watch->sandbox_id, use, true, sandbox, err))
        return false;
    wait = wait_within(wait, READY_WAIT_MS);
    for (;;) {
        if (!wake.id[0] && wakes_for(sandbox, use)) {
            if (!queue_wake(control, sandbox, &wake, why))
                return false;
        } else if (sandbox->state == SANDBOX_RUNNING) {
            if (!policy_wakes(sandbox, use) || !wake_is_queued(control, sandbox))
                return true;
        } else if (!worth_waiting(sandbox, use)) {
            return refuse_unwoken(control, sandbox, &wake, why);
        }
        if (!watch_wait(watch, wait, err))
            return err->kind == ERR_TIMEOUT &&
                   refuse(why, ERR_TIMEOUT, REASON_NOT_READY, "the sandbox is still %s",
                          sandbox_state_names[sandbox->state]);
        if (!load_sandbox(control, watch->org_id, watch->sandbox_id, sandbox, err))
            return false;
    }
}

void access_end(struct control *control, struct watch **watch)
{
    const struct watch *ended = *watch;
    autosandbox struct sandbox sandbox = {0};
    struct error gone;
    /* While it still counts, or the sandbox would look idle in between. */
    if (ended && ended->use && !ended->uses_on_worker) {
        bool in_use = control->stopping ||
                      watches_count_uses(&control->watches, ended->sandbox_id, USE_ACCESS) > 1;
        IGNORE(
            touch(control, ended->org_id, ended->sandbox_id, ended->use, in_use, &sandbox, &gone));
    }
    watch_drop(watch);
}
