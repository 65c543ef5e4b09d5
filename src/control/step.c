/*
 * Running one operation: record that it began, call the node, record how it ended. A crash at any
 * point leaves it unfinished, and the next start runs it again from the state in which it began.
 */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/internal.h"
#include "control/lifecycle.h"
#include "control/template.h"

enum {
    STORE_RETRY_MS = 1000,
    NODE_CALL_MAX_MS = 10 * 60 * 1000, /* the node has tighter limits of its own */
    HOSTNAME_DIGITS = 12,
};

struct step {
    struct control *control;
    const struct job *job;
    struct operation operation;
    struct transition transition;
    struct machine_spec spec; /* of a create */
    char machine_id[ID_SIZE];
    bool calls_node, succeeded;
    struct machine_status status; /* after a failed call */
    struct buf egress;            /* for the node; it holds secrets */
    char policy_tag[DIGEST_SIZE]; /* of the policy in that */
    struct error egress_failure;
};

static void step_free(struct step *step)
{
    buf_wipe(&step->egress);
}

/* A sandbox that is gone reads as deleted. */
static bool load_target(struct transaction *tx, const struct job *job, struct sandbox *out,
                        struct error *err)
{
    if (store_get_sandbox(tx, job->org_id, job->sandbox_id, out, err))
        return true;
    out->state = SANDBOX_DELETED;
    return err->kind == ERR_NOT_FOUND;
}

static bool check_runtime(const struct node_info *node, const char *wanted, struct refusal *why)
{
    bool any_microvm_will_do = text_equal(wanted, "firecracker") && !node->pinned;
    return !wanted[0] || any_microvm_will_do || text_equal(wanted, node->runtime) ||
           refuse(why, ERR_PRECONDITION, REASON_NO_RUNTIME,
                  "the runtime %s is not available: this server runs sandboxes on %s; leave "
                  "`runtime` out to use that",
                  wanted, node->runtime);
}

static bool plan_machine(struct step *step, struct transaction *tx, struct sandbox *sandbox)
{
    struct refusal *why = &step->operation.refusal;
    automanifest struct manifest manifest = {0};
    if (sandbox->desired == SANDBOX_DELETED)
        return fail(&why->error, ERR_CANCELED, "canceled");
    if (!check_runtime(&step->control->node->info, sandbox->wanted_runtime, why) ||
        !template_resolve(tx, sandbox->org_id, sandbox->template_reference,
                          sandbox->template_digest, why) ||
        !template_load(tx, sandbox->org_id, sandbox->template_digest, &manifest, &why->error))
        return false;
    step->spec = (struct machine_spec){.vcpus = sandbox->allocated.vcpus,
                                       .memory_mib = sandbox->allocated.memory_mib,
                                       .disk_mib = sandbox->allocated.disk_mib};
    text_copy(step->spec.rootfs, DIGEST_SIZE, manifest.rootfs);
    return true;
}

/* An update goes on even without its secrets, and denies all: the old policy must not stay. */
static bool plan_egress(struct step *step, struct transaction *tx, const struct sandbox *sandbox)
{
    enum verb verb = step->operation.verb;
    if (verb != VERB_CREATE && verb != VERB_WAKE && verb != VERB_UPDATE)
        return true;
    sandbox_policy_tag(sandbox, step->policy_tag);
    struct error err = {0};
    bool described = egress_describe(step->control, tx, sandbox, &step->egress, &err);
    step->egress_failure = described ? (struct error){0} : err;
    if (described || verb == VERB_UPDATE)
        return true;
    step->operation.refusal.error = err;
    return false;
}

static void plan(struct step *step, struct transaction *tx, struct sandbox *sandbox)
{
    struct operation *operation = &step->operation;
    /* An update has no state of its own, so recovery may have corrected the one it began in. */
    if (operation->state == OPERATION_QUEUED || sandbox->state == SANDBOX_DELETED ||
        operation->verb == VERB_UPDATE) {
        operation->state = OPERATION_RUNNING;
        operation->origin = sandbox->state;
        operation->started_at = clock_wall_ms();
    }
    step->transition = lifecycle_transition(operation->origin, operation->verb);
    text_copy(step->machine_id, ID_SIZE, sandbox->machine_id);
    if (!step->transition.after)
        /* It was accepted while the sandbox still read `deleting`. */
        refusal_set_not_running(&operation->refusal, operation->origin == SANDBOX_DELETED
                                                         ? SANDBOX_DELETING
                                                         : operation->origin);
    else if (!step->transition.during)
        step->succeeded = operation->already_done = true;
    else
        step->calls_node = (operation->verb != VERB_CREATE || plan_machine(step, tx, sandbox)) &&
                           plan_egress(step, tx, sandbox);
}

