/*
 * What a worker does unasked with the sandboxes that it holds: it sends to the bucket those that
 * came to rest by accident, drops the copies that it has cached for long, and in a drain gets rid
 * of them all.
 */
#include "base/clock.h"
#include "base/log.h"
#include "control/cluster/archive.h"
#include "control/cluster/member.h"
#include "control/cluster/placement.h"
#include "control/cluster/steps.h"
#include "control/submit.h"

enum {
    UPKEEP_GAP_MS = 60 * 1000,
    DRAIN_GAP_MS = 500,
    MOVE_AGAIN_MS = 10 * 1000,
    MOVES_MAX = 8, /* at once, so that no sandbox stands still in a queue */
    CACHED_SANDBOX_KEPT_MS = HOUR_MS,
    SHED_MAX_MS = 10 * 60 * 1000,
};

static bool has_vm(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_RUNNING || sandbox->state == SANDBOX_PAUSED;
}

static bool is_at_rest(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_SUSPENDED || sandbox->state == SANDBOX_STOPPED ||
           sandbox->state == SANDBOX_FAILED;
}

static bool is_sheddable(const struct control *control, const struct sandbox *sandbox)
{
    return is_at_rest(sandbox) && !sandbox->stranded &&
           text_equal(sandbox->node_id, control->node->info.id);
}

static bool record_shedding(struct control *control, const struct sandbox *before,
                            const char *archive_id, bool *shed, struct error *err)
{
    autosandbox struct sandbox sandbox = {0};
    struct operation last;
    size_t backlog = 0;
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, before->org_id, &tx, err) ||
        !store_get_sandbox(&tx, before->org_id, before->id, &sandbox, err) ||
        !store_get_backlog(&tx, sandbox.id, &backlog, &last, err))
        return false;
    /* An operation that has come meanwhile was sent here for the copy's sake. */
    *shed = !backlog;
    if (*shed)
        sandbox.node_id[0] = sandbox.machine_id[0] = 0;
    return (!archive_id[0] || sandbox_adopt_archive(&tx, &sandbox, archive_id, err)) &&
           store_put_sandbox(&tx, &sandbox, err) && store_commit(&tx, err);
}

static bool shed(struct control *control, const struct job *job, struct wait wait,
                 struct error *err)
{
    struct node *node = control->node;
    autosandbox struct sandbox sandbox = {0};
    struct machine_status status;
    char archive_id[ID_SIZE] = "";
    bool is_shed = false;
    if (!load_sandbox(control, job->org_id, job->sandbox_id, &sandbox, err))
        return err->kind == ERR_NOT_FOUND;
    if (!is_sheddable(control, &sandbox))
        return true;
    node->op->inspect(node, sandbox.machine_id, &status);
    bool saves = !sandbox.archived && status.state != MACHINE_MISSING;
    /* A delete that failed may have left its VM. */
    if ((status.state == MACHINE_LIVE &&
         !node->op->halt(node, sandbox.machine_id, false, wait, err)) ||
        (saves &&
         !archive_save(control, sandbox.org_id, sandbox.machine_id, archive_id, wait, err)) ||
        !record_shedding(control, &sandbox, archive_id, &is_shed, err))
        return false;
    if (is_shed)
        destroy_machine(control, sandbox.machine_id);
    return true;
}

void upkeep_shed(struct control *control, const struct job *job, struct wait wait)
{
    struct error err;
    if (!shed(control, job, wait_within(wait, SHED_MAX_MS), &err) && err.kind != ERR_CANCELED)
        log_warning("leave %s to the bucket, will try again: %s", job->sandbox_id, err.text);
}

static bool prepare_move(struct control *control, struct transaction *tx, const struct order *order,
                         struct sandbox *sandbox, struct operation *operation, struct refusal *why)
{
    (void)order;
    const char *self = control->node->info.id;
    struct placement target;
    if (operation->position > 1 || !has_vm(sandbox) || !text_equal(sandbox->node_id, self))
        return fail(&why->error, ERR_CONFLICT, "it is busy");
    /* A worker that is about to stop has nothing better to offer than a wait in the bucket. */
    if (control->member->leaving)
        return true;
    return placement_choose_like(tx, sandbox, &control->node->info, &target, &why->error) &&
           (target.fits || fail(&why->error, ERR_CAPACITY,
                                "no other worker that can restore its memory has room for it"));
}

