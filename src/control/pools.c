/*
 * The node knows specs, not references, and several references may lead to one spec. So each
 * change works out all pools anew, and the node keeps the sum of those that share a spec. In a
 * cluster every worker keeps each pool.
 */
#include "control/pools.h"

#include "base/log.h"
#include "base/text.h"
#include "control/check.h"
#include "control/cluster/member.h"
#include "control/cluster/report.h"
#include "control/quota.h"
#include "control/template.h"

#define STOCK_REFERENCE "seed:latest"

struct pools {
    struct control *control;
    /* Held from a transaction's start until the node is told, which never waits for a VM. */
    pthread_mutex_t mutex;
    struct stored_pool flag;
    struct pool_list in_force;
};

static bool same_shape(const struct stored_pool *a, const struct stored_pool *b)
{
    return a->resources.vcpus == b->resources.vcpus &&
           a->resources.memory_mib == b->resources.memory_mib &&
           a->resources.disk_mib == b->resources.disk_mib;
}

static bool same_pool(const struct stored_pool *a, const struct stored_pool *b)
{
    return text_equal(a->org_id, b->org_id) &&
           text_equal(a->template_reference, b->template_reference) && same_shape(a, b);
}

static const struct pool_status *find(const struct pool_list *list,
                                      const struct stored_pool *setting)
{
    for (size_t i = 0; i < list->count; i++)
        if (same_pool(&list->pool[i].setting, setting))
            return &list->pool[i];
    return NULL;
}

/* The machines of this pool's spec that the list's first `count` pools ask for. */
static uint32_t wanted_by(const struct pool_list *list, size_t count,
                          const struct pool_status *pool)
{
    uint32_t total = 0;
    for (const struct pool_status *other = list->pool; other < list->pool + count; other++)
        if (other->template_digest[0] && spec_equal(other->spec, pool->spec))
            total += other->setting.size;
    return total;
}

static bool resolve(struct control *control, struct transaction *tx, struct pool_status *pool,
                    struct refusal *why)
{
    const struct stored_pool *setting = &pool->setting;
    const struct resources *shape = &setting->resources;
    struct sandbox_request user = {setting->template_reference, .resources = *shape};
    automanifest struct manifest manifest = {0};
    char digest[DIGEST_SIZE];
    if (!check_sandbox_request(&user, control->min_memory_mib, why) ||
        !template_resolve(tx, setting->org_id, setting->template_reference, digest, why) ||
        !template_load(tx, setting->org_id, digest, &manifest, &why->error))
        return false;
    pool->spec = manifest_spec(&manifest, manifest_resources(&manifest, *shape));
    text_copy(pool->template_digest, DIGEST_SIZE, digest);
    return true;
}

static bool load(struct control *control, struct transaction *tx, const struct stored_pool *flag,
                 struct pool_list *out, struct error *err)
{
    struct stored_pool stored[STORED_POOLS_MAX];
    *out = (struct pool_list){0};
    if (!store_list_pools(tx, STORED_POOLS_MAX, stored, &out->count, err))
        return false;
    for (size_t i = 0; i < out->count; i++)
        out->pool[i].setting = stored[i];
    if (flag->size && !find(out, flag))
        out->pool[out->count++] = (struct pool_status){*flag, .from_flag = true};

    for (struct pool_status *pool = out->pool; pool < out->pool + out->count; pool++) {
        struct refusal why = {0};
        if ((pool->from_flag || quota_check_pools(control, tx, pool->setting.org_id, &why)) &&
            resolve(control, tx, pool, &why))
            continue;
        if (why.error.kind == ERR_SYSTEM || why.error.kind == ERR_UNAVAILABLE) {
            *err = why.error;
            return false;
        }
        log_warning("the pool of %s stays empty: %s", pool->setting.template_reference,
                    why.error.text);
    }
    return true;
}

static void put_in_force(struct pools *pools, const struct pool_list *next)
{
    struct node *node = pools->control->node;
    /* The old ones first, whose memory the new ones may need. */
    const struct pool_list *lists[] = {&pools->in_force, next};
    for (size_t i = 0; node && i < COUNT_OF(lists); i++) {
        for (size_t j = 0; j < lists[i]->count; j++) {
            const struct pool_status *pool = &lists[i]->pool[j];
            if (pool->template_digest[0])
                node->op->set_pool(node, &pool->spec, wanted_by(next, next->count, pool));
        }
    }
    pools->in_force = *next;
}

