#include "node/local.h"

#include "base/log.h"
#include "base/trace.h"
#include "node/boot.h"
#include "node/capture.h"
#include "node/imaging.h"
#include "node/jail/egress.h"
#include "node/layout.h"
#include "node/lease.h"
#include "node/machine.h"
#include "node/memories.h"
#include "node/pool.h"
#include "node/stats.h"

#include <stdatomic.h>

#define LOCAL_NODE_ID "local"

struct local_node {
    struct node node; /* first, so that one pointer serves for both */
    struct site site;
    struct blank_disks blanks;
    struct bases bases;
    struct pool pool;
    pthread_mutex_t reclaiming;
    machine_crash_handler *on_crash;
    void *context;
    atomic_uint_fast64_t pool_hits, pool_misses;
};

static struct local_node *local_of(struct node *node)
{
    return (struct local_node *)node;
}

static bool create(struct node *node, const struct tenancy *tenancy, char id[ID_SIZE],
                   struct wait wait, struct error *err)
{
    struct local_node *local = local_of(node);
    struct agent_activation activation = {.hostname = tenancy->hostname,
                                          .restored = true,
                                          .new_gateway = tenancy->spec.startup[0] != 0};
    SPAN("start the VM");
    bool pooled = pool_take(&local->pool, &tenancy->spec, id);
    span_add_text(&enclosing_span, "airlock.pool", pooled ? "hit" : "miss");
    if (pooled) {
        if (machine_claim(&local->site, id, &activation, tenancy->egress, wait, err)) {
            local->pool_hits++;
            return true;
        }
        if (err->kind == ERR_CANCELED)
            return false;
        log_warning("pooled machine %s was of no use: %s", id, err->text);
    }
    local->pool_misses++;
    activation.disk_mib = tenancy->spec.disk_mib;
    return bases_clone(&local->bases, &tenancy->spec, false, id, wait, err) &&
           machine_claim(&local->site, id, &activation, tenancy->egress, wait, err);
}

static bool start_branch(struct node *node, const struct branch *branch,
                         const struct tenancy *tenancy, char id[ID_SIZE], struct wait wait,
                         struct error *err)
{
    return machine_branch(&local_of(node)->site, branch, tenancy, id, wait, err);
}

static bool take_capture(struct node *node, const char *id, struct capture *capture,
                         struct wait wait, struct error *err)
{
    return machine_capture(&local_of(node)->site, id, capture, wait, err);
}

static bool pause_machine(struct node *node, const char *id, struct wait wait, struct error *err)
{
    return machine_pause(&local_of(node)->site, id, wait, err);
}

static bool suspend(struct node *node, const char *id, struct wait wait, struct error *err)
{
    bool suspended = machine_suspend(&local_of(node)->site, id, wait, err);
    pool_retry(&local_of(node)->pool);
    return suspended;
}

static bool wake(struct node *node, const char *id, struct slice egress, struct wait wait,
                 struct error *err)
{
    return machine_wake(&local_of(node)->site, id, egress, wait, err);
}

static bool halt(struct node *node, const char *id, bool flush, struct wait wait, struct error *err)
{
    bool halted = machine_halt(&local_of(node)->site, id, flush, wait, err);
    pool_retry(&local_of(node)->pool);
    return halted;
}

static bool boot(struct node *node, const char *id, const struct tenancy *tenancy, struct wait wait,
                 struct error *err)
{
    return machine_boot(&local_of(node)->site, id, tenancy, wait, err);
}

static bool destroy(struct node *node, const char *id, struct error *err)
{
    bool destroyed = machine_destroy(&local_of(node)->site, id, err);
    pool_retry(&local_of(node)->pool);
    return destroyed;
}

static void inspect(struct node *node, const char *id, struct machine_status *out)
{
    machine_inspect(&local_of(node)->site, id, out);
}

static bool is_paused(struct node *node, const char *id)
{
    (void)node;
    return machine_is_paused(id);
}

static void usage(struct node *node, struct node_usage *out)
{
    struct local_node *local = local_of(node);
    struct admission *admission = &local->site.fleet.admission;
    *out = (struct node_usage){.memory_capacity_mib = admission->capacity_mib,
                               .memory_reserved_mib = admission_reserved_mib(admission),
                               .pool_hits = local->pool_hits,
                               .pool_misses = local->pool_misses};
    pool_count(&local->pool, &out->pool_target, &out->pool_ready);
}

static uint64_t count_denials(struct node *node)
{
    return gateways_count_denials(&local_of(node)->site.fleet.gateways);
}

