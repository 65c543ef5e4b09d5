/* Uploads, the build cache and templates, as storage. */
#include "control/cluster/objects.h"
#include "control/quota.h"

bool quota_check_storage(const struct library *library, const char *org_id, uint64_t size,
                         struct refusal *why)
{
    struct standing standing;
    autorollback struct transaction tx = {0};
    return store_begin(library->store, ACCESS_READ, &tx, &why->error) &&
           store_get_usage(&tx, org_id, &standing.usage, &standing.quota, &why->error) &&
           quota_check(&standing, AMOUNT_STORAGE, 0, (int64_t)size, why);
}

/* `*size` is 0 for one that is gone. A member of a cluster need not have the file. */
static bool find_size(const struct library *library, struct transaction *tx, const char *digest,
                      int64_t *size, struct error *err)
{
    struct stored_object object = {0};
    struct error lookup = {0};
    uint64_t found = 0;
    if (!blob_size(library->folder, digest, &found) && library->bucket &&
        !store_find_object(tx, digest, &object, &lookup) && lookup.kind != ERR_NOT_FOUND) {
        *err = lookup;
        return false;
    }
    *size = found ? (int64_t)found : (int64_t)object.size;
    return true;
}

bool quota_admit_blob(const struct library *library, struct transaction *tx, const char *org_id,
                      const char *digest, struct refusal *why)
{
    struct error *err = &why->error;
    struct standing standing;
    int64_t size = 0;
    bool is_new = false;
    return find_size(library, tx, digest, &size, err) &&
           store_get_usage(tx, org_id, &standing.usage, &standing.quota, err) &&
           store_charge_blob(tx, org_id, digest, size, &is_new, err) &&
           (!is_new || quota_check(&standing, AMOUNT_STORAGE, 0, size, why));
}

/* With ACCESS_READ, it only sets `*needed`. */
static bool settle(const struct library *library, enum access access, bool *needed,
                   struct error *err)
{
    json_auto_t *unpaid = json_object();
    json_auto_t *unused = json_object();
    autorollback struct transaction tx = {0};
    if (!store_begin(library->store, access, &tx, err) ||
        !store_audit_blobs(&tx, unpaid, unused, err))
        return false;
    const char *org_id = NULL, *digest = NULL;
    json_t *digests = NULL, *ignored = NULL;
    json_object_foreach (unused, org_id, digests) {
        json_object_foreach (digests, digest, ignored) {
            *needed = true;
            if (access != ACCESS_READ && !store_refund_blob(&tx, org_id, digest, err))
                return false;
        }
    }
    json_object_foreach (unpaid, org_id, digests) {
        json_object_foreach (digests, digest, ignored) {
            int64_t size = 0;
            if (!find_size(library, &tx, digest, &size, err))
                return false;
            if (!size)
                continue;
            *needed = true;
            if (access != ACCESS_READ &&
                !store_charge_blob(&tx, org_id, digest, size, &(bool){0}, err))
                return false;
        }
    }
    return store_commit(&tx, err);
}

bool quota_settle_blobs(const struct library *library, struct error *err)
{
    bool needed = false;
    return settle(library, ACCESS_READ, &needed, err) &&
           (!needed || settle(library, ACCESS_NOTE, &needed, err));
}
