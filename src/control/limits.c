#include "control/limits.h"

#include "base/text.h"
#include "control/deliveries.h"
#include "control/quota.h"
#include "control/submit.h"
#include "gateway/bounds.h"

void limits_free(struct limits *limits)
{
    json_decref(pointer_move(&limits->bounds));
}

bool normalise_bounds(const json_t *bounds, json_t **out, struct policy_flaw *flaw,
                      struct error *err)
{
    autobounds struct bounds parsed = {0};
    struct policy_fault fault = {0};
    if (bounds_parse(bounds, &parsed, &fault, err)) {
        *out = json_incref(parsed.json);
        return true;
    }
    text_copy(flaw->field, sizeof(flaw->field), fault.field);
    flaw->shape = fault.shape;
    return false;
}

static bool load_limits(struct transaction *tx, const char *org_id, struct limits *out,
                        struct error *err)
{
    return store_get_usage(tx, org_id, &out->usage, &out->quota, err) &&
           store_get_bounds(tx, org_id, &out->bounds, err);
}

bool control_get_limits(struct control *control, const char *org_id, struct limits *out,
                        struct error *err)
{
    out->default_sandboxes = control->max_sandboxes;
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           load_limits(&tx, org_id, out, err) &&
           quota_add_pools(&tx, org_id, &out->usage.used, err) && store_commit(&tx, err) &&
           store_sync(control->store, err);
}

/* A request that changes nothing may repeat one that ran out of time, so it waits as well. */
static bool changes_only_quota(const struct limits *old, const struct limits *new)
{
    return json_equal(old->bounds, new->bounds ? new->bounds : json_null()) &&
           memcmp(old->quota.of, new->quota.of, sizeof(old->quota.of)) != 0;
}

static bool record_limits(struct control *control, const char *org_id, const struct limits *limits,
                          struct deliveries *deliveries, struct error *err)
{
    autolimits struct limits old = {0};
    json_auto_t *active = json_array();
    HOLD(submit_mutex_of(control, org_id));
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, org_id, &tx, err) ||
        !load_limits(&tx, org_id, &old, err) ||
        !store_put_quota(&tx, org_id, &limits->quota, err) ||
        !store_put_bounds(&tx, org_id, limits->bounds, err) ||
        (!changes_only_quota(&old, limits) &&
         !store_list_active_sandboxes(&tx, org_id, active, err)) ||
        !deliveries_plan(&tx, org_id, active, deliveries, err) || !store_commit(&tx, err))
        return false;
    deliveries_queue(control, deliveries);
    return true;
}

bool control_set_limits(struct control *control, const char *org_id, const struct limits *limits,
                        struct wait wait, struct error *err)
{
    autodeliveries struct deliveries deliveries = {0};
    return record_limits(control, org_id, limits, &deliveries, err) &&
           store_sync(control->store, err) && pools_follow_tags(control->pools, err) &&
           deliveries_await(control, &deliveries, "the change", wait, err);
}
