#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/checkpoints.h"
#include "control/lifecycle.h"
#include "control/submit.h"
#include "store/sharing.h"

enum {
    /* A review that has not moved the time by then was lost, or is still waiting its turn. */
    REVIEW_AGAIN_MS = 10 * 1000,
    /* Due times are on the wall clock, which may be set while we sleep. */
    SLEEP_MAX_MS = 60 * 1000,
    /* A sandbox in use, under a stage of a millisecond, would otherwise keep a core busy. */
    REVIEW_GAP_MS = 100,
    SAMPLE_WAIT_MS = 5 * 1000,
};

/* The thread's transaction is on the whole store, so it waits for the one that set this time. */
void timekeeper_expect(struct timekeeper *timekeeper, int64_t due_at)
{
    int64_t wakes_at = timekeeper->wakes_at;
    if (wakes_at && wakes_at <= due_at)
        return;
    timekeeper->wakes_at = due_at;
    event_raise(timekeeper->event);
}

void timekeeper_announce(struct control *control, int64_t due_at)
{
    char text[sizeof("9223372036854775807")];
    text_format(text, sizeof(text), "%lld", (long long)due_at);
    store_broadcast(control->store, TOPIC_DUE, text);
    timekeeper_expect(&control->timekeeper, due_at);
}

void timekeeper_schedule(struct control *control, struct sandbox *sandbox, int64_t not_before)
{
    int64_t due_at = sandbox->desired == SANDBOX_DELETED ? 0 : idle_next_time(sandbox);
    int64_t delete_at = idle_delete_time(sandbox);
    /* The end of a lifetime is put off only if that is what failed. */
    if (delete_at > clock_wall_ms())
        not_before = MIN_OF(not_before, delete_at);
    sandbox->clocks.due_at = due_at = due_at ? MAX_OF(due_at, not_before) : 0;
    /* Every timekeeper looks again before any later time. */
    if (!due_at || due_at > clock_wall_ms() + 2 * (int64_t)SLEEP_MAX_MS)
        return;
    if (is_own_node(control, sandbox->node_id))
        timekeeper_expect(&control->timekeeper, due_at);
    else
        timekeeper_announce(control, due_at);
}

struct sample {
    bool taken, answered;
    struct guest_use use;
};

static struct sample take_sample(struct control *control, const struct job *job, struct wait wait)
{
    autosandbox struct sandbox sandbox = {0};
    struct machine_stats stats = {0};
    struct error err;
    if (!load_sandbox(control, job->org_id, job->sandbox_id, &sandbox, &err) ||
        !is_own_node(control, sandbox.node_id) || !idle_sample_time(&sandbox) ||
        sandbox.clocks.sampled_at > clock_wall_ms())
        return (struct sample){0};
    bool answered = control->node->op->measure(control->node, sandbox.machine_id, &stats,
                                               wait_within(wait, SAMPLE_WAIT_MS), &err);
    return (struct sample){
        true, answered, {stats.cpu_usage_usec, stats.network_tx_bytes + stats.network_rx_bytes}};
}

/*
 * The sandbox leaves its state in the transaction that found it idle. A request that comes just
 * then has either kept it awake, or sees it go and can wake it.
 */
static bool begin_at_once(struct control *control, struct transaction *tx, struct sandbox *sandbox,
                          struct operation *operation, struct error *err)
{
    if (operation->verb == VERB_CHECKPOINT &&
        !checkpoint_draft(tx, sandbox, TIER_PERIODIC, NULL, NULL, operation, err))
        return false;
    operation->state = OPERATION_RUNNING;
    operation->origin = sandbox->state;
    operation->started_at = sandbox->updated_at = operation->created_at;
    sandbox->state = lifecycle_transition(sandbox->state, operation->verb).during;
    return submit_record(control, tx, sandbox, operation, err);
}

