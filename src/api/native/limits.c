#include "api/native/limits.h"

#include "api/fields.h"
#include "api/native/call.h"
#include "gateway/bounds.h"

#define QUOTAS "quotas"

enum {
    QUOTA_MAX = INT32_MAX
};

static const struct {
    const char *key, *field;
    int64_t scale;
} amounts[AMOUNT_COUNT] = {
    [AMOUNT_SANDBOXES] = {"sandboxes", QUOTAS ".sandboxes", 1},
    [AMOUNT_VCPUS] = {"vcpu", QUOTAS ".vcpu", 1},
    [AMOUNT_MEMORY] = {"memory_mib", QUOTAS ".memory_mib", 1},
    [AMOUNT_STORAGE] = {"storage_mib", QUOTAS ".storage_mib", MIB},
};

static bool parse_quotas(json_t *quotas, struct amounts *out, struct problem *problem)
{
    const char *keys[AMOUNT_COUNT + 1] = {0};
    for (int i = 0; i < AMOUNT_COUNT; i++) {
        const char *field = amounts[i].field;
        json_int_t value = 0;
        keys[i] = amounts[i].key;
        if (!field_integer(quotas, field, &value, problem))
            return false;
        if (value < 0 || value > QUOTA_MAX)
            return reject_field(problem, STATUS_BAD_REQUEST, field,
                                "%s must be from 0 to %d, or null for no quota", field, QUOTA_MAX);
        out->of[i] = field_at(quotas, field) ? value * amounts[i].scale : QUOTA_NONE;
    }
    return !quotas || fields_only(quotas, QUOTAS, keys, problem);
}

static bool parse_bounds(const json_t *body, json_t **out, struct problem *problem)
{
    json_auto_t *bounds =
        json_pack("{sO* sO*}", BOUNDS_CEILING, json_object_get(body, BOUNDS_CEILING), BOUNDS_RANGES,
                  json_object_get(body, BOUNDS_RANGES));
    return normalise_bounds(bounds, out, &problem->flaw, &problem->why.error) ||
           reject_flaw(problem);
}

bool parse_limits(json_t *body, struct limits *out, struct problem *problem)
{
    /* A misspelt field would lift a limit. The last three are what a GET adds. */
    static const char *const fields[] = {QUOTAS,  BOUNDS_CEILING,      BOUNDS_RANGES, "org_id",
                                         "usage", "default_sandboxes", NULL};
    json_t *quotas = NULL;
    return require_object(body, problem) && fields_only(body, "the body", fields, problem) &&
           field_value(body, QUOTAS, JSON_OBJECT, &quotas, problem) &&
           parse_quotas(quotas, &out->quota, problem) && parse_bounds(body, &out->bounds, problem);
}

static json_t *render_amounts(const struct amounts *given)
{
    json_t *object = json_object();
    for (int i = 0; i < AMOUNT_COUNT; i++) {
        int64_t value = given->of[i], scale = amounts[i].scale;
        json_object_set_new(object, amounts[i].key,
                            value == QUOTA_NONE ? json_null()
                                                : json_integer((value + scale - 1) / scale));
    }
    return object;
}

json_t *render_limits(const char *org_id, const struct limits *limits)
{
    json_t *usage = render_amounts(&limits->usage.used);
    json_t *ranges = json_object_get(limits->bounds, BOUNDS_RANGES);
    json_object_set_new(usage, "active_sandboxes", json_integer(limits->usage.active_sandboxes));
    return json_pack("{ss so so? so sO? so}", "org_id", org_id, QUOTAS,
                     render_amounts(&limits->quota), "default_sandboxes",
                     limits->default_sandboxes ? json_integer(limits->default_sandboxes) : NULL,
                     "usage", usage, BOUNDS_CEILING,
                     json_object_get(limits->bounds, BOUNDS_CEILING), BOUNDS_RANGES,
                     ranges ? json_incref(ranges) : json_array());
}

bool get_limits(struct call *call)
{
    autolimits struct limits limits = {0};
    return control_get_limits(call->control, call->org.id, &limits, &call->problem.why.error) &&
           call_respond(call, STATUS_OK, render_limits(call->org.id, &limits));
}

bool set_limits(struct call *call)
{
    json_auto_t *body = NULL;
    autolimits struct limits limits = {0};
    return call_read_json(call, &body) && parse_limits(body, &limits, &call->problem) &&
           control_set_limits(call->control, call->org.id, &limits, call_wait(call),
                              &call->problem.why.error) &&
           get_limits(call);
}
