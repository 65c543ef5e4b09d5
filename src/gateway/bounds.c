#include "gateway/bounds.h"

#include "base/text.h"

#define POLICY_FIELD "network_policy"

static const struct policy allows_all = {.default_allow = true};

void bounds_free(struct bounds *bounds)
{
    json_decref(bounds->json);
    policy_free(&bounds->ceiling);
    *bounds = (struct bounds){0};
}

static bool is_set(const json_t *value)
{
    return value && !json_is_null(value);
}

/* The policy's parser calls what it reads by the name that a sandbox has for it. */
static void rename_field(char *text, size_t size)
{
    autofree char *old = must_strdup(text);
    const char *at = strstr(old, POLICY_FIELD);
    if (at)
        text_format(text, size, "%.*s" BOUNDS_CEILING "%s", (int)(at - old), old,
                    at + strlen(POLICY_FIELD));
}

static bool read_ceiling(const json_t *json, struct bounds *out, struct policy_fault *fault,
                         struct error *err)
{
    out->has_ceiling = is_set(json);
    if (!out->has_ceiling)
        return true;
    if (!policy_parse(json, &out->ceiling, fault, err)) {
        rename_field(fault->field, sizeof(fault->field));
        rename_field(err->text, sizeof(err->text));
        return false;
    }
    text_copy(fault->field, sizeof(fault->field), BOUNDS_CEILING);
    return (!out->ceiling.credential_count && !json_array_size(out->ceiling.header_rules)) ||
           fail(err, ERR_INVALID,
                BOUNDS_CEILING " only allows and denies: it takes no credential or header rules");
}

static bool read_ranges(const json_t *json, struct ranges *out, struct policy_fault *fault,
                        struct error *err)
{
    text_copy(fault->field, sizeof(fault->field), BOUNDS_RANGES);
    fault->shape = is_set(json) && !json_is_array(json);
    if (fault->shape)
        return fail(err, ERR_INVALID, BOUNDS_RANGES " must be an array");
    for (size_t i = 0; i < json_array_size(json); i++) {
        const json_t *item = json_array_get(json, i);
        const char *text = json_string_value(item);
        fault->shape = !text;
        if (!text || strlen(text) != json_string_length(item))
            return fail(err, ERR_INVALID, BOUNDS_RANGES "[%zu] must be text, such as 10.1.0.0/16",
                        i);
        if (!ranges_add(out, text, err))
            return fail_wrap(err, BOUNDS_RANGES "[%zu]", i);
    }
    return true;
}

static json_t *spell(const struct bounds *bounds)
{
    json_t *ranges = bounds->ranges.count ? json_array() : NULL;
    for (size_t i = 0; i < bounds->ranges.count; i++) {
        char text[CIDR_TEXT_SIZE];
        cidr_format(text, &bounds->ranges.item[i]);
        json_array_append_new(ranges, json_string(text));
    }
    return ranges || bounds->has_ceiling
               ? json_pack("{sO* so*}", BOUNDS_CEILING, bounds->ceiling.json, BOUNDS_RANGES, ranges)
               : NULL;
}

bool bounds_parse(const json_t *json, struct bounds *out, struct policy_fault *fault,
                  struct error *err)
{
    struct policy_fault ignored = {0};
    fault = fault ? fault : &ignored;
    const json_t *ceiling = json_object_get(json, BOUNDS_CEILING);
    const json_t *ranges = json_object_get(json, BOUNDS_RANGES);
    /* What a later release adds may be one more restriction. */
    if (is_set(json) &&
        (!json_is_object(json) || json_object_size(json) != (size_t) !!ceiling + (size_t) !!ranges))
        return fail(err, ERR_INVALID, "the organisation's limits need a newer Airlock");
    if (!read_ceiling(ceiling, out, fault, err) || !read_ranges(ranges, &out->ranges, fault, err))
        return false;
    out->json = spell(out);
    text_copy(fault->field, sizeof(fault->field), BOUNDS_CEILING);
    return !out->json || json_dumpb(out->json, NULL, 0, JSON_COMPACT) <= BOUNDS_MAX_SIZE ||
           fail(err, ERR_INVALID, BOUNDS_CEILING " has more than %d bytes", BOUNDS_MAX_SIZE);
}

