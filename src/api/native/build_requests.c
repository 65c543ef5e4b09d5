#include "api/native/build_requests.h"

#include "api/fields.h"
#include "api/native/build_dockerfile.h"
#include "api/native/network_requests.h"
#include "api/native/recipe.h"

void build_request_free(struct build_request *request)
{
    json_decref(request->order.plan);
}

static bool parse_logins(const json_t *body, json_t **out, struct problem *problem)
{
    static const char *const fields[] = {"username", "password", NULL};
    static const char username[] = "registry_logins.*.username";
    static const char password[] = "registry_logins.*.password";
    const char *registry = NULL, *text = NULL;
    json_t *login = NULL;
    if (!field_value(body, "registry_logins", JSON_OBJECT, out, problem))
        return false;
    json_object_foreach (*out, registry, login)
        if (!fields_only(login, "each of registry_logins", fields, problem) ||
            !field_required_text(login, username, &text, problem) ||
            !field_required_text(login, password, &text, problem))
            return false;
    return true;
}

static bool parse_steps(const json_t *body, json_t **out, struct problem *problem)
{
    json_t *recipe = NULL, *plan = NULL;
    const char *dockerfile = NULL;
    if (!field_text(body, "dockerfile", &dockerfile, problem) ||
        !field_value(body, "recipe", JSON_OBJECT, &recipe, problem) ||
        !field_value(body, "plan", JSON_OBJECT, &plan, problem))
        return false;
    if (!!recipe + !!plan + !!dockerfile != 1)
        return reject_field(problem, STATUS_BAD_SHAPE, "recipe",
                            "give either a recipe or a plan or a dockerfile");
    if (dockerfile)
        return dockerfile_to_plan(dockerfile, out, problem);
    *out = json_incref(plan);
    return plan || recipe_to_plan(recipe, out, problem);
}

bool parse_build(json_t *body, struct build_request *out, struct problem *problem)
{
    static const char *const fields[] = {"recipe",          "plan",           "force",
                                         "publish_tags",    "network_policy", "egress_profiles",
                                         "registry_logins", "dockerfile",     NULL};
    struct sandbox_request network = {0};
    if (!fields_only(body, "the body", fields, problem) || !parse_network(body, &network, problem))
        return false;
    out->order.network_policy = network.network_policy;
    out->order.egress_profiles = network.egress_profiles;
    return field_flag(body, "force", &out->order.force, problem) &&
           field_text_list(body, "publish_tags", &out->tags, problem) &&
           parse_logins(body, &out->order.logins, problem) &&
           parse_steps(body, &out->order.plan, problem);
}
