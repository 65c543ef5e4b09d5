#include "store/charges.h"

#include "base/text.h"
#include "store/query.h"

static struct resources larger_of(struct resources a, struct resources b)
{
    return (struct resources){MAX_OF(a.vcpus, b.vcpus), MAX_OF(a.memory_mib, b.memory_mib)};
}

/* A new size takes effect at the next boot, so until then there has to be room for both. */
static struct resources vm_to_charge(const struct sandbox *sandbox, struct resources held)
{
    const struct resources either = larger_of(sandbox->allocated, sandbox->requested);
    const struct resources booted = resources_or(sandbox->requested, sandbox->allocated);
    const struct resources none = {0};
    bool will_run = sandbox->desired == SANDBOX_RUNNING;
    /* Its VM comes back if its worker does. */
    if (sandbox->stranded && held.vcpus)
        return larger_of(held, sandbox->requested);
    switch (sandbox->state) {
    case SANDBOX_SUSPENDED:
        return will_run ? either : none;
    case SANDBOX_STOPPED:
    case SANDBOX_FAILED:
        return will_run ? booted : none;
    /* These do not tell whether there is a VM, or how large it is. */
    case SANDBOX_RESTORING:
    case SANDBOX_STARTING:
    case SANDBOX_STOPPING:
        if (held.vcpus)
            return larger_of(held, sandbox->requested);
        return will_run ? booted : none;
    case SANDBOX_DELETING:
        return held;
    default:
        return either;
    }
}

struct amounts sandbox_charge(const struct sandbox *sandbox, const struct amounts *so_far)
{
    if (sandbox->forget_at || sandbox->state == SANDBOX_DELETED)
        return (struct amounts){0};
    const struct resources held = {(uint32_t)so_far->of[AMOUNT_VCPUS],
                                   (uint32_t)so_far->of[AMOUNT_MEMORY]};
    const struct resources vm = vm_to_charge(sandbox, held);
    return (struct amounts){
        {1, vm.vcpus, vm.memory_mib, (int64_t)sandbox->allocated.disk_mib * (int64_t)MIB}};
}

int64_t checkpoint_charge(const struct checkpoint *checkpoint)
{
    if (checkpoint->tier == TIER_FORK || checkpoint->state == CHECKPOINT_DISCARDED)
        return 0;
    if (checkpoint->state == CHECKPOINT_READY)
        return checkpoint->size;
    /* Until its size is known, the most that it could be. */
    const struct resources *shape = &checkpoint->resources;
    return ((int64_t)shape->disk_mib + (checkpoint->has_memory ? shape->memory_mib : 0)) *
           (int64_t)MIB;
}

static bool count_change(struct transaction *tx, const char *org_id, const struct amounts *from,
                         const struct amounts *to, struct error *err)
{
    int64_t change[AMOUNT_COUNT];
    for (int i = 0; i < AMOUNT_COUNT; i++)
        change[i] = to->of[i] - from->of[i];
    int was_active = from->of[AMOUNT_SANDBOXES] && from->of[AMOUNT_VCPUS];
    int is_active = to->of[AMOUNT_SANDBOXES] && to->of[AMOUNT_VCPUS];
    return query_run(tx,
                     "UPDATE orgs SET sandbox_count = sandbox_count + $2,"
                     " used_vcpus = used_vcpus + $3, used_memory_mib = used_memory_mib + $4,"
                     " used_storage = used_storage + $5, active_count = active_count + $6"
                     " WHERE id = $1",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_NUMBER(change[AMOUNT_SANDBOXES]),
                                SQL_NUMBER(change[AMOUNT_VCPUS]), SQL_NUMBER(change[AMOUNT_MEMORY]),
                                SQL_NUMBER(change[AMOUNT_STORAGE]),
                                SQL_NUMBER(is_active - was_active)),
                     err);
}

static bool count_storage(struct transaction *tx, const char *org_id, int64_t change,
                          struct error *err)
{
    return count_change(tx, org_id, &(struct amounts){0},
                        &(struct amounts){{[AMOUNT_STORAGE] = change}}, err);
}

static bool same_amounts(const struct amounts *a, const struct amounts *b)
{
    return memcmp(a->of, b->of, sizeof(a->of)) == 0;
}

static bool read_amounts(struct row *row, void *context)
{
    struct amounts *amounts = context;
    for (int i = 0; i < AMOUNT_COUNT; i++)
        amounts->of[i] = row_number(row);
    return true;
}