/* Where both refuse, the ceiling is named, as no change of the policy would help. */
static struct judgement both(struct judgement own, const struct judgement *ceiling)
{
    own.intercept |= ceiling->intercept;
    own.per_request |= ceiling->per_request;
    if (ceiling->allowed)
        return own;
    own.by_default = ceiling->by_default && (own.allowed || own.by_default);
    own.allowed = false;
    own.by_ceiling = true;
    text_format(own.reason, REASON_SIZE, "the organisation's egress ceiling: %s", ceiling->reason);
    return own;
}

struct judgement bounds_judge_name(const struct bounds *bounds, const struct policy *policy,
                                   const char *name)
{
    const struct judgement own = policy_judge_name(policy, name);
    if (!bounds->has_ceiling)
        return own;
    const struct judgement ceiling = policy_judge_name(&bounds->ceiling, name);
    return both(own, &ceiling);
}

/* A guest can claim any name for any address, so one that the ceiling relies on is dialled. */
static bool rests_on_name(const struct judgement *ceiling)
{
    return ceiling->by_name && !ceiling->by_default;
}

struct judgement bounds_judge_connection(const struct bounds *bounds, const struct policy *policy,
                                         const struct target *target)
{
    struct judgement own = policy_judge_connection(policy, target);
    if (!bounds->has_ceiling)
        return own;
    const struct judgement ceiling = policy_judge_connection(&bounds->ceiling, target);
    own.by_name |= rests_on_name(&ceiling);
    return both(own, &ceiling);
}

struct judgement bounds_judge_request(const struct bounds *bounds, const struct policy *policy,
                                      const struct target *target, const char *method,
                                      const char *path)
{
    struct judgement own = policy_judge_request(policy, target, method, path);
    if (!bounds->has_ceiling)
        return own;
    const struct judgement route = policy_judge_connection(&bounds->ceiling, target);
    const struct judgement ceiling = policy_judge_request(&bounds->ceiling, target, method, path);
    own.by_name |= rests_on_name(&route);
    return both(own, &ceiling);
}

/* One that allowed the address which the guest used has said nothing of where the name leads. */
static struct judgement judge_peer(const struct policy *policy, const struct target *target,
                                   const struct address *address)
{
    const struct judgement allowed = {.allowed = true};
    if (policy_judge_connection(policy, target).by_name)
        return address ? policy_judge_resolved(policy, target, address) : allowed;
    if (address && target->has_address && address_equal(address, &target->address))
        return allowed;
    struct target actual = *target;
    actual.has_address = address;
    if (address)
        actual.address = *address;
    const struct judgement verdict = policy_judge_connection(policy, &actual);
    if (verdict.allowed && !verdict.per_request)
        return verdict;
    return (struct judgement){.reason = "the name does not lead to an address that is allowed"};
}

struct judgement bounds_judge_resolved(const struct bounds *bounds, const struct policy *policy,
                                       const struct target *target, const struct address *address)
{
    if (!bounds->has_ceiling)
        return address ? policy_judge_resolved(policy, target, address)
                       : (struct judgement){.allowed = true};
    const struct judgement ceiling = judge_peer(&bounds->ceiling, target, address);
    return both(judge_peer(policy, target, address), &ceiling);
}

static const struct policy *ceiling_of(const struct bounds *bounds)
{
    return bounds->has_ceiling ? &bounds->ceiling : &allows_all;
}

bool bounds_keep(const struct bounds *before, const struct bounds *after,
                 const struct target *target)
{
    return !after->has_ceiling || policy_keeps(ceiling_of(before), &after->ceiling, target);
}

bool bounds_withdraw(const struct bounds *before, const struct bounds *after,
                     const struct address *address)
{
    return ranges_hold(&before->ranges, address) && !ranges_hold(&after->ranges, address);
}

struct judgement bounds_judge_fetch(const struct bounds *bounds, const struct host *host,
                                    uint16_t port, const char *path, const struct address *address)
{
    struct target target = {CARRIER_HTTP, .has_address = host->is_address, .address = host->address,
                            .port = port};
    if (host->is_address)
        return bounds_judge_request(bounds, &allows_all, &target, "GET", path);
    text_copy(target.name, HOST_SIZE, host->text);
    return address ? bounds_judge_resolved(bounds, &allows_all, &target, address)
                   : bounds_judge_request(bounds, &allows_all, &target, "GET", path);
}