bool pools_reload(struct pools *pools, struct error *err)
{
    HOLD(&pools->mutex);
    struct pool_list next;
    autorollback struct transaction tx = {0};
    if (!store_begin(pools->control->store, ACCESS_READ, &tx, err) ||
        !load(pools->control, &tx, &pools->flag, &next, err))
        return false;
    store_rollback(&tx);
    put_in_force(pools, &next);
    return true;
}

bool pools_follow_tags(struct pools *pools, struct error *err)
{
    store_broadcast(pools->control->store, TOPIC_POOLS, "");
    return pools_reload(pools, err);
}

void pools_in_force(struct pools *pools, struct pool_list *out)
{
    HOLD(&pools->mutex);
    *out = pools->in_force;
}

bool pools_open(struct control *control, uint32_t stock_size, struct pools **out, struct error *err)
{
    struct pools *pools = must_alloc(sizeof(*pools));
    pools->control = control;
    pthread_mutex_init(&pools->mutex, NULL);
    pools->flag = (struct stored_pool){"", STOCK_REFERENCE, RESOURCES_USUAL, stock_size};
    text_copy(pools->flag.org_id, ID_SIZE, control->default_org_id);
    if (!pools_follow_tags(pools, err)) {
        pools_close(pools);
        return false;
    }
    *out = pools;
    return true;
}

void pools_close(struct pools *pools)
{
    free(pools);
}

/* Of a spec's machines, each pool is credited with those that the earlier ones leave over. */
static uint32_t credit(const struct pool_list *all, const struct pool_status *pool, uint32_t ready)
{
    uint32_t taken = wanted_by(all, (size_t)(pool - all->pool), pool);
    return ready > taken ? MIN_OF(ready - taken, pool->setting.size) : 0;
}

static void count_here(struct pools *pools, struct pool_list *all)
{
    struct node *node = pools->control->node;
    pools_in_force(pools, all);
    for (struct pool_status *pool = all->pool; pool < all->pool + all->count; pool++)
        if (pool->template_digest[0])
            pool->ready = credit(all, pool, node->op->pool_ready(node, &pool->spec));
}

static bool count_on_workers(struct pools *pools, struct pool_list *all, struct error *err)
{
    struct control *control = pools->control;
    autoworkers struct worker_list workers = {0};
    struct stored_pool flag = {"", STOCK_REFERENCE, RESOURCES_USUAL};
    text_copy(flag.org_id, ID_SIZE, control->default_org_id);
    if (!workers_list_ready(control, &workers, err))
        return false;
    for (size_t i = 0; i < workers.count; i++)
        flag.size = MAX_OF(flag.size, report_flag_pool(workers.worker[i].report));
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) || !load(control, &tx, &flag, all, err))
        return false;
    for (struct pool_status *pool = all->pool; pool < all->pool + all->count; pool++)
        for (size_t i = 0; i < workers.count && pool->template_digest[0]; i++)
            pool->ready +=
                credit(all, pool, report_pool_ready(workers.worker[i].report, &pool->spec));
    return true;
}

bool control_list_pools(struct control *control, const struct caller *caller, struct pool_list *out,
                        struct error *err)
{
    struct pool_list all;
    if (!control->cluster)
        count_here(control->pools, &all);
    else if (!count_on_workers(control->pools, &all, err))
        return false;
    out->count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (text_equal(all.pool[i].setting.org_id, caller->org_id))
            out->pool[out->count++] = all.pool[i];
    return true;
}

/* Puts `pool` in its normal form. One that no sandbox could use any more can still be removed. */
static bool identify(struct pools *pools, struct transaction *tx, const char *reference,
                     struct pool_status *pool, struct refusal *why)
{
    struct stored_pool *setting = &pool->setting;
    struct refusal unusable = {0};
    if (!template_normal_reference(reference, "", setting->template_reference, &why->error))
        return false;
    /* Another template's defaults may change with its tag, so they are filled in at each change. */
    if (template_is_stock(setting->template_reference))
        setting->resources = resources_or(setting->resources, RESOURCES_USUAL);
    if (resolve(pools->control, tx, pool, &unusable))
        return template_normal_reference(reference, pool->template_digest,
                                         setting->template_reference, &why->error);
    if (!setting->size && find(&pools->in_force, setting))
        return true;
    *why = unusable;
    return false;
}