static bool measure(struct node *node, const char *id, struct machine_stats *out, struct wait wait,
                    struct error *err)
{
    return stats_gather(&local_of(node)->site.fleet, id, out, wait, err);
}

static void inspect_template(struct node *node, const struct machine_spec *spec,
                             struct template_usage *out)
{
    bases_describe(&local_of(node)->bases, spec, out);
}

static bool prepare(struct node *node, const struct machine_spec *spec,
                    const struct boot_listener *listener, struct wait wait, struct error *err)
{
    return bases_prepare(&local_of(node)->bases, spec, listener, wait, err);
}

static void forget_blob(struct node *node, const char *digest)
{
    bases_forget(&local_of(node)->bases, digest);
}

static void set_supplier(struct node *node, struct blob_supplier supplier)
{
    local_of(node)->site.supplier = supplier;
}

static bool list_blobs(struct node *node, struct names *digests, struct error *err)
{
    const struct manifest *host = &local_of(node)->site.host;
    names_add(digests, host->kernel);
    names_add(digests, host->initramfs);
    if (host->modules[0])
        names_add(digests, host->modules);
    return machines_list_blobs(digests, err);
}

static bool open_parts(struct node *node, const char *id, struct machine_parts *out,
                       struct error *err)
{
    struct site *site = &local_of(node)->site;
    if (fleet_is_live(&site->fleet, id))
        return fail(err, ERR_CONFLICT, "%s cannot be copied while it has a VM", id);
    if (!machine_open_parts(site->machines, id, out, err))
        return false;
    if (out->base_id[0])
        memory_keep(out->base_id, id);
    return true;
}

static bool receive_memory(struct node *node, const char *base_id, const struct file_source *source,
                           struct error *err)
{
    return memory_receive(local_of(node)->site.machines, base_id, source, err);
}

static bool receive(struct node *node, const char *id, const char *base_id,
                    const struct file_source *source, struct error *err)
{
    return machine_receive(local_of(node)->site.machines, id, base_id, source, err);
}

static void drop_memories(struct node *node, bool short_of_room)
{
    (void)node;
    memories_drop(short_of_room);
}

static bool set_egress(struct node *node, const char *id, struct slice egress, struct wait wait,
                       struct error *err)
{
    (void)wait;
    return gateways_configure(&local_of(node)->site.fleet.gateways, id, egress, err);
}

static bool read_decisions(struct node *node, const char *id, uint64_t after, size_t limit,
                           json_t **out, struct wait wait, struct error *err)
{
    (void)node;
    return gateways_read_decisions(id, after, limit, out, wait, err);
}

static bool dial(struct node *node, const char *id, struct guest_link *out, struct wait wait,
                 struct error *err)
{
    if (!fleet_dial(&local_of(node)->site.fleet, id, out, wait, err))
        return false;
    out->node = node;
    return true;
}

static void hang_up(struct node *node, struct guest_link *link)
{
    fleet_hang_up(&local_of(node)->site.fleet, link);
}

static bool start_imager(struct node *node, const json_t *bounds, int *socket, struct wait wait,
                         struct error *err)
{
    struct site *site = &local_of(node)->site;
    return imaging_start(&site->fleet.gateways.dialling, &site->trust, bounds, socket, wait, err);
}

static void report_crash(void *context, const char *id)
{
    struct local_node *local = context;
    if (pool_forget(&local->pool, id))
        return;
    pool_retry(&local->pool);
    local->on_crash(local->context, id);
}