struct round {
    struct control *control;
    bool draining, short_of_disk, seeks_crashes;
    int64_t now;
    size_t moving;
    struct names org_ids, sandbox_ids; /* to move */
};

static void round_free(struct round *round)
{
    names_free(&round->org_ids);
    names_free(&round->sandbox_ids);
}

static bool consider(void *context, const struct sandbox *sandbox)
{
    struct round *round = context;
    struct scheduler *scheduler = round->control->scheduler;
    round->moving += sandbox->state == SANDBOX_MIGRATING;
    if (round->seeks_crashes && !is_at_rest(sandbox))
        scheduler_add_for(scheduler, JOB_RECONCILE, sandbox->org_id, sandbox->id);
    if (round->draining && has_vm(sandbox)) {
        names_add(&round->org_ids, sandbox->org_id);
        names_add(&round->sandbox_ids, sandbox->id);
    }
    if (is_sheddable(round->control, sandbox) &&
        (round->draining || round->short_of_disk || !sandbox->archived ||
         round->now - sandbox->updated_at > CACHED_SANDBOX_KEPT_MS))
        scheduler_add_for(scheduler, JOB_SHED, sandbox->org_id, sandbox->id);
    return true;
}

static bool survey(struct round *round, struct error *err)
{
    struct control *control = round->control;
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_list_placed_sandboxes(&tx, control->node->info.id, consider, round, err);
}

/* `tried` has the time of each sandbox's last attempt. */
static void begin_moves(struct round *round, json_t *tried)
{
    for (size_t i = 0; i < round->sandbox_ids.count && round->moving < MOVES_MAX; i++) {
        const char *id = round->sandbox_ids.name[i];
        const json_t *last = json_object_get(tried, id);
        if (last && round->now - json_integer_value(last) < MOVE_AGAIN_MS)
            continue;
        const struct order order = {round->org_ids.name[i], id, VERB_MIGRATE, TRIGGER_DRAIN,
                                    prepare_move};
        struct operation operation;
        struct refusal why = {0};
        if (submit_accept(round->control, &order, NULL, &operation, &why))
            round->moving++;
        else if (why.error.kind == ERR_CONFLICT)
            continue;
        else if (!last)
            log_warning("move %s, will keep trying: %s", id, why.error.text);
        json_object_set_new(tried, id, json_integer(round->now));
    }
}

void upkeep_find_crashes(struct member *member)
{
    member->crash_missed = true;
    event_raise(member->upkeep_event);
}

/* Returns how long it is until the next round. */
static int64_t do_round(struct member *member, json_t *tried)
{
    struct control *control = member->control;
    struct error err;
    __attribute__((cleanup(round_free))) struct round round = {
        control,
        .draining = member->drain != DRAIN_NONE,
        .short_of_disk =
            !file_check_room(control->library.folder, CACHE_YIELDS_BELOW_MIB * MIB, &err),
        .seeks_crashes = atomic_exchange(&member->crash_missed, false),
        .now = clock_wall_ms(),
    };
    captures_expire(member);
    if (!round.draining)
        json_object_clear(tried);
    if (survey(&round, &err)) {
        begin_moves(&round, tried);
        return round.draining ? DRAIN_GAP_MS : UPKEEP_GAP_MS;
    }
    if (round.seeks_crashes)
        member->crash_missed = true;
    if (err.kind == ERR_UNAVAILABLE)
        return MEMBER_RETRY_MS;
    log_warning("list this worker's sandboxes: %s", err.text);
    return UPKEEP_GAP_MS;
}

void *upkeep_run(void *context)
{
    struct member *member = context;
    json_auto_t *tried = json_object();
    while (member_rest(member, member->upkeep_event, do_round(member, tried)))
        continue;
    return NULL;
}