/* By the records: another replica may have stored a pool that this one has yet to hear of. */
static bool check_count(struct transaction *tx, const struct stored_pool *setting,
                        struct refusal *why)
{
    struct stored_pool stored[STORED_POOLS_MAX];
    size_t count = 0, others = 0;
    if (!store_list_pools(tx, STORED_POOLS_MAX, stored, &count, &why->error))
        return false;
    for (size_t i = 0; i < count; i++)
        others += !same_pool(&stored[i], setting);
    return !setting->size || others < STORED_POOLS_MAX ||
           refuse(why, ERR_PRECONDITION, REASON_POOL_LIMIT,
                  "this server has %d pools, and takes no more: set the size of one to 0",
                  STORED_POOLS_MAX);
}

static uint64_t memory_needed_mib(const struct node *node, const struct pool_list *list)
{
    uint64_t total = 0;
    for (const struct pool_status *pool = list->pool; pool < list->pool + list->count; pool++) {
        if (!pool->template_digest[0])
            continue;
        /* Pools of one base share its memory, so each adds only what those before it lack. */
        uint32_t before = 0;
        for (const struct pool_status *other = list->pool; other < pool; other++)
            if (other->template_digest[0] &&
                spec_equal(spec_of_base(other->spec), spec_of_base(pool->spec)))
                before += other->setting.size;
        total += node_memory_needed_mib(node, before + pool->setting.size, pool->spec.memory_mib) -
                 node_memory_needed_mib(node, before, pool->spec.memory_mib);
    }
    return total;
}

/* Pools give way to sandboxes, but not to each other. Needing less than before is always fine. */
static bool check_fit(const struct pools *pools, const struct pool_list *next,
                      const struct control_status *host, struct refusal *why)
{
    const struct node node = {.info = host->node};
    uint64_t capacity_mib = host->usage.memory_capacity_mib;
    uint64_t needed = memory_needed_mib(&node, next);
    return needed <= capacity_mib || needed <= memory_needed_mib(&node, &pools->in_force) ||
           refuse(why, ERR_PRECONDITION, REASON_POOL_TOO_LARGE,
                  "with this one the pools would need %lu MiB of memory, and the host has %lu MiB "
                  "for all VMs: make it or another pool smaller",
                  needed, capacity_mib);
}

static bool change(struct pools *pools, const char *reference, const struct control_status *host,
                   struct pool_status *pool, struct refusal *why)
{
    struct error *err = &why->error;
    const struct stored_pool *setting = &pool->setting;
    HOLD(&pools->mutex);
    autorollback struct transaction tx = {0};
    if (!store_begin(pools->control->store, ACCESS_PROMISE, &tx, err) ||
        !identify(pools, &tx, reference, pool, why) || !check_count(&tx, setting, why) ||
        !quota_admit_pool(pools->control, &tx, setting, why))
        return false;
    struct stored_pool flag = pools->flag;
    if (same_pool(&flag, setting))
        flag.size = 0;
    struct pool_list next;
    if (!store_put_pool(&tx, setting, err) || !load(pools->control, &tx, &flag, &next, err) ||
        !check_fit(pools, &next, host, why) || !store_commit(&tx, err))
        return false;
    pools->flag = flag;
    put_in_force(pools, &next);
    store_broadcast(pools->control->store, TOPIC_POOLS, "");
    return true;
}

/* In a cluster, that is the largest worker. */
static bool describe_host(struct control *control, struct control_status *out, struct error *err)
{
    autoworkers struct worker_list workers = {0};
    control_status(control, out);
    if (!control->cluster)
        return true;
    out->usage.memory_capacity_mib = 0;
    if (!workers_list_ready(control, &workers, err))
        return false;
    for (size_t i = 0; i < workers.count; i++)
        out->usage.memory_capacity_mib =
            MAX_OF(out->usage.memory_capacity_mib,
                   report_usage(workers.worker[i].report).memory_capacity_mib);
    return true;
}

bool control_set_pool(struct control *control, const struct caller *caller,
                      const struct pool_request *request, struct pool_status *out,
                      struct refusal *why)
{
    if (request->size > POOL_SIZE_MAX)
        return refuse_field(why, "size", "size must be from 0 to %d", POOL_SIZE_MAX);
    *out =
        (struct pool_status){.setting = {.resources = request->resources, .size = request->size}};
    text_copy(out->setting.org_id, ID_SIZE, caller->org_id);
    struct control_status host;
    struct pool_list list;
    if (!describe_host(control, &host, &why->error) ||
        !change(control->pools, request->template_reference, &host, out, why) ||
        !store_sync(control->store, &why->error) ||
        !control_list_pools(control, caller, &list, &why->error))
        return false;
    const struct pool_status *kept = find(&list, &out->setting);
    out->ready = kept ? kept->ready : 0;
    return true;
}
