#include "api/e2b/network.h"

#include "api/e2b/network_form.h"
#include "api/e2b/secrets.h"
#include "control/update.h"
#include "gateway/policy.h"

/* Gives each secret the name that it is stored under, as a policy's names keep their case. */
static bool respell_secrets(struct e2b_call *call, const struct policy *policy)
{
    struct error *err = &call->problem.why.error;
    for (size_t i = 0; i < policy->part_count; i++) {
        const struct part *part = &policy->part[i];
        autostored struct stored_secret secret = {0};
        if (!part->reference_id)
            continue;
        if (!e2b_find_secret(call, part->reference_id, &secret))
            return err->kind == ERR_NOT_FOUND &&
                   reject(&call->problem, STATUS_BAD_REQUEST,
                          "rules['%s']: %s: there is no secret named %s; create it first",
                          part->host, part->header, part->reference_id);
        json_object_set_new(part->json, "secret",
                            json_string(secret.name[0] ? secret.name : secret.id));
    }
    return true;
}

/* Older clients always send allow_internet_access as true, so that cannot outvote the operator. */
static bool make_policy(struct e2b_call *call, const json_t *body, const json_t *network,
                        json_t **out)
{
    struct problem *problem = &call->problem;
    bool internet = true;
    json_auto_t *clear = NULL;
    autopolicy struct policy policy = {0};
    return field_flag(body, "allow_internet_access", &internet, problem) &&
           e2b_parse_network(network, internet && call->settings->e2b_internet, &clear, problem) &&
           policy_parse(clear, &policy, NULL, &problem->why.error) &&
           respell_secrets(call, &policy) &&
           control_seal_policy(call->control, call->caller.org_id, policy.json, out,
                               &problem->why.error);
}

bool e2b_policy_for_create(struct e2b_call *call, const json_t *body, json_t **out)
{
    json_t *network = NULL;
    return field_value(body, "network", JSON_OBJECT, &network, &call->problem) &&
           make_policy(call, body, network, out);
}

void e2b_describe_network(const struct control *control, const struct sandbox *sandbox,
                          bool unsealed, json_t *detail)
{
    json_auto_t *policy = sandbox_policy(sandbox);
    json_auto_t *opened = NULL;
    struct error ignored;
    /* A lost key must not hide the sandbox. */
    if (!unsealed || !control_unseal_policy(control, sandbox->org_id, policy, &opened, &ignored))
        opened = json_incref(policy);
    json_auto_t *network = e2b_render_network(opened);
    json_object_update(json_object_get(detail, "network"), network);
    json_object_set_new(detail, "allowInternetAccess", json_boolean(e2b_has_internet(policy)));
}

static bool replace_network(struct e2b_call *call)
{
    json_auto_t *body = NULL;
    json_auto_t *policy = NULL;
    autosandbox struct sandbox sandbox = {0};
    if (!e2b_read_json(call, &body) || !e2b_load_sandbox(call, &sandbox) ||
        !make_policy(call, body, body, &policy))
        return false;
    const struct sandbox_update update = {.network_policy = policy};
    const struct submission submission = e2b_submission(call);
    struct operation operation;
    return control_update(call->control, &call->caller, call->sandbox_id, &update, &submission,
                          &operation, &call->problem.why) &&
           e2b_succeeded(call, &operation) && e2b_respond(call, STATUS_NO_CONTENT, NULL);
}

const struct e2b_route e2b_network_routes[] = {
    {"PUT", "/sandboxes/{sandbox}/network", replace_network},
    {0},
};
