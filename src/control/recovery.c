/* Keeping the records true to the machines: at the start, and whenever a VM crashes. */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/cluster/member.h"
#include "control/lifecycle.h"
#include "control/submit.h"
#include "store/checkpoints.h"

void adopt_status(struct sandbox *sandbox, enum sandbox_state recorded,
                  const struct machine_status *status)
{
    sandbox->state = lifecycle_observe(recorded, status->state);
    if (sandbox->state != SANDBOX_FAILED || recorded == SANDBOX_FAILED)
        return;
    const char *cause = status->cause[0] ? status->cause : "its VM ended";
    text_copy(sandbox->failure, ERROR_TEXT_SIZE,
              status->state == MACHINE_MISSING ? "its VM and its files are gone" : cause);
}

static bool record_status(struct control *control, struct sandbox *sandbox,
                          const struct machine_status *status, bool paused, struct error *err)
{
    /* Read again, as an operation may have been accepted since. */
    autosandbox struct sandbox fresh = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, access_until_restart(control), sandbox->org_id, &tx,
                         err) ||
        !store_get_sandbox(&tx, sandbox->org_id, sandbox->id, &fresh, err))
        return false;
    if (fresh.stranded && fresh.state == SANDBOX_FAILED) {
        fresh.state = paused ? SANDBOX_PAUSED : SANDBOX_RUNNING;
        fresh.failure[0] = 0;
    }
    fresh.stranded = false;
    adopt_status(&fresh, fresh.state, status);
    if (fresh.desired == sandbox->state)
        fresh.desired = fresh.state;
    fresh.updated_at = clock_wall_ms();
    timekeeper_schedule(control, &fresh, 0);
    if (!store_put_sandbox(&tx, &fresh, err) || !store_commit(&tx, err))
        return false;
    log_warning("%s is now %s%s%s", fresh.id, sandbox_state_names[fresh.state],
                fresh.failure[0] ? ": " : "", fresh.failure);
    watches_notify(&control->watches, fresh.id);
    return true;
}

bool reconcile(struct control *control, const char *org_id, const char *sandbox_id,
               struct error *err)
{
    autosandbox struct sandbox sandbox = {0};
    if (!load_sandbox(control, org_id, sandbox_id, &sandbox, err))
        return err->kind == ERR_NOT_FOUND;
    /* Of one that is archived, a machine is only a copy. */
    struct node *node = control->node;
    if (control->cluster && (sandbox.archived || !text_equal(sandbox.node_id, node->info.id)))
        return true;
    struct machine_status status = {0};
    node->op->inspect(node, sandbox.machine_id, &status);
    /* This worker was given up, and is back. */
    if (sandbox.stranded)
        return record_status(control, &sandbox, &status,
                             node->op->is_paused(node, sandbox.machine_id), err);
    return lifecycle_observe(sandbox.state, status.state) == sandbox.state ||
           record_status(control, &sandbox, &status, false, err);
}

static bool load_owner(struct control *control, const char *machine_id, struct sandbox *out,
                       struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_get_sandbox_on(&tx, machine_id, out, err);
}

static void on_crash(void *context, const char *machine_id)
{
    struct control *control = context;
    autosandbox struct sandbox sandbox = {0};
    struct error err;
    if (!load_owner(control, machine_id, &sandbox, &err)) {
        if (err.kind == ERR_NOT_FOUND)
            return;
        log_error("find the sandbox on %s, which crashed: %s", machine_id, err.text);
        if (control->member)
            upkeep_find_crashes(control->member);
        return;
    }
    scheduler_add_for(control->scheduler, JOB_RECONCILE, sandbox.org_id, sandbox.id);
}

/* The first two lists go together. */
struct placements {
    struct names org_ids, sandbox_ids, machine_ids;
};

static void placements_free(struct placements *placements)
{
    names_free(&placements->org_ids);
    names_free(&placements->sandbox_ids);
    names_free(&placements->machine_ids);
}

static bool add_placement(void *context, const struct sandbox *sandbox)
{
    struct placements *placements = context;
    names_add(&placements->org_ids, sandbox->org_id);
    names_add(&placements->sandbox_ids, sandbox->id);
    names_add(&placements->machine_ids, sandbox->machine_id);
    return true;
}

static bool load_work(struct control *control, struct placements *placements, struct error *err)
{
    const char *worker_id = control->cluster ? control->node->info.id : NULL;
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_list_placed_sandboxes(&tx, worker_id, add_placement, placements, err) &&
           store_list_captures(&tx, &placements->machine_ids, err) &&
           (worker_id ||
            store_list_unfinished(&tx, scheduler_add_operation, control->scheduler, err));
}

bool recover(struct control *control, struct error *err)
{
    __attribute__((cleanup(placements_free))) struct placements placements = {0};
    struct node *node = control->node;
    if (!load_work(control, &placements, err) ||
        !node->op->start(node, &placements.machine_ids, on_crash, control, err))
        return false;
    control->node_started = true;
    /* This leaves a sandbox in mid-operation alone: running that again finds out the truth. */
    for (size_t i = 0; i < placements.sandbox_ids.count; i++)
        if (!reconcile(control, placements.org_ids.name[i], placements.sandbox_ids.name[i], err))
            return false;
    for (size_t i = 0; i < placements.sandbox_ids.count; i++)
        egress_restore(control, placements.org_ids.name[i], placements.sandbox_ids.name[i]);
    return !control->cluster || fork_advance_all(control, err);
}
