#include "control/egress.h"

#include "base/log.h"
#include "base/text.h"
#include "control/internal.h"
#include "gateway/policy.h"
#include "store/limits.h"

#define PROFILE_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

enum {
    PROFILE_NAME_MAX = 64,
    RESTORE_WAIT_MS = 10 * 1000,
};

bool normalise_policy(const json_t *policy, json_t **out, struct policy_flaw *flaw,
                      struct error *err)
{
    autopolicy struct policy parsed = {0};
    struct policy_fault fault = {0};
    if (policy_parse(policy, &parsed, &fault, err)) {
        *out = json_incref(parsed.json);
        return true;
    }
    text_copy(flaw->field, sizeof(flaw->field), fault.field);
    flaw->shape = fault.shape;
    return false;
}

static bool has_policy(const struct sandbox *sandbox)
{
    return json_is_object(sandbox->network_policy);
}

json_t *sandbox_policy(const struct sandbox *sandbox)
{
    return has_policy(sandbox) ? json_incref(sandbox->network_policy)
                               : json_pack("{ss s{ss s[] s[]}}", "version", "v1", "egress",
                                           "default_action", "deny", "allow", "deny");
}

void sandbox_policy_tag(const struct sandbox *sandbox, char out[DIGEST_SIZE])
{
    autobuf struct buf text = {0};
    json_append(&text, has_policy(sandbox) ? sandbox->network_policy : json_null());
    digest_bytes(out, buf_slice(&text));
}

json_t *control_egress_profiles(const struct control *control)
{
    return control->egress_profiles;
}

bool egress_load_profiles(json_t *profiles, json_t **out, struct error *err)
{
    const char *name = NULL;
    json_t *fragment = NULL;
    *out = json_object();
    json_object_foreach (profiles, name, fragment) {
        autopolicy struct policy policy = {0};
        if (!name[0] || name[strspn(name, PROFILE_NAME_CHARACTERS)] ||
            strlen(name) > PROFILE_NAME_MAX)
            return fail(err, ERR_INVALID,
                        "an egress profile's name has 1 to %d letters, digits, '.', '_' and '-', "
                        "unlike '%s'",
                        PROFILE_NAME_MAX, name);
        if (!policy_merge(NULL, fragment, &policy, NULL, err))
            return fail_wrap(err, "egress profile %s", name);
        json_object_set(*out, name, policy.json);
    }
    return true;
}

static bool add_profile(struct policy *policy, const json_t *profiles, const char *name,
                        struct error *err)
{
    const json_t *profile = json_object_get(profiles, name);
    struct policy merged = {0};
    if (!profile)
        return fail(err, ERR_INVALID,
                    "there is no egress profile named '%s'; the operator defines them with "
                    "`serve --egress-profile`",
                    name);
    if (!policy_merge(policy->json, profile, &merged, NULL, err))
        return fail_wrap(err, "add the egress profile %s", name);
    policy_free(policy);
    *policy = merged;
    return true;
}

bool egress_compose(const json_t *policy, const json_t *profile_names, const json_t *profiles,
                    json_t **out, struct refusal *why)
{
    autopolicy struct policy composed = {0};
    autonames struct names added = {0};
    if (policy && !policy_parse(policy, &composed, NULL, &why->error)) {
        why->field = "network_policy";
        return false;
    }
    for (size_t i = 0; i < json_array_size(profile_names); i++) {
        const char *name = json_string_value(json_array_get(profile_names, i));
        if (names_have(&added, name))
            continue;
        if (!add_profile(&composed, profiles, name, &why->error)) {
            why->field = "egress_profiles";
            return false;
        }
        names_add(&added, name);
    }
    *out = json_incref(composed.json);
    return true;
}

static void insert_sorted(json_t *list, const char *text)
{
    size_t at = 0;
    for (; at < json_array_size(list); at++) {
        int order = strcmp(text, json_string_value(json_array_get(list, at)));
        if (order == 0)
            return;
        if (order < 0)
            break;
    }
    json_array_insert_new(list, at, json_string(text));
}

bool egress_normal_hosts(const json_t *hosts, json_t **out, struct refusal *why)
{
    if (json_array_size(hosts) > SECRET_HOSTS_MAX)
        return refuse_field(why, "hosts", "hosts has more than %d entries", SECRET_HOSTS_MAX);
    *out = json_array();
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *item = json_array_get(hosts, i);
        struct slice text = {(const uint8_t *)json_string_value(item), json_string_length(item)};
        struct host host;
        if (!pattern_normalise(host.text, text) && !host_parse(text, &host))
            return refuse_field(why, "hosts",
                                "hosts[%zu] must be a name, a wildcard such as *.example.com, or "
                                "an address, without a scheme, port or path",
                                i);
        insert_sorted(*out, host.text);
    }
    return true;
}

/* Where a rule sends a secret, and what it calls it. */
struct secret_use {
    const char *host, *reference_id;
};

typedef bool use_visitor(void *context, struct secret_use use, const struct stored_secret *secret,
                         struct error *err);

static bool visit_use(struct transaction *tx, const char *org_id, struct secret_use use,
                      use_visitor *visit, void *context, struct error *err)
{
    autostored struct stored_secret secret = {0};
    if (store_get_secret(tx, org_id, use.reference_id, &secret, err))
        return visit(context, use, &secret, err);
    return err->kind == ERR_NOT_FOUND &&
           fail(err, ERR_INVALID,
                "there is no secret with the name or id '%s', which the credential rule for %s "
                "needs",
                use.reference_id, use.host);
}

