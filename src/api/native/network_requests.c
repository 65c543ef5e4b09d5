#include "api/native/network_requests.h"

#include "api/fields.h"
#include "base/json.h"
#include "base/text.h"

enum {
    PROFILES_MAX = 64
};

bool check_policy(const json_t *policy, struct problem *problem)
{
    json_auto_t *normal = NULL;
    return !policy || normalise_policy(policy, &normal, &problem->flaw, &problem->why.error) ||
           reject_flaw(problem);
}

static bool check_profile_names(const json_t *names, struct problem *problem)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const json_t *name = json_array_get(names, i);
        if (i == PROFILES_MAX || !json_is_text(name))
            return reject_field(problem, STATUS_BAD_REQUEST, "egress_profiles",
                                "egress_profiles takes up to %d names, without a NUL",
                                PROFILES_MAX);
    }
    return true;
}

bool parse_network(const json_t *body, struct sandbox_request *out, struct problem *problem)
{
    return field_value(body, "network_policy", JSON_OBJECT, &out->network_policy, problem) &&
           check_policy(out->network_policy, problem) &&
           field_text_list(body, "egress_profiles", &out->egress_profiles, problem) &&
           check_profile_names(out->egress_profiles, problem);
}

json_t *describe_policy(const json_t *policy)
{
    json_t *normal = NULL;
    struct policy_flaw flaw;
    struct error err;
    return json_is_object(policy) && normalise_policy(policy, &normal, &flaw, &err) ? normal : NULL;
}

static bool parse_value(const json_t *body, struct secret_request *out, struct problem *problem)
{
    return field_required(body, "value", problem) &&
           field_value(body, "value", JSON_STRING, &out->value, problem) &&
           field_text_list(body, "hosts", &out->hosts, problem);
}

bool parse_new_secret(json_t *body, struct secret_request *out, struct problem *problem)
{
    static const char *const providers[] = {"local", NULL};
    static const char *const fields[] = {"provider", "request_id", "value", "name", "hosts", NULL};
    int provider = 0;
    *out = (struct secret_request){0};
    return field_choice(body, "provider", providers, &provider, problem) &&
           fields_only(body, "the body", fields, problem) &&
           field_required(body, "provider", problem) &&
           field_required_text(body, "request_id", &out->request_id, problem) &&
           field_text(body, "name", &out->name, problem) && parse_value(body, out, problem);
}

bool parse_rotation(json_t *body, struct secret_request *out, struct problem *problem)
{
    static const char *const fields[] = {"value", "hosts", NULL};
    *out = (struct secret_request){0};
    return fields_only(body, "the body", fields, problem) && parse_value(body, out, problem);
}
