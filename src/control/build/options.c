#include "control/build/options.h"

#include "base/text.h"
#include "control/internal.h"
#include "gateway/policy.h"
#include "image/imager/imager.h"

enum {
    LOGIN_MAX_SIZE = 6 * KIB
};

/* A record to seal it with. Like a header's, it has no id. */
static struct stored_secret record_for(const char *org_id, const char *registry)
{
    struct stored_secret record = {.hosts = json_pack("[s]", registry)};
    text_copy(record.org_id, ID_SIZE, org_id);
    return record;
}

static bool seal_login(const struct control *control, const char *org_id, const char *registry,
                       const json_t *login, json_t *sealed, struct refusal *why)
{
    char host[IMAGE_REFERENCE_SIZE];
    if (!image_registry_parse(registry, host, &why->error)) {
        why->field = "registry_logins";
        return false;
    }
    autowipe struct buf text = {0};
    json_append_secret(&text, login);
    if (json_object_size(login) != 2 || !json_is_text(json_object_get(login, "username")) ||
        !json_is_text(json_object_get(login, "password")) || text.size > LOGIN_MAX_SIZE)
        return refuse_field(
            why, "registry_logins",
            "the login for %s must be a username and a password, of at most %d bytes", registry,
            LOGIN_MAX_SIZE);
    autostored struct stored_secret record = record_for(org_id, host);
    return vault_seal(&control->vault, &record, buf_slice(&text), &why->error) &&
           json_object_set(sealed, host, record.sealed) == 0;
}

/* The policy's helpers take a sandbox. */
static struct sandbox stand_in(const char *org_id, json_t *policy)
{
    struct sandbox sandbox = {.network_policy = policy};
    text_copy(sandbox.org_id, ID_SIZE, org_id);
    return sandbox;
}

/* The claim is only a check: it is rolled back. */
static bool check_secrets(struct control *control, const char *org_id, json_t *policy,
                          struct refusal *why)
{
    const struct sandbox sandbox = stand_in(org_id, policy);
    autorollback struct transaction tx = {0};
    return egress_check_sealed(control, org_id, policy, why) &&
           store_begin_for(control->store, ACCESS_NOTE, org_id, &tx, &why->error) &&
           egress_claim_secrets(&tx, &sandbox, why);
}

bool build_options_make(struct control *control, const char *org_id,
                        const struct build_order *order, json_t **out, struct refusal *why)
{
    json_auto_t *usual = json_pack("{s{ss}}", "egress", "default_action",
                                   control->building.internet ? "allow" : "deny");
    bool has_own = order->network_policy || json_array_size(order->egress_profiles);
    json_auto_t *policy = NULL;
    if (!egress_compose(has_own ? order->network_policy : usual, order->egress_profiles,
                        control->egress_profiles, &policy, why) ||
        !check_secrets(control, org_id, policy, why))
        return false;
    if (json_object_size(order->logins) > BUILD_LOGINS_MAX)
        return refuse_field(why, "registry_logins", "a build takes at most %d logins",
                            BUILD_LOGINS_MAX);
    json_auto_t *logins = json_object();
    const char *registry = NULL;
    json_t *login = NULL;
    json_object_foreach (order->logins, registry, login)
        if (!seal_login(control, org_id, registry, login, logins, why))
            return false;
    *out = json_pack("{sb sO sO}", "force", order->force, "policy", policy, "logins", logins);
    return true;
}

bool build_options_egress(struct control *control, const struct build *build, struct buf *out,
                          struct error *err)
{
    const struct sandbox sandbox =
        stand_in(build->org_id, json_object_get(build->options, "policy"));
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           egress_describe(control, &tx, &sandbox, out, err);
}

json_t *build_options_public_policy(const struct build *build)
{
    json_t *policy = json_copy(json_object_get(build->options, "policy"));
    json_object_del(policy, "network_credential_rules");
    json_object_del(policy, HEADER_RULES);
    return policy;
}

bool build_options_login(const struct control *control, const struct build *build,
                         const char *registry, json_t **out, struct error *err)
{
    autostored struct stored_secret record = record_for(build->org_id, registry);
    record.sealed =
        json_incref(json_object_get(json_object_get(build->options, "logins"), registry));
    json_auto_t *text = NULL;
    return !record.sealed || (vault_unseal(&control->vault, &record, &text, err) &&
                              json_parse(text_slice(json_string_value(text)), out, err));
}