static bool review(struct control *control, const struct job *job, const struct sample *sample,
                   struct error *err)
{
    autosandbox struct sandbox sandbox = {0};
    struct operation operation = {0};
    size_t backlog = 0;
    HOLD(submit_mutex_of(control, job->org_id));
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, access_until_restart(control), job->org_id, &tx, err) ||
        !store_get_sandbox(&tx, job->org_id, job->sandbox_id, &sandbox, err) ||
        !store_get_backlog(&tx, job->sandbox_id, &backlog, &operation, err))
        return err->kind == ERR_NOT_FOUND;
    /* It has moved, and only its worker knows whether it is in use. */
    if (!is_own_node(control, sandbox.node_id) && sandbox.node_id[0] && !sandbox.stranded)
        return true;
    int64_t now = clock_wall_ms();
    if (sample->taken)
        idle_take_sample(&sandbox.clocks, sample->answered ? &sample->use : NULL, now);
    if (watches_count_uses(&control->watches, sandbox.id, USE_ACCESS))
        sandbox.clocks.accessed_at = now;
    if (watches_count_uses(&control->watches, sandbox.id, USE_COMMAND))
        sandbox.clocks.commanded_at = now;

    enum verb verb = VERB_COUNT;
    enum trigger trigger = TRIGGER_REQUEST;
    if (sandbox.desired == SANDBOX_DELETED || !idle_due(&sandbox, now, &verb, &trigger)) {
        timekeeper_schedule(control, &sandbox, now + REVIEW_GAP_MS);
        return store_put_clocks(&tx, &sandbox, err) && store_commit(&tx, err);
    }
    /* The end of each waiting operation sets the time anew. */
    if (backlog && trigger != TRIGGER_LIFETIME)
        return true;
    operation = operation_after(&operation, &sandbox, verb);
    operation.trigger = trigger;
    if (!(backlog ? submit_record(control, &tx, &sandbox, &operation, err)
                  : begin_at_once(control, &tx, &sandbox, &operation, err)) ||
        !store_commit(&tx, err))
        return false;
    submit_queue(control, &operation);
    return true;
}

void timekeeper_review(struct control *control, const struct job *job, struct wait wait)
{
    const struct sample sample = take_sample(control, job, wait);
    struct error err;
    if (!control->stopping && !review(control, job, &sample, &err))
        log_warning("apply the idle policy of %s: %s", job->sandbox_id, err.text);
}

static void queue_review(void *scheduler, const char *org_id, const char *sandbox_id)
{
    scheduler_add_for(scheduler, JOB_REVIEW, org_id, sandbox_id);
}

static bool queue_reviews(struct control *control, int64_t *sleep_ms, struct error *err)
{
    struct timekeeper *timekeeper = &control->timekeeper;
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_NOTE, &tx, err))
        return false;
    int64_t now = clock_wall_ms();
    event_clear(timekeeper->event);
    int64_t next_at = 0;
    if (!store_claim_due(&tx, control->node->info.id, now, now + REVIEW_AGAIN_MS, queue_review,
                         control->scheduler, &next_at, err))
        return false;
    timekeeper->wakes_at = next_at;
    *sleep_ms = next_at ? MIN_OF(next_at - now, SLEEP_MAX_MS) : SLEEP_MAX_MS;
    return store_commit(&tx, err);
}

static void *keep_time(void *argument)
{
    struct control *control = argument;
    struct error err;
    while (!control->stopping) {
        int64_t sleep_ms = 0;
        if (!queue_reviews(control, &sleep_ms, &err)) {
            log_warning("find the sandboxes that are due: %s", err.text);
            sleep_ms = REVIEW_AGAIN_MS;
        }
        IGNORE(wait_fd(control->timekeeper.event, POLLIN,
                       wait_within(wait_until_canceled(control->stop_fd), MAX_OF(sleep_ms, 0)),
                       &err));
    }
    return NULL;
}

/* A stream that the last server's death cut was in use until then, and may be about to resume. */
static bool end_earlier_uses(struct control *control, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_NOTE, &tx, err) &&
           store_end_uses(&tx, control->node->info.id, clock_wall_ms(), err) &&
           store_commit(&tx, err);
}

bool timekeeper_start(struct control *control, struct error *err)
{
    struct timekeeper *timekeeper = &control->timekeeper;
    if (!end_earlier_uses(control, err))
        return false;
    errno = pthread_create(&timekeeper->thread, NULL, keep_time, control);
    timekeeper->started = errno == 0;
    return timekeeper->started || fail_errno(err, "start the timekeeper");
}

void timekeeper_stop(struct timekeeper *timekeeper)
{
    if (timekeeper->started)
        pthread_join(timekeeper->thread, NULL);
}