static bool record_start(struct step *step, struct error *err)
{
    const struct job *job = step->job;
    autosandbox struct sandbox sandbox = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(step->control->store, ACCESS_NOTE, &tx, err) ||
        !store_get_operation(&tx, job->org_id, job->operation_id, &step->operation, err) ||
        !load_target(&tx, job, &sandbox, err))
        return false;
    plan(step, &tx, &sandbox);
    if (!step->calls_node)
        return true;
    bool changes = sandbox.state != step->transition.during;
    sandbox.state = step->transition.during;
    sandbox.updated_at = clock_wall_ms();
    if (!store_put_sandbox(&tx, &sandbox, err) ||
        !store_put_operation(&tx, &step->operation, err) || !store_commit(&tx, err))
        return false;
    if (changes)
        watches_notify(&step->control->watches, job->sandbox_id);
    return true;
}

static bool call_node(struct step *step, struct wait wait, struct error *err)
{
    struct node *node = step->control->node;
    const char *id = step->job->sandbox_id;
    struct slice egress = buf_slice(&step->egress);
    switch (step->operation.verb) {
    case VERB_CREATE:
        return node->op->create(node, &step->spec, id + strlen(id) - HOSTNAME_DIGITS, egress,
                                step->machine_id, wait, err);
    case VERB_PAUSE:
        return node->op->pause(node, step->machine_id, wait, err);
    case VERB_SUSPEND:
        return node->op->suspend(node, step->machine_id, wait, err);
    case VERB_WAKE:
        return node->op->wake(node, step->machine_id, egress, wait, err);
    case VERB_DELETE:
        return !step->machine_id[0] || node->op->destroy(node, step->machine_id, err);
    case VERB_UPDATE:
        return node->op->set_egress(node, step->machine_id, egress, wait, err) &&
               (!step->egress_failure.kind ||
                fail(err, ERR_PRECONDITION, "all traffic is denied, as %s",
                     step->egress_failure.text));
    case VERB_COUNT:
        break;
    }
    abort();
}

static void act(struct step *step, struct wait wait)
{
    struct node *node = step->control->node;
    struct error err = {0};
    step->succeeded = call_node(step, wait_within(wait, NODE_CALL_MAX_MS), &err);
    if (step->succeeded)
        return;
    /* A node's "not found" or "invalid" is about its own files, not about the client's request. */
    if (err.kind == ERR_NO_SPACE)
        err.kind = ERR_CAPACITY;
    else if (err.kind != ERR_CAPACITY && err.kind != ERR_CANCELED && err.kind != ERR_PRECONDITION)
        err.kind = ERR_SYSTEM;
    step->operation.refusal.error = err;
    if (step->operation.verb != VERB_CREATE)
        node->op->inspect(node, step->machine_id, &step->status);
}

static void apply_success(const struct step *step, struct sandbox *sandbox)
{
    const struct node_info *node = &step->control->node->info;
    enum sandbox_state origin = step->operation.origin;
    sandbox->state = step->transition.after;
    if (sandbox->state == SANDBOX_RUNNING &&
        (origin == SANDBOX_CREATING || origin == SANDBOX_SUSPENDED)) {
        sandbox->generation++;
        text_copy(sandbox->machine_id, ID_SIZE, step->machine_id);
        text_copy(sandbox->node_id, ID_SIZE, node->id);
        text_copy(sandbox->runtime, WORD_SIZE, node->runtime);
    }
}

static void apply_failure(const struct step *step, struct operation *operation,
                          struct sandbox *sandbox)
{
    struct error *cause = &operation->refusal.error;
    if (operation->verb == VERB_CREATE && sandbox->desired == SANDBOX_DELETED) {
        operation->state = OPERATION_CANCELED;
        operation->refusal = (struct refusal){0};
        error_set(cause, ERR_CANCELED, "the sandbox was deleted before it ran");
        sandbox->state = SANDBOX_DELETING;
    } else if (operation->verb == VERB_CREATE || operation->verb == VERB_DELETE) {
        sandbox->state = SANDBOX_FAILED;
        text_copy(sandbox->failure, ERROR_TEXT_SIZE, cause->text);
        if (operation->verb == VERB_CREATE)
            sandbox->forget_at = clock_wall_ms() + FAILED_CREATE_KEPT_MS;
    } else if (step->calls_node) {
        adopt_status(sandbox, operation->origin, &step->status);
    }
}

