/*
 * A worker's hold on its sandboxes. Its own end of a lease counts from before it asks for one, and
 * the others' from after they have seen it, so the VMs stand still before anybody takes them over.
 */
#include "node/lease.h"
#include "base/clock.h"
#include "base/log.h"
#include "control/cluster/member.h"
#include "control/cluster/placement.h"
#include "control/cluster/report.h"

enum {
    RENEWALS_PER_LEASE = 6,
    RENEWAL_GAP_MAX_MS = 2000, /* a renewal also reports the pools, which fill by themselves */
    RENEWAL_GAP_MIN_MS = 100,
};

bool lease_is_held(const struct member *member)
{
    return lease_now_ms() < member->lease_end_ms;
}

static bool add_stranded(void *ids, const struct sandbox *sandbox)
{
    if (sandbox->stranded)
        names_add(ids, sandbox->id);
    return true;
}

/* From here on nobody else may take them over. */
static bool reclaim_stranded(struct transaction *tx, const char *id, struct error *err)
{
    autonames struct names stranded = {0};
    bool ok = store_list_placed_sandboxes(tx, id, add_stranded, &stranded, err);
    for (size_t i = 0; ok && i < stranded.count; i++)
        ok = store_assign_queue(tx, stranded.name[i], id, err);
    return ok;
}

static bool load_or_admit(struct transaction *tx, const char *id, struct worker_record *out,
                          struct error *err)
{
    autoworkers struct worker_list all = {0};
    if (store_get_worker(tx, id, out, err))
        return true;
    text_copy(out->id, ID_SIZE, id);
    return err->kind == ERR_NOT_FOUND && store_list_workers(tx, &all, err) &&
           (all.count < WORKERS_MAX ||
            fail(err, ERR_LIMIT,
                 "the cluster has %d workers, and takes no more: `airlock node rm` those that are "
                 "gone",
                 WORKERS_MAX));
}

bool lease_acquire(struct member *member, struct error *err)
{
    struct control *control = member->control;
    const struct cluster_options *options = control->cluster;
    autoworker struct worker_record self = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_PROMISE, &tx, err) ||
        !load_or_admit(&tx, control->node->info.id, &self, err))
        return false;
    text_copy(self.name, sizeof(self.name), options->name);
    text_copy(self.address, sizeof(self.address), options->address);
    self.state = WORKER_STARTING;
    self.drain = self.drain == DRAIN_ASKED ? DRAIN_ASKED : DRAIN_NONE;
    self.generation++;
    self.renewals++;
    /* The wardens obey the last server's lease until this one first extends it. */
    self.lease_ms = MAX_OF(self.lease_ms, options->lease_ms);
    self.joined_at = self.renewed_at = clock_wall_ms();
    if (!store_put_worker(&tx, &self, err) || !reclaim_stranded(&tx, self.id, err) ||
        !store_commit(&tx, err))
        return false;
    store_set_fence(control->store, self.id, self.generation, options->fenced_event);
    member->recorded_lease_ms = self.lease_ms;
    member->drain = self.drain;
    member->joined = true;
    return true;
}

static bool renew(struct member *member, struct error *err)
{
    struct control *control = member->control;
    struct node *node = control->node;
    HOLD(&member->renewal_mutex);
    bool adopted = member->adopted;
    autoworker struct worker_record self = {.lease_ms = member->recorded_lease_ms,
                                            .renewed_at = clock_wall_ms(),
                                            .report = adopted ? report_make(control) : NULL};
    text_copy(self.id, ID_SIZE, node->info.id);
    int64_t end_ms = lease_now_ms() + control->cluster->lease_ms;
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, "", &tx, err) ||
        !store_renew_worker(&tx, &self, err) || !store_commit(&tx, err))
        return false;
    if (atomic_exchange(&member->drain, self.drain) != self.drain)
        event_raise(member->upkeep_event);
    if (!adopted)
        return true;
    if (!node->op->extend_lease(node, end_ms, err))
        return false;
    member->lease_end_ms = end_ms;
    member->recorded_lease_ms = control->cluster->lease_ms;
    return true;
}

static bool declare(struct control *control, enum worker_state state, struct error *err)
{
    autoworker struct worker_record self = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_PROMISE, &tx, err) ||
        !store_get_worker(&tx, control->node->info.id, &self, err))
        return false;
    self.state = state;
    return store_put_worker(&tx, &self, err) &&
           (state != WORKER_READY || placement_assign_waiting(&tx, err)) && store_commit(&tx, err);
}

bool lease_declare_ready(struct member *member, struct error *err)
{
    member->adopted = true;
    return renew(member, err) && declare(member->control, WORKER_READY, err);
}

void lease_declare_away(struct member *member)
{
    struct error err;
    /* The renewal leaves the next server a whole lease in which to start. */
    if (!(renew(member, &err) && declare(member->control, WORKER_AWAY, &err)) &&
        err.kind != ERR_CANCELED)
        log_warning("tell the cluster that this worker stops: %s", err.text);
}

void *lease_keep(void *context)
{
    struct member *member = context;
    int64_t gap_ms =
        MIN_OF(member->control->cluster->lease_ms / RENEWALS_PER_LEASE, RENEWAL_GAP_MAX_MS);
    bool failing = false;
    while (member_rest(member, -1, RENEWAL_GAP_MIN_MS) &&
           member_rest(member, member->report_event, failing ? MEMBER_RETRY_MS : gap_ms)) {
        struct error err;
        bool renewed = renew(member, &err);
        if (!renewed && !failing)
            log_warning("renew the lease, at whose end the VMs stand still: %s", err.text);
        if (renewed && failing)
            log_info("the lease is renewed");
        failing = !renewed;
    }
    return NULL;
}
