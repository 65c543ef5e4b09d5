#include "control/quota.h"

#include "base/text.h"
#include "control/step.h"

static const struct {
    const char *reason, *name, *unit, *advice;
    int64_t scale;
} quotas[AMOUNT_COUNT] = {
    [AMOUNT_SANDBOXES] = {REASON_QUOTA, "sandboxes", "", "delete a sandbox", 1},
    [AMOUNT_VCPUS] = {REASON_VCPU_QUOTA, "vCPUs", "", "suspend, stop or delete a sandbox", 1},
    [AMOUNT_MEMORY] = {REASON_MEMORY_QUOTA, "memory", " MiB", "suspend, stop or delete a sandbox",
                       1},
    [AMOUNT_STORAGE] = {REASON_STORAGE_QUOTA, "storage", " MiB",
                        "delete a sandbox, a snapshot or a template", MIB},
};

static const struct amounts nothing;

static bool limits_vms(const struct standing *standing)
{
    return standing->quota.of[AMOUNT_VCPUS] != QUOTA_NONE ||
           standing->quota.of[AMOUNT_MEMORY] != QUOTA_NONE;
}

static bool limits_sizes(const struct standing *standing)
{
    return limits_vms(standing) || standing->quota.of[AMOUNT_STORAGE] != QUOTA_NONE;
}

/* Leaves `*out` as it is if no sandbox could come from the reference. */
static bool find_shape(struct transaction *tx, const char *org_id, const char *reference,
                       struct resources asked, struct resources *out, struct error *err)
{
    automanifest struct manifest manifest = {0};
    struct refusal why = {0};
    char digest[DIGEST_SIZE];
    if (template_resolve(tx, org_id, reference, digest, &why) &&
        template_load(tx, org_id, digest, &manifest, &why.error))
        *out = manifest_resources(&manifest, asked);
    if (why.error.kind != ERR_SYSTEM && why.error.kind != ERR_UNAVAILABLE)
        return true;
    *err = why.error;
    return false;
}

static bool add_pool(struct transaction *tx, const struct stored_pool *pool, struct amounts *total,
                     struct error *err)
{
    struct resources shape = {0};
    if (!find_shape(tx, pool->org_id, pool->template_reference, pool->resources, &shape, err))
        return false;
    total->of[AMOUNT_VCPUS] += (int64_t)pool->size * shape.vcpus;
    total->of[AMOUNT_MEMORY] += (int64_t)pool->size * shape.memory_mib;
    return true;
}

/* A pool's shape follows its template's tag, so it has no stored charge. There are only a few. */
static bool add_pools(struct transaction *tx, const char *org_id, const struct stored_pool *only,
                      struct amounts *total, struct error *err)
{
    struct stored_pool pools[STORED_POOLS_MAX];
    size_t count = 0;
    if (!store_list_pools(tx, STORED_POOLS_MAX, pools, &count, err))
        return false;
    for (const struct stored_pool *pool = pools; pool < pools + count; pool++) {
        bool counts =
            text_equal(pool->org_id, org_id) &&
            (!only || (text_equal(pool->template_reference, only->template_reference) &&
                       memcmp(&pool->resources, &only->resources, sizeof(pool->resources)) == 0));
        if (counts && !add_pool(tx, pool, total, err))
            return false;
    }
    return true;
}

static bool load_counters(const struct control *control, struct transaction *tx, const char *org_id,
                          struct standing *out, struct error *err)
{
    if (!store_get_usage(tx, org_id, &out->usage, &out->quota, err))
        return false;
    if (out->quota.of[AMOUNT_SANDBOXES] == QUOTA_NONE && control->max_sandboxes)
        out->quota.of[AMOUNT_SANDBOXES] = control->max_sandboxes;
    return true;
}

bool quota_add_pools(struct transaction *tx, const char *org_id, struct amounts *total,
                     struct error *err)
{
    return add_pools(tx, org_id, NULL, total, err);
}

/* With the pools only where they matter. */
static bool load(const struct control *control, struct transaction *tx, const char *org_id,
                 struct standing *out, struct error *err)
{
    return load_counters(control, tx, org_id, out, err) &&
           (!limits_vms(out) || add_pools(tx, org_id, NULL, &out->usage.used, err));
}

