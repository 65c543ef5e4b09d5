/* What an operator sees of the workers, and asks of them. */
#include "base/clock.h"
#include "control/cluster/member.h"
#include "control/cluster/placement.h"
#include "control/cluster/ranking.h"
#include "control/cluster/report.h"

#include <strings.h>

enum {
    LEAVE_LOOK_MS = 200
};

static bool describe(struct transaction *tx, struct backlogs *backlogs,
                     const struct worker_record *worker, struct worker_status *out,
                     struct error *err)
{
    int64_t builds = 0;
    *out =
        (struct worker_status){worker, report_node(worker->report), report_usage(worker->report)};
    out->node.id = worker->id;
    if (!store_count_sandboxes_on(tx, worker->id, &out->sandboxes, err) ||
        !store_load_backlogs(tx, backlogs, err) ||
        !store_count_builds_on(tx, worker->id, &builds, err))
        return false;
    out->operations = backlog_of(backlogs, worker->id).operations + builds;
    return true;
}

static bool list_own_node(struct control *control, worker_visitor *visit, void *context,
                          struct error *err)
{
    autoworker struct worker_record self = {
        .state = WORKER_READY, .renewed_at = clock_wall_ms(), .report = report_make(control)};
    struct worker_status status;
    text_copy(self.id, ID_SIZE, control->node->info.id);
    gethostname(self.name, sizeof(self.name) - 1);
    autobacklogs struct backlogs backlogs = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !describe(&tx, &backlogs, &self, &status, err))
        return false;
    status.operations = (int64_t)scheduler_load(control->scheduler).jobs;
    visit(context, &status);
    return true;
}

bool control_list_workers(struct control *control, worker_visitor *visit, void *context,
                          struct error *err)
{
    if (!control->cluster)
        return list_own_node(control, visit, context, err);
    autoworkers struct worker_list list = {0};
    autobacklogs struct backlogs backlogs = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) || !store_list_workers(&tx, &list, err))
        return false;
    for (size_t i = 0; i < list.count; i++) {
        struct worker_status status;
        if (!describe(&tx, &backlogs, &list.worker[i], &status, err))
            return false;
        visit(context, &status);
    }
    return true;
}

bool workers_list(struct control *control, struct worker_list *out, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) && store_list_workers(&tx, out, err);
}

bool workers_list_ready(struct control *control, struct worker_list *out, struct error *err)
{
    if (!workers_list(control, out, err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++)
        if (worker_takes_work(&out->worker[i]))
            out->worker[kept++] = out->worker[i];
        else
            worker_free(&out->worker[i]);
    out->count = kept;
    return true;
}

void workers_sum(struct control *control, struct control_status *out)
{
    autoworkers struct worker_list list = {0};
    struct error counted_as_none;
    *out = (struct control_status){.node = {.id = "", .runtime = out->runtime}, .runtime = "none"};
    IGNORE(workers_list_ready(control, &list, &counted_as_none));
    for (size_t i = 0; i < list.count; i++) {
        const struct node_info node = report_node(list.worker[i].report);
        const struct node_usage usage = report_usage(list.worker[i].report);
        if (!out->node.emulated && node.runtime[0])
            text_copy(out->runtime, sizeof(out->runtime), node.runtime);
        out->node.emulated |= node.emulated;
        out->node.copies_memory |= node.copies_memory;
        out->node.machine_overhead_mib =
            MAX_OF(out->node.machine_overhead_mib, node.machine_overhead_mib);
        out->usage.memory_capacity_mib += usage.memory_capacity_mib;
        out->usage.memory_reserved_mib += usage.memory_reserved_mib;
        out->usage.pool_target += usage.pool_target;
        out->usage.pool_ready += usage.pool_ready;
        out->usage.pool_hits += usage.pool_hits;
        out->usage.pool_misses += usage.pool_misses;
    }
}

/* A host that was set up anew has its old name, so of several the one that is not lost counts. */
static bool find_worker(struct transaction *tx, const char *reference, struct worker_list *list,
                        struct worker_record **out, struct error *err)
{
    size_t named = 0, alive = 0;
    if (!store_list_workers(tx, list, err))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        struct worker_record *worker = &list->worker[i];
        if (strcasecmp(worker->id, reference) != 0 && strcasecmp(worker->name, reference) != 0)
            continue;
        if (!named++ || worker->state != WORKER_LOST)
            *out = worker;
        alive += worker->state != WORKER_LOST;
    }
    if (!named)
        return fail(err, ERR_NOT_FOUND, "no such worker; `airlock node ls` lists them");
    return named == 1 || alive == 1 ||
           fail(err, ERR_CONFLICT, "%zu workers have that name: give an id", named);
}

static bool begin_change(struct control *control, struct transaction *tx, struct error *err)
{
    return (control->cluster ||
            fail(err, ERR_PRECONDITION, "this server is a single machine, and has no workers")) &&
           store_begin(control->store, ACCESS_PROMISE, tx, err);
}

bool control_drain_worker(struct control *control, const char *reference, enum drain drain,
                          struct error *err)
{
    autoworkers struct worker_list list = {0};
    struct worker_record *worker = NULL;
    autorollback struct transaction tx = {0};
    if (!begin_change(control, &tx, err) || !find_worker(&tx, reference, &list, &worker, err))
        return false;
    worker->drain = drain ? MAX_OF(drain, worker->drain) : DRAIN_NONE;
    return store_put_worker(&tx, worker, err) && store_notify(&tx, TOPIC_DRAIN, "", err) &&
           (drain ||
            (placement_assign_waiting(&tx, err) && store_notify(&tx, TOPIC_BUILD, "", err))) &&
           store_commit(&tx, err);
}

static bool is_empty(struct control *control, bool *empty, struct error *err)
{
    struct worker_record self = {0};
    struct worker_status status;
    text_copy(self.id, ID_SIZE, control->node->info.id);
    autobacklogs struct backlogs backlogs = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !describe(&tx, &backlogs, &self, &status, err))
        return false;
    *empty = !status.sandboxes && !status.operations;
    return true;
}

bool control_leave(struct control *control, struct wait wait, struct error *err)
{
    if (!control->cluster || !control->node)
        return true;
    bool draining = false, empty = false;
    control->member->leaving = true;
    do {
        draining =
            draining || control_drain_worker(control, control->node->info.id, DRAIN_STOPPING, err);
        if (!(draining && is_empty(control, &empty, err)) && err->kind != ERR_UNAVAILABLE)
            return false;
    } while (!empty && wait_sleep(LEAVE_LOOK_MS, wait, err));
    return empty;
}

bool control_remove_worker(struct control *control, const char *reference, struct error *err)
{
    autoworkers struct worker_list list = {0};
    struct worker_record *worker = NULL;
    struct worker_status status;
    autobacklogs struct backlogs backlogs = {0};
    autorollback struct transaction tx = {0};
    if (!begin_change(control, &tx, err) || !find_worker(&tx, reference, &list, &worker, err) ||
        !describe(&tx, &backlogs, worker, &status, err))
        return false;
    if (worker->state == WORKER_STARTING || worker->state == WORKER_READY)
        return fail(err, ERR_CONFLICT, "the worker runs: drain it, and stop its server");
    if (worker->state == WORKER_AWAY && (status.sandboxes || status.operations))
        return fail(err, ERR_CONFLICT,
                    "the worker has stopped, but still holds sandboxes: start and drain it, or "
                    "wait for the end of its lease");
    return store_delete_worker(&tx, worker->id, err) && store_commit(&tx, err);
}