static bool holds_quota(const struct sandbox *sandbox)
{
    return sandbox->state != SANDBOX_DELETED && !sandbox->forget_at;
}

/* While a newer policy waits for its own update, the gateway may have the secrets of either. */
static bool release_secrets(const struct step *step, struct transaction *tx,
                            const struct sandbox *sandbox, struct error *err)
{
    if (sandbox->forget_at)
        return store_clear_secret_uses(tx, sandbox, err);
    if (step->operation.verb != VERB_UPDATE)
        return true;
    char tag[DIGEST_SIZE];
    sandbox_policy_tag(sandbox, tag);
    return !text_equal(tag, step->policy_tag) || egress_release_secrets(tx, sandbox, err);
}

static bool update_target(const struct step *step, struct transaction *tx,
                          struct operation *operation, struct sandbox *sandbox, struct error *err)
{
    bool held_quota = holds_quota(sandbox);
    enum sandbox_state before = sandbox->state;
    if (step->succeeded)
        apply_success(step, sandbox);
    else
        apply_failure(step, operation, sandbox);
    if (sandbox->state != before)
        sandbox->updated_at = operation->completed_at;

    int64_t count = 0;
    if (held_quota && !holds_quota(sandbox) &&
        !store_count_sandboxes(tx, sandbox->org_id, -1, &count, err))
        return false;
    if (sandbox->state == SANDBOX_DELETED)
        return store_delete_sandbox(tx, sandbox, err);
    struct operation last;
    size_t backlog = 0;
    if (!store_get_backlog(tx, sandbox->id, &backlog, &last, err))
        return false;
    if (backlog == 1)
        sandbox->desired = sandbox->state;
    return release_secrets(step, tx, sandbox, err) && store_put_sandbox(tx, sandbox, err);
}

static bool record_end(struct step *step, struct error *err)
{
    struct operation operation = step->operation;
    operation.state = step->succeeded ? OPERATION_SUCCEEDED : OPERATION_FAILED;
    operation.completed_at = clock_wall_ms();
    autosandbox struct sandbox sandbox = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(step->control->store, ACCESS_PROMISE, &tx, err) ||
        !load_target(&tx, step->job, &sandbox, err))
        return false;
    if (sandbox.state != SANDBOX_DELETED && !update_target(step, &tx, &operation, &sandbox, err))
        return false;
    operation.outcome = sandbox.state;
    return store_put_operation(&tx, &operation, err) && store_commit(&tx, err);
}

static bool check_machine(struct step *step, struct error *err)
{
    return reconcile(step->control, step->job->org_id, step->job->sandbox_id, err);
}

/* An accepted operation has to end, so a store that fails (a full disk, say) is tried again. */
static bool persist(struct step *step, bool (*record)(struct step *step, struct error *err))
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

static void announce(const struct step *step)
{
    const struct operation *operation = &step->operation;
    struct error err;
    if (!store_sync(step->control->store, &err))
        log_error("%s", err.text);
    watches_notify(&step->control->watches, operation->sandbox_id);
    if (!step->succeeded && step->calls_node && operation->refusal.error.kind != ERR_CANCELED)
        log_warning("%s %s: %s", verb_names[operation->verb], operation->sandbox_id,
                    operation->refusal.error.text);
}

void run_job(void *context, const struct job *job, struct wait wait)
{
    __attribute__((cleanup(step_free))) struct step step = {.control = context, .job = job};
    if (!job->operation_id[0]) {
        persist(&step, check_machine);
        return;
    }
    if (!persist(&step, record_start))
        return;
    if (step.calls_node)
        act(&step, wait);
    bool interrupted = step.calls_node && !step.succeeded && step.control->stopping;
    if (interrupted || !persist(&step, record_end))
        return;
    announce(&step);
    /* A crash that was reported before any record named the machine has found no sandbox. */
    if (step.succeeded && job->verb == VERB_CREATE)
        persist(&step, check_machine);
}