static long long in_units(enum amount amount, int64_t value)
{
    return (value + quotas[amount].scale - 1) / quotas[amount].scale;
}

bool quota_check(const struct standing *standing, enum amount amount, int64_t held, int64_t wanted,
                 struct refusal *why)
{
    int64_t limit = standing->quota.of[amount];
    int64_t others = standing->usage.used.of[amount] - held;
    const char *unit = quotas[amount].unit;
    return limit == QUOTA_NONE || others + wanted <= limit ||
           refuse(why, ERR_LIMIT, quotas[amount].reason,
                  "the organisation's quota of %s has no room for %lld%s: %lld%s of %lld%s are in "
                  "use; %s first",
                  quotas[amount].name, in_units(amount, wanted), unit, in_units(amount, others),
                  unit, in_units(amount, limit), unit, quotas[amount].advice);
}

static bool check_growth(const struct standing *standing, const struct amounts *held,
                         const struct amounts *wanted, struct refusal *why)
{
    for (int i = 0; i < AMOUNT_COUNT; i++)
        if (wanted->of[i] > held->of[i] &&
            !quota_check(standing, i, held->of[i], wanted->of[i], why))
            return false;
    return true;
}

/* Its draft is stored, and so counted already. */
static bool check_checkpoint(const struct standing *standing, const struct checkpoint *draft,
                             struct refusal *why)
{
    int64_t size = checkpoint_charge(draft);
    return quota_check(standing, AMOUNT_STORAGE, size, size, why);
}

static bool may_take_more(const struct operation *operation)
{
    enum verb verb = operation->verb;
    return operation->trigger != TRIGGER_DRAIN &&
           (lifecycle_goal(verb) == SANDBOX_RUNNING || verb == VERB_ROLLBACK ||
            verb == VERB_CHECKPOINT || verb == VERB_UPDATE);
}

bool quota_admit_order(const struct control *control, struct transaction *tx,
                       struct sandbox *sandbox, const struct operation *operation,
                       struct refusal *why)
{
    struct error *err = &why->error;
    const char *org_id = sandbox->org_id;
    struct standing standing;
    if (!may_take_more(operation) || sandbox->desired == SANDBOX_DELETED)
        return true;
    if (!load(control, tx, org_id, &standing, err))
        return false;
    bool is_create = operation->verb == VERB_CREATE;
    if (!limits_sizes(&standing))
        return !is_create || quota_check(&standing, AMOUNT_SANDBOXES, 0, 1, why);
    if (operation->verb == VERB_CHECKPOINT) {
        autocheckpoint struct checkpoint draft = {0};
        return store_get_checkpoint(tx, org_id, operation->checkpoint_id, &draft, err) &&
               check_checkpoint(&standing, &draft, why);
    }
    struct amounts held;
    if (is_create && !operation->checkpoint_id[0] &&
        !find_shape(tx, org_id, sandbox->template_reference, sandbox->requested,
                    &sandbox->allocated, err))
        return false;
    if (!store_get_sandbox_charge(tx, sandbox, &held, err))
        return false;
    /* Its JSON is borrowed. */
    struct sandbox bound = *sandbox;
    if (lifecycle_goal(operation->verb))
        bound.desired = lifecycle_goal(operation->verb);
    const struct amounts wanted = sandbox_charge(&bound, &held);
    return check_growth(&standing, &held, &wanted, why);
}

bool quota_admit_children(const struct control *control, struct transaction *tx,
                          const struct sandbox *source, uint32_t count, struct refusal *why)
{
    const struct sandbox child = {
        .state = SANDBOX_CREATING, .requested = source->requested, .allocated = source->allocated};
    struct amounts wanted = sandbox_charge(&child, &nothing);
    for (int i = 0; i < AMOUNT_COUNT; i++)
        wanted.of[i] *= count;
    struct standing standing;
    return load(control, tx, source->org_id, &standing, &why->error) &&
           check_growth(&standing, &nothing, &wanted, why);
}