bool store_get_sandbox_charge(struct transaction *tx, const struct sandbox *sandbox,
                              struct amounts *out, struct error *err)
{
    *out = (struct amounts){0};
    return query_rows(tx,
                      "SELECT charged_count, charged_vcpus, charged_memory_mib, charged_storage"
                      " FROM sandboxes WHERE org_id = $1 AND id = $2",
                      SQL_VALUES(SQL_TEXT(sandbox->org_id), SQL_TEXT(sandbox->id)), read_amounts,
                      out, err);
}

static bool recharge_sandbox(struct transaction *tx, const struct sandbox *sandbox,
                             const struct amounts *from, const struct amounts *to,
                             struct error *err)
{
    return same_amounts(from, to) ||
           (query_run(
                tx,
                "UPDATE sandboxes SET charged_count = $3, charged_vcpus = $4,"
                " charged_memory_mib = $5, charged_storage = $6"
                " WHERE org_id = $1 AND id = $2",
                SQL_VALUES(SQL_TEXT(sandbox->org_id), SQL_TEXT(sandbox->id),
                           SQL_NUMBER(to->of[AMOUNT_SANDBOXES]), SQL_NUMBER(to->of[AMOUNT_VCPUS]),
                           SQL_NUMBER(to->of[AMOUNT_MEMORY]), SQL_NUMBER(to->of[AMOUNT_STORAGE])),
                err) &&
            count_change(tx, sandbox->org_id, from, to, err));
}

bool store_set_sandbox_charge(struct transaction *tx, const struct sandbox *sandbox,
                              const struct amounts *charge, struct error *err)
{
    struct amounts so_far;
    return store_get_sandbox_charge(tx, sandbox, &so_far, err) &&
           recharge_sandbox(tx, sandbox, &so_far, charge, err);
}

bool charge_sandbox(struct transaction *tx, const struct sandbox *sandbox, struct error *err)
{
    struct amounts so_far;
    if (!store_get_sandbox_charge(tx, sandbox, &so_far, err))
        return false;
    const struct amounts charge = sandbox_charge(sandbox, &so_far);
    return recharge_sandbox(tx, sandbox, &so_far, &charge, err);
}

static bool recharge_checkpoint(struct transaction *tx, const char *org_id, const char *id,
                                int64_t charge, struct error *err)
{
    int64_t so_far = 0;
    return query_rows(tx, "SELECT charged_storage FROM checkpoints WHERE org_id = $1 AND id = $2",
                      SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(id)), read_number, &so_far, err) &&
           (charge == so_far ||
            (query_run(tx,
                       "UPDATE checkpoints SET charged_storage = $3 WHERE org_id = $1 AND id = $2",
                       SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(id), SQL_NUMBER(charge)), err) &&
             count_storage(tx, org_id, charge - so_far, err)));
}

bool charge_checkpoint(struct transaction *tx, const struct checkpoint *checkpoint,
                       struct error *err)
{
    return recharge_checkpoint(tx, checkpoint->org_id, checkpoint->id,
                               checkpoint_charge(checkpoint), err);
}

/* `groups` is an object of objects. */
static void add_to_group(json_t *groups, const char *org_id, const char *name)
{
    if (!json_object_get(groups, org_id))
        json_object_set_new(groups, org_id, json_object());
    json_object_set_new(json_object_get(groups, org_id), name, json_true());
}

static bool collect_pair(struct row *row, void *groups)
{
    char org_id[ID_SIZE], name[MAX_OF((int)ID_SIZE, (int)DIGEST_SIZE)];
    ROW_TEXT(row, org_id);
    ROW_TEXT(row, name);
    add_to_group(groups, org_id, name);
    return true;
}

/* Every transaction does this before it commits, so these are its own. */
bool refund_checkpoints(struct transaction *tx, struct error *err)
{
    json_auto_t *owed = json_object();
    if (!query_rows(tx,
                    "SELECT org_id, id FROM checkpoints"
                    " WHERE state = 'discarded' AND charged_storage > 0",
                    SQL_NO_VALUES, collect_pair, owed, err))
        return false;
    const char *org_id = NULL, *id = NULL;
    json_t *ids = NULL, *ignored = NULL;
    json_object_foreach (owed, org_id, ids)
        json_object_foreach (ids, id, ignored)
            if (!recharge_checkpoint(tx, org_id, id, 0, err))
                return false;
    return true;
}

