#include "api/native/state_requests.h"

#include "api/fields.h"
#include "api/native/idle_policy.h"
#include "api/native/network_requests.h"
#include "api/native/requests.h"
#include "base/text.h"

#include <strings.h>

enum {
    PERIODIC_DEFAULT_MS = 5 * 60 * 1000,
    PERIODIC_DEFAULT_KEEP = 3,
};

/* `*out` is the policy, JSON's null for the default, or NULL if the body has no such change. */
static bool parse_change(const json_t *body, const char *name, json_t **out,
                         struct problem *problem)
{
    static const char *const modes[] = {"set", "inherit_template_default", NULL};
    static const char *const fields_of_mode[][3] = {{"mode", "policy"}, {"mode"}};
    json_t *change = NULL;
    int mode = 0;
    if (!field_value(body, name, JSON_OBJECT, &change, problem))
        return false;
    if (!change)
        return true;
    /* A refusal borrows its field's name. */
    char *field = problem->flaw.field;
    text_format(field, FIELD_PATH_SIZE, "%s.mode", name);
    if (!field_at(change, "mode"))
        return reject_field(problem, STATUS_BAD_SHAPE, field,
                            "%s must be {\"mode\":\"set\",\"policy\":{...}} or "
                            "{\"mode\":\"inherit_template_default\"}",
                            name);
    if (!field_choice(change, field, modes, &mode, problem) ||
        !fields_only(change, name, fields_of_mode[mode], problem))
        return false;
    *out = json_null();
    text_format(field, FIELD_PATH_SIZE, "%s.policy", name);
    return mode == 1 || (field_required(change, field, problem) &&
                         field_value(change, field, JSON_OBJECT, out, problem));
}

bool parse_update(const json_t *body, struct sandbox_update *out, struct idle_policy *idle_policy,
                  struct problem *problem)
{
    json_t *lifecycle = NULL;
    *out = (struct sandbox_update){.sets_lifetime = json_object_get(body, "max_lifetime") != NULL};
    if (field_at(body, "egress_profiles"))
        return reject_field(problem, STATUS_BAD_REQUEST, "egress_profiles",
                            "a sandbox's egress_profiles cannot be changed");
    if (!parse_metadata(body, &out->metadata, problem) ||
        !parse_resources(body, &out->resources, problem) ||
        !field_period(body, "max_lifetime", &out->lifetime_ms, problem) ||
        !parse_change(body, "network_policy", &out->network_policy, problem) ||
        (json_is_object(out->network_policy) && !check_policy(out->network_policy, problem)) ||
        !parse_change(body, "auto_lifecycle", &lifecycle, problem) ||
        (json_is_object(lifecycle) && !parse_idle_policy(lifecycle, idle_policy, problem)))
        return false;
    out->sets_idle_policy = lifecycle != NULL;
    out->idle_policy = json_is_object(lifecycle) ? idle_policy : NULL;
    /* Or a misspelt network_policy would pass for a success. */
    return out->network_policy || out->metadata || lifecycle || out->sets_lifetime ||
           field_at(body, "resources") ||
           reject(problem, STATUS_BAD_SHAPE,
                  "the body must be a JSON object with one or more of network_policy, metadata, "
                  "auto_lifecycle, max_lifetime and resources");
}

json_t *describe_update(const struct sandbox_update *update)
{
    const struct resources *resources = &update->resources;
    json_t *out =
        json_pack("{sO* so* sb sO*}", "metadata", update->metadata, "policy",
                  describe_policy(update->network_policy), "inherit",
                  json_is_null(update->network_policy), "if_match", update->expected_tags);
    if (resources->vcpus || resources->memory_mib)
        json_object_set_new(
            out, "resources",
            json_pack("[II]", (json_int_t)resources->vcpus, (json_int_t)resources->memory_mib));
    if (update->sets_lifetime)
        json_object_set_new(out, "lifetime", json_integer(update->lifetime_ms));
    if (update->sets_idle_policy)
        json_object_set_new(out, "idle_policy",
                            update->idle_policy ? idle_policy_to_json(update->idle_policy)
                                                : json_null());
    return out;
}

bool parse_timeout(const json_t *body, int64_t *out_ms, struct problem *problem)
{
    return require_object(body, problem) && field_required(body, "timeout", problem) &&
           field_seconds(body, "timeout", out_ms, problem);
}

bool parse_fork(const json_t *body, struct fork_request *out, struct problem *problem)
{
    *out = (struct fork_request){.count = 1};
    return require_object(body, problem) && field_amount(body, "count", &out->count, problem) &&
           parse_metadata(body, &out->metadata, problem);
}

bool parse_checkpoint(const json_t *body, struct checkpoint_request *out, struct problem *problem)
{
    *out = (struct checkpoint_request){.memory = true};
    return require_object(body, problem) && field_text(body, "name", &out->name, problem) &&
           field_flag(body, "memory", &out->memory, problem);
}

bool parse_rollback(const json_t *body, struct rollback_request *out, struct problem *problem)
{
    *out = (struct rollback_request){.memory = true};
    return require_object(body, problem) &&
           field_required_text(body, "snapshot_name", &out->checkpoint, problem) &&
           field_flag(body, "auto_restart", &out->restart, problem) &&
           field_flag(body, "memory", &out->memory, problem);
}

bool parse_periodic(const json_t *body, struct periodic *out, struct problem *problem)
{
    *out = (struct periodic){PERIODIC_DEFAULT_MS, PERIODIC_DEFAULT_KEEP};
    return require_object(body, problem) &&
           field_seconds(body, "interval", &out->interval_ms, problem) &&
           field_amount(body, "keep", &out->keep, problem);
}

static bool parse_states(const char *list, unsigned *out, struct problem *problem)
{
    autofree char *names = must_strdup(list);
    char *rest = NULL;
    unsigned states = 0;
    for (char *name = strtok_r(names, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
        enum sandbox_state state = SANDBOX_CREATING;
        while (state < SANDBOX_STATE_COUNT && strcasecmp(name, sandbox_state_names[state]) != 0)
            state++;
        if (state == SANDBOX_STATE_COUNT)
            return reject_field(
                problem, STATUS_BAD_REQUEST, "state",
                "'%.32s' is not a state, as running, paused, suspended, stopped and failed are",
                name);
        states |= 1U << state;
    }
    *out |= states;
    return states || reject_field(problem, STATUS_BAD_REQUEST, "state", "state names no state");
}

bool parse_filter(const struct url *url, struct sandbox_filter *out, struct problem *problem)
{
    out->ref = url_query(url, "ref");
    out->template = url_query(url, "template");
    out->parent_id = url_query(url, "parent_id");
    if (out->parent_id && !id_valid(out->parent_id, SANDBOX_ID_PREFIX))
        return reject_field(problem, STATUS_BAD_REQUEST, "parent_id",
                            "parent_id must be " SANDBOX_ID_PREFIX " and a UUID");
    for (size_t i = 0; i < url->parameter_count; i++) {
        const struct url_parameter *parameter = &url->parameter[i];
        if (text_equal(parameter->key, "state") &&
            !parse_states(parameter->value, &out->states, problem))
            return false;
        if (!text_equal(parameter->key, "label"))
            continue;
        if (!strchr(parameter->value, '='))
            return reject_field(problem, STATUS_BAD_REQUEST, "label",
                                "a label is written key=value, as in ?label=run=42");
        names_add(&out->labels, parameter->value);
    }
    return true;
}