/* What the sandbox is charged once the operation has given it a VM. */
static struct amounts charge_after(const struct step *step, const struct sandbox *sandbox)
{
    const struct operation *operation = &step->operation;
    bool restores = operation->memory && step->checkpoint.has_memory;
    bool boots = operation->origin == SANDBOX_STOPPED || operation->origin == SANDBOX_FAILED ||
                 operation->verb == VERB_ROLLBACK;
    struct sandbox running = {.state = SANDBOX_RUNNING, .requested = sandbox->requested};
    running.allocated = restores ? step->checkpoint.resources
                        : boots  ? resources_or(sandbox->requested, sandbox->allocated)
                                 : sandbox->allocated;
    running.allocated.disk_mib = sandbox->allocated.disk_mib;
    return sandbox_charge(&running, &nothing);
}

/*
 * The acceptance cannot settle it: a tag may have moved since, a snapshot has a shape of its own,
 * and a wake with a suspend queued behind it has given up its room.
 */
bool quota_admit_step(struct step *step, struct transaction *tx, const struct sandbox *sandbox)
{
    struct operation *operation = &step->operation;
    struct refusal *why = &operation->refusal;
    enum verb verb = operation->verb;
    bool had_vm = operation->origin == SANDBOX_RUNNING || operation->origin == SANDBOX_PAUSED;
    bool makes_vm = verb == VERB_ROLLBACK ? step->transition.after == SANDBOX_RUNNING
                                          : !had_vm && lifecycle_goal(verb) == SANDBOX_RUNNING;
    bool is_periodic = verb == VERB_CHECKPOINT && step->checkpoint.tier == TIER_PERIODIC;
    bool is_exempt = step->repeated || !may_take_more(operation);
    struct standing standing;
    struct amounts held;
    if (!makes_vm && !is_periodic)
        return true;
    if (!load(step->control, tx, sandbox->org_id, &standing, &why->error))
        return false;
    if (is_periodic)
        return is_exempt || check_checkpoint(&standing, &step->checkpoint, why);
    if (!store_get_sandbox_charge(tx, sandbox, &held, &why->error))
        return false;
    struct amounts wanted = charge_after(step, sandbox);
    /* The old VM goes on if this fails. */
    for (int i = AMOUNT_VCPUS; i <= AMOUNT_MEMORY && had_vm; i++)
        wanted.of[i] = MAX_OF(wanted.of[i], held.of[i]);
    for (int i = AMOUNT_VCPUS; i <= AMOUNT_MEMORY && !is_exempt && !had_vm; i++)
        if (!quota_check(&standing, i, held.of[i], wanted.of[i], why))
            return false;
    return (is_exempt || check_growth(&standing, &held, &wanted, why)) &&
           store_set_sandbox_charge(tx, sandbox, &wanted, &why->error);
}

bool quota_admit_pool(const struct control *control, struct transaction *tx,
                      const struct stored_pool *pool, struct refusal *why)
{
    struct error *err = &why->error;
    struct amounts held = {0}, wanted = {0};
    struct standing standing;
    return load(control, tx, pool->org_id, &standing, err) &&
           add_pools(tx, pool->org_id, pool, &held, err) && add_pool(tx, pool, &wanted, err) &&
           check_growth(&standing, &held, &wanted, why);
}

bool quota_check_pools(const struct control *control, struct transaction *tx, const char *org_id,
                       struct refusal *why)
{
    struct amounts pools = {0};
    struct standing standing;
    return load_counters(control, tx, org_id, &standing, &why->error) &&
           (!limits_vms(&standing) || (add_pools(tx, org_id, NULL, &pools, &why->error) &&
                                       check_growth(&standing, &nothing, &pools, why)));
}

bool quota_hold_for_build(struct control *control, const struct build *build,
                          struct resources shape, struct error *err)
{
    const struct amounts wanted = {{0, shape.vcpus, shape.memory_mib}};
    struct standing standing;
    struct refusal why = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_NOTE, build->org_id, &tx, err) ||
        !store_charge_build(&tx, build->org_id, build->id, (struct resources){0}, err) ||
        !load(control, &tx, build->org_id, &standing, err))
        return false;
    if (!check_growth(&standing, &nothing, &wanted, &why))
        return fail(err, why.error.kind, "%s", why.error.text);
    return store_charge_build(&tx, build->org_id, build->id, shape, err) && store_commit(&tx, err);
}