struct build_charge {
    struct amounts so_far;
    bool is_open;
};

static bool read_build_charge(struct row *row, void *context)
{
    struct build_charge *charge = context;
    charge->so_far.of[AMOUNT_VCPUS] = row_number(row);
    charge->so_far.of[AMOUNT_MEMORY] = row_number(row);
    charge->is_open = row_number(row) == 0;
    return true;
}

bool store_charge_build(struct transaction *tx, const char *org_id, const char *id,
                        struct resources shape, struct error *err)
{
    struct build_charge build = {0};
    if (!query_rows(tx,
                    "SELECT charged_vcpus, charged_memory_mib, completed_at FROM builds"
                    " WHERE org_id = $1 AND id = $2",
                    SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(id)), read_build_charge, &build, err))
        return false;
    if (!build.is_open)
        shape = (struct resources){0};
    const struct amounts charge = {{0, shape.vcpus, shape.memory_mib}};
    return same_amounts(&build.so_far, &charge) ||
           (query_run(tx,
                      "UPDATE builds SET charged_vcpus = $3, charged_memory_mib = $4"
                      " WHERE org_id = $1 AND id = $2",
                      SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(id), SQL_NUMBER(shape.vcpus),
                                 SQL_NUMBER(shape.memory_mib)),
                      err) &&
            count_change(tx, org_id, &build.so_far, &charge, err));
}

bool store_charge_blob(struct transaction *tx, const char *org_id, const char *digest, int64_t size,
                       bool *is_new, struct error *err)
{
    uint64_t added = 0;
    if (!query_rows(tx,
                    "INSERT INTO blob_charges (org_id, digest, size) VALUES ($1, $2, $3)"
                    " ON CONFLICT (org_id, digest) DO NOTHING RETURNING 1",
                    SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(digest), SQL_NUMBER(size)), count_row,
                    &added, err))
        return false;
    *is_new = added;
    return !added || count_storage(tx, org_id, size, err);
}

bool store_refund_blob(struct transaction *tx, const char *org_id, const char *digest,
                       struct error *err)
{
    int64_t size = 0;
    return query_rows(tx,
                      "DELETE FROM blob_charges WHERE org_id = $1 AND digest = $2 RETURNING size",
                      SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(digest)), read_number, &size, err) &&
           (!size || count_storage(tx, org_id, -size, err));
}

static bool collect_root(struct row *row, void *groups)
{
    char org_id[ID_SIZE];
    json_auto_t *manifest = NULL;
    ROW_TEXT(row, org_id);
    row_json(row, &manifest);
    const char *rootfs = json_text_at(manifest, "rootfs");
    if (rootfs && digest_valid(rootfs))
        add_to_group(groups, org_id, rootfs);
    return true;
}

/* Leaves each of the two with what the other lacks. */
static void cancel_out(json_t *some, json_t *others)
{
    const char *org_id = NULL, *digest = NULL;
    json_t *digests = NULL, *ignored = NULL;
    void *next = NULL;
    json_object_foreach (some, org_id, digests) {
        json_object_foreach_safe(digests, next, digest, ignored)
        {
            if (json_object_del(json_object_get(others, org_id), digest) == 0)
                json_object_del(digests, digest);
        }
    }
}

bool store_audit_blobs(struct transaction *tx, json_t *unpaid, json_t *unused, struct error *err)
{
    /* The stock templates are the server's, and the only ones that no build has made. */
    json_auto_t *stock = json_object();
    if (!query_rows(tx, "SELECT org_id, digest FROM cache_entries", SQL_NO_VALUES, collect_pair,
                    unpaid, err) ||
        !query_rows(tx, "SELECT org_id, manifest FROM releases WHERE provenance <> 'null'",
                    SQL_NO_VALUES, collect_root, unpaid, err) ||
        !query_rows(tx, "SELECT org_id, manifest FROM releases WHERE provenance = 'null'",
                    SQL_NO_VALUES, collect_root, stock, err) ||
        !query_rows(tx, "SELECT org_id, digest FROM blob_charges", SQL_NO_VALUES, collect_pair,
                    unused, err))
        return false;
    cancel_out(stock, unpaid);
    cancel_out(unpaid, unused);
    return true;
}