static bool visit_uses(struct transaction *tx, const struct sandbox *sandbox, use_visitor *visit,
                       void *context, struct error *err)
{
    autopolicy struct policy policy = {0};
    if (has_policy(sandbox) && !policy_parse(sandbox->network_policy, &policy, NULL, err))
        return false;
    for (size_t i = 0; i < policy.credential_count; i++) {
        const struct credential_rule *rule = &policy.credential[i];
        for (size_t j = 0; j < rule->binding_count; j++) {
            const struct secret_use use = {rule->host, rule->binding[j].reference_id};
            if (!visit_use(tx, sandbox->org_id, use, visit, context, err))
                return false;
        }
    }
    for (size_t i = 0; i < policy.part_count; i++) {
        const struct secret_use use = {policy.part[i].host, policy.part[i].reference_id};
        if (use.reference_id && !visit_use(tx, sandbox->org_id, use, visit, context, err))
            return false;
    }
    return true;
}

struct claimant {
    struct transaction *tx;
    const struct sandbox *sandbox;
};

static bool claim(void *context, struct secret_use use, const struct stored_secret *secret,
                  struct error *err)
{
    const struct claimant *claimant = context;
    if (secret_may_go_to(secret->hosts, use.host))
        return store_add_secret_use(claimant->tx, claimant->sandbox, secret->id, err);
    autobuf struct buf hosts = {0};
    for (size_t i = 0; i < json_array_size(secret->hosts); i++)
        buf_printf(&hosts, "%s%s", i ? ", " : "",
                   json_string_value(json_array_get(secret->hosts, i)));
    return fail(err, ERR_INVALID, "the secret %s may not go to %s: it is bound to %s",
                use.reference_id, use.host, buf_text(&hosts));
}

bool egress_claim_secrets(struct transaction *tx, const struct sandbox *sandbox,
                          struct refusal *why)
{
    if (visit_uses(tx, sandbox, claim, &(struct claimant){tx, sandbox}, &why->error))
        return true;
    if (why->error.kind == ERR_INVALID)
        why->field = "network_policy.network_credential_rules";
    return false;
}

bool egress_release_secrets(struct transaction *tx, const struct sandbox *sandbox,
                            struct error *err)
{
    /* A record that was damaged must not keep its operation from ending. */
    return store_clear_secret_uses(tx, sandbox, err) &&
           (visit_uses(tx, sandbox, claim, &(struct claimant){tx, sandbox}, err) ||
            err->kind == ERR_INVALID);
}

struct opener {
    const struct vault *vault;
    json_t *secrets;
};

static bool open_secret(void *context, struct secret_use use, const struct stored_secret *secret,
                        struct error *err)
{
    const struct opener *opener = context;
    json_t *value = NULL;
    if (json_object_get(opener->secrets, use.reference_id))
        return true;
    if (!vault_unseal(opener->vault, secret, &value, err))
        return false;
    json_object_set_new(opener->secrets, use.reference_id,
                        json_pack("{so sO}", "value", value, "hosts", secret->hosts));
    return true;
}

bool egress_describe(const struct control *control, struct transaction *tx,
                     const struct sandbox *sandbox, struct buf *out, struct error *err)
{
    buf_wipe(out);
    if (!has_policy(sandbox))
        return true;
    json_auto_t *secrets = json_object();
    json_auto_t *policy = NULL;
    json_auto_t *bounds = NULL;
    if (!store_get_bounds(tx, sandbox->org_id, &bounds, err) ||
        !visit_uses(tx, sandbox, open_secret, &(struct opener){&control->vault, secrets}, err) ||
        !control_unseal_policy(control, sandbox->org_id, sandbox->network_policy, &policy, err))
        return false;
    json_auto_t *document = json_pack("{sO sO sO*}", "policy", policy, "secrets", secrets, "bounds",
                                      json_is_null(bounds) ? NULL : bounds);
    json_append_secret(out, document);
    return true;
}

bool egress_find_bounds(void *control, const char *org_id, json_t **out, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(((struct control *)control)->store, ACCESS_READ, &tx, err) &&
           store_get_bounds(&tx, org_id, out, err);
}

static bool load_egress(struct control *control, const char *org_id, const char *sandbox_id,
                        struct sandbox *sandbox, struct buf *out, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_get_sandbox(&tx, org_id, sandbox_id, sandbox, err) &&
           (sandbox->state == SANDBOX_SUSPENDED ||
            egress_describe(control, &tx, sandbox, out, err));
}

void egress_restore(struct control *control, const char *org_id, const char *sandbox_id)
{
    struct node *node = control->node;
    autosandbox struct sandbox sandbox = {0};
    autowipe struct buf egress = {0};
    struct error err = {0};
    if (!load_egress(control, org_id, sandbox_id, &sandbox, &egress, &err))
        log_error("%s has no network for now: %s", sandbox_id, err.text);
    if (!node->op->set_egress(node, sandbox.machine_id, buf_slice(&egress),
                              wait_for(RESTORE_WAIT_MS), &err))
        log_error("give %s its network policy again: %s", sandbox_id, err.text);
}