static bool reclaim(void *context)
{
    struct local_node *local = context;
    /* Whoever had to wait may find room now, even if the pool has nothing more to give. */
    bool waited = pthread_mutex_trylock(&local->reclaiming) != 0;
    if (waited)
        pthread_mutex_lock(&local->reclaiming);
    bool freed = pool_yield(&local->pool);
    pthread_mutex_unlock(&local->reclaiming);
    return freed || waited;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool recover(struct site *site, const struct names *wanted, struct error *err)
{
    autonames struct names present = {0};
    if (!folder_list(site->machines, &present, err))
        return false;
    autofree char **sorted = must_alloc(wanted->count * sizeof(char *));
    for (size_t i = 0; i < wanted->count; i++)
        sorted[i] = wanted->name[i];
    qsort(sorted, wanted->count, sizeof(char *), compare_names);

    for (size_t i = 0; i < present.count; i++) {
        const char *id = present.name[i];
        autoclose int folder = -1;
        if (!bsearch(&id, sorted, wanted->count, sizeof(char *), compare_names))
            machine_discard(site, id);
        else if (!file_open(site->machines, id, O_RDONLY | O_DIRECTORY, &folder, err) ||
                 !activation_adopt(site, id, folder, err))
            log_error("adopt %s: %s", id, err->text);
    }
    return true;
}

static bool start(struct node *node, const struct names *machine_ids,
                  machine_crash_handler *on_crash, void *context, struct error *err)
{
    struct local_node *local = local_of(node);
    local->on_crash = on_crash;
    local->context = context;
    return recover(&local->site, machine_ids, err) &&
           bases_open(&local->bases, &local->site, local->blanks, err) &&
           pool_start(&local->pool, &local->bases, err) &&
           fleet_watch(&local->site.fleet, report_crash, local, err);
}

static void set_pool(struct node *node, const struct machine_spec *spec, uint32_t count)
{
    pool_set(&local_of(node)->pool, spec, count);
}

static uint32_t pool_ready(struct node *node, const struct machine_spec *spec)
{
    return pool_count_ready(&local_of(node)->pool, spec);
}

static bool extend_lease(struct node *node, int64_t until_ms, struct error *err)
{
    int lease = local_of(node)->site.lease;
    return lease >= 0 ? lease_write(lease, until_ms, err)
                      : fail(err, ERR_PRECONDITION, "this node is not leased");
}

static void stop(struct node *node)
{
    fleet_stop_watching(&local_of(node)->site.fleet);
    pool_stop(&local_of(node)->pool);
}

static const struct node_operations operations = {
    .create = create,
    .branch = start_branch,
    .capture = take_capture,
    .pause = pause_machine,
    .suspend = suspend,
    .wake = wake,
    .halt = halt,
    .boot = boot,
    .destroy = destroy,
    .inspect = inspect,
    .is_paused = is_paused,
    .usage = usage,
    .count_denials = count_denials,
    .measure = measure,
    .inspect_template = inspect_template,
    .prepare = prepare,
    .forget_blob = forget_blob,
    .set_supplier = set_supplier,
    .list_blobs = list_blobs,
    .open_parts = open_parts,
    .receive_memory = receive_memory,
    .receive = receive,
    .drop_memories = drop_memories,
    .set_egress = set_egress,
    .read_decisions = read_decisions,
    .dial = dial,
    .hang_up = hang_up,
    .start_imager = start_imager,
    .start = start,
    .set_pool = set_pool,
    .pool_ready = pool_ready,
    .extend_lease = extend_lease,
    .stop = stop,
};

bool local_node_open(const struct local_node_options *options, struct node **out, struct error *err)
{
    const struct vmm *vmm = options->vmm;
    struct local_node *local = must_alloc(sizeof(*local));
    *local = (struct local_node){
        .node = {&operations,
                 {options->id ? options->id : LOCAL_NODE_ID, vmm->driver->runtime, vmm->pinned,
                  !vmm->driver->uses_kvm, vmm->driver->overhead_mib + GATEWAY_COUNTED_MIB,
                  vmm->driver->takes_descriptors}},
        .site = {.driver = vmm->driver,
                 .host = manifest_of_host(vmm, options->kernel, options->initramfs),
                 .rates = options->rates,
                 .trust = {.origin_roots = -1},
                 .machines = -1,
                 .lease = -1,
                 .bounds = &local->node.bounds,
                 .reclaim = reclaim,
                 .context = local},
        .blanks = options->blanks,
        .bases = {.folder = -1},
        .reclaiming = PTHREAD_MUTEX_INITIALIZER,
    };
    struct site *site = &local->site;
    if (!fleet_open(&site->fleet, options->launcher, options->capacity_mib, err) ||
        !folder_open(AT_FDCWD, MACHINES_FOLDER, PRIVATE_FOLDER, &site->machines, err) ||
        (options->leased && !lease_open(&site->lease, err)) ||
        !trust_open(&site->trust, options->guest_root, options->upstream_roots, err) ||
        !gateways_open(&site->fleet.gateways, options->launcher, &site->trust, options->dialler,
                       err)) {
        local_node_close(&local->node);
        return false;
    }
    text_copy(site->host.modules, sizeof(site->host.modules), options->modules);
    digest_bytes(site->host.authority, text_slice(site->trust.root.certificate));
    local->node.info.traits = manifest_traits(&site->host);
    site->exact_holes = host_has_exact_holes(site->machines);
    *out = &local->node;
    return true;
}

void local_node_close(struct node *node)
{
    struct local_node *local = local_of(node);
    if (!local)
        return;
    stop(node);
    bases_close(&local->bases);
    gateways_close(&local->site.fleet.gateways);
    fleet_close(&local->site.fleet);
    trust_close(&local->site.trust);
    fd_drop(&local->site.machines);
    fd_drop(&local->site.lease);
    free(local);
}
