#include "control/cluster/placement.h"

#include "control/cluster/ranking.h"
#include "control/gather.h"
#include "node/traits.h"
#include "store/archives.h"
#include "store/checkpoints.h"

/* The worker will find the same fault in the request, and record it. */
static bool is_requests_fault(const struct error *err)
{
    return err->kind != ERR_SYSTEM && err->kind != ERR_UNAVAILABLE;
}

static bool demand_template(struct transaction *tx, const struct sandbox *sandbox,
                            struct demand *out, struct error *err)
{
    automanifest struct manifest manifest = {0};
    char digest[DIGEST_SIZE];
    struct refusal why = {0};
    text_copy(digest, DIGEST_SIZE, sandbox->template_digest);
    if ((!digest[0] &&
         !template_resolve(tx, sandbox->org_id, sandbox->template_reference, digest, &why)) ||
        !template_load(tx, sandbox->org_id, digest, &manifest, &why.error)) {
        *err = why.error;
        return is_requests_fault(err);
    }
    out->spec = manifest_spec(&manifest, out->from_template
                                             ? manifest_resources(&manifest, sandbox->requested)
                                             : sandbox->allocated);
    return true;
}

static bool demand_memory(struct transaction *tx, const struct sandbox *sandbox,
                          const struct operation *operation, struct demand *out, struct error *err)
{
    autocheckpoint struct checkpoint checkpoint = {0};
    autoarchive struct archive archive = {0};
    bool branches = operation->checkpoint_id[0] &&
                    (operation->verb == VERB_CREATE || operation->verb == VERB_ROLLBACK);
    if (branches &&
        !store_get_checkpoint(tx, sandbox->org_id, operation->checkpoint_id, &checkpoint, err))
        return is_requests_fault(err);
    const char *archive_id = branches ? checkpoint.archive_id : sandbox->archive_id;
    if (!archive_id[0] || !operation->memory)
        return true;
    if (!store_get_archive(tx, archive_id, &archive, err))
        return is_requests_fault(err);
    out->restores_memory = json_is_object(archive.needs);
    out->needs = traits_from_json(archive.needs);
    return true;
}

static bool choose(struct transaction *tx, struct backlogs *backlogs, const struct demand *demand,
                   struct placement *out, struct error *err)
{
    autoworkers struct worker_list workers = {0};
    if (!store_list_workers(tx, &workers, err) || !store_load_backlogs(tx, backlogs, err))
        return false;
    autofree struct candidate *candidate = must_alloc((workers.count + 1) * sizeof(*candidate));
    for (size_t i = 0; i < workers.count; i++)
        candidate[i] = (struct candidate){&workers.worker[i],
                                          backlog_of(backlogs, workers.worker[i].id).starts};
    struct choice choice = rank_workers(demand, candidate, workers.count);
    text_copy(out->node_id, ID_SIZE, choice.worker ? choice.worker->id : "");
    out->fits = choice.fits;
    return true;
}

static bool choose_for(struct transaction *tx, struct backlogs *backlogs,
                       const struct sandbox *sandbox, const struct operation *operation,
                       const char *avoided_id, struct placement *out, struct error *err)
{
    struct demand demand = {
        .spec.memory_mib = sandbox->allocated.memory_mib,
        .from_template = operation->verb == VERB_CREATE && !operation->checkpoint_id[0],
        .avoided_id = avoided_id,
    };
    /* A fork is to spread, and not to gather where its template is. */
    return (operation->trigger == TRIGGER_FORK || demand_template(tx, sandbox, &demand, err)) &&
           demand_memory(tx, sandbox, operation, &demand, err) &&
           choose(tx, backlogs, &demand, out, err);
}

bool placement_choose(struct transaction *tx, const struct sandbox *sandbox,
                      const struct operation *operation, const char *avoided_id,
                      struct placement *out, struct error *err)
{
    autobacklogs struct backlogs backlogs = {0};
    return choose_for(tx, &backlogs, sandbox, operation, avoided_id, out, err);
}

bool placement_place(struct transaction *tx, struct backlogs *backlogs,
                     const struct sandbox *sandbox, const struct operation *operation,
                     struct placement *out, struct error *err)
{
    autoworker struct worker_record owner = {.state = WORKER_LOST};
    if (sandbox->stranded && !store_get_worker(tx, sandbox->node_id, &owner, err) &&
        err->kind != ERR_NOT_FOUND)
        return false;
    if (owner.state == WORKER_LOST)
        return choose_for(tx, backlogs, sandbox, operation, NULL, out, err);
    /* It has joined again, and is about to let the old VM go on. */
    *out = (struct placement){.fits = true};
    text_copy(out->node_id, ID_SIZE, owner.id);
    return true;
}

bool placement_choose_like(struct transaction *tx, const struct sandbox *sandbox,
                           const struct node_info *saver, struct placement *out, struct error *err)
{
    const struct demand demand = {.spec.memory_mib = sandbox->allocated.memory_mib,
                                  .restores_memory = true,
                                  .needs = saver->traits,
                                  .avoided_id = saver->id};
    autobacklogs struct backlogs backlogs = {0};
    return choose(tx, &backlogs, &demand, out, err);
}

/* `*placed` is false if no worker takes work. */
static bool assign_queue(struct transaction *tx, const char *sandbox_id, bool *placed,
                         struct error *err)
{
    autosandbox struct sandbox sandbox = {0};
    struct operation head;
    struct placement placement;
    if (!store_get_head(tx, sandbox_id, &head, err))
        return false;
    if (head.node_id[0])
        return true;
    /* What was accepted behind a delete outlasts its sandbox. */
    if ((!store_find_sandbox(tx, sandbox_id, &sandbox, err) && err->kind != ERR_NOT_FOUND) ||
        !placement_choose(tx, &sandbox, &head, NULL, &placement, err))
        return false;
    *placed = placement.node_id[0] != 0;
    return !*placed || store_assign_queue(tx, sandbox_id, placement.node_id, err);
}

bool placement_assign_waiting(struct transaction *tx, struct error *err)
{
    autonames struct names ids = {0};
    bool placed = true;
    bool ok = store_list_assigned(tx, "", gather_target_id, &ids, err);
    for (size_t i = 0; ok && placed && i < ids.count; i++)
        ok = assign_queue(tx, ids.name[i], &placed, err);
    return ok;
}
