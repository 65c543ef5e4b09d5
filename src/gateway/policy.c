/* From canonical JSON to struct policy, with the checks that span several fields. */
#include "gateway/policy.h"

#include "base/text.h"
#include "gateway/form.h"
#include "gateway/policy_form.h"

#define EXEMPTIONS "tls_interception_exemptions"
#define CREDENTIAL_RULES "network_credential_rules"

void policy_free(struct policy *policy)
{
    json_decref(policy->json);
    free(policy->allow.item);
    free(policy->deny.item);
    free(policy->exemptions.item);
    free(policy->credential);
    free(policy->part);
    *policy = (struct policy){0};
}

static struct rule read_rule(const json_t *json)
{
    struct rule rule = {
        .json = json,
        .kind = "domain",
        .subject = json_string_value(json), /* an exemption may be a string */
        .ports = json_object_get(json, "ports"),
        .methods = json_object_get(json, "methods"),
        .path_prefixes = json_object_get(json, "path_prefixes"),
    };
    for (size_t i = 0; !rule.subject; i++) {
        rule.kind = destination_kinds[i];
        rule.subject = json_text_at(json, rule.kind);
    }
    rule.by_address = cidr_parse(rule.subject, &rule.range);
    return rule;
}

static struct rules read_rules(const json_t *array)
{
    struct rules rules = {.count = json_array_size(array)};
    rules.item = must_alloc(rules.count * sizeof(*rules.item));
    for (size_t i = 0; i < rules.count; i++)
        rules.item[i] = read_rule(json_array_get(array, i));
    return rules;
}

static struct binding read_binding(const json_t *json, const char *rule_id)
{
    struct binding binding = {
        .rule_id = rule_id,
        .header_name = json_text_at(json, "header_name"),
        .reference_id = json_text_at(json, "credential_reference_id"),
        .username = json_text_at(json, "username"),
        .template = json_text_at(json, "template"),
    };
    const char *scheme = json_text_at(json, "scheme");
    while (scheme && !text_equal(scheme, scheme_names[binding.scheme]))
        binding.scheme++;
    return binding;
}

static void read_credential_rule(const json_t *json, struct credential_rule *rule)
{
    const json_t *destination = json_object_get(json, "destination");
    const json_t *bindings = json_object_get(json, "credential_header_bindings");
    *rule = (struct credential_rule){
        .json = json,
        .id = json_text_at(json, "rule_id"),
        .host = json_text_at(destination, "exact_host"),
        .port = (uint16_t)json_integer_value(json_object_get(destination, "port")),
        .path_prefix = json_text_at(destination, "path_prefix"),
        .methods = json_object_get(json, "supported_http_methods"),
        .binding_count = json_array_size(bindings),
    };
    for (size_t i = 0; i < rule->binding_count; i++)
        rule->binding[i] = read_binding(json_array_get(bindings, i), rule->id);
}

static void read_parts(struct policy *policy, const char *host, const json_t *header)
{
    const json_t *value = json_object_get(header, "value");
    size_t count = policy->part_count + json_array_size(value);
    policy->part = must_realloc(policy->part, (count + 1) * sizeof(*policy->part));
    for (size_t i = 0; i < json_array_size(value); i++) {
        json_t *json = json_array_get(value, i);
        policy->part[policy->part_count++] = (struct part){
            .json = json,
            .host = host,
            .header = json_text_at(header, "name"),
            .text = json_text_at(json, "text"),
            .sealed = json_text_at(json, "sealed"),
            .reference_id = json_text_at(json, "secret"),
            .masked = json_object_get(json, "secret") || json_object_get(json, "masked"),
        };
    }
}

static void read_policy(json_t *json, struct policy *out)
{
    const json_t *egress = json_object_get(json, "egress");
    const json_t *credentials = json_object_get(json, CREDENTIAL_RULES);
    *out = (struct policy){
        .json = json,
        .default_allow = text_equal(json_text_at(egress, "default_action"), "allow"),
        .allow_first = json_object_get(egress, "precedence") != NULL,
        .intercepts = json_object_get(json, "tls_interception") != NULL,
        .allow = read_rules(json_object_get(egress, "allow")),
        .deny = read_rules(json_object_get(egress, "deny")),
        .exemptions = read_rules(json_object_get(json, EXEMPTIONS)),
        .credential = must_alloc(json_array_size(credentials) * sizeof(*out->credential)),
        .credential_count = json_array_size(credentials),
        .header_rules = json_object_get(json, HEADER_RULES),
    };
    for (size_t i = 0; i < out->credential_count; i++)
        read_credential_rule(json_array_get(credentials, i), &out->credential[i]);
    for (size_t i = 0; i < json_array_size(out->header_rules); i++) {
        const json_t *rule = json_array_get(out->header_rules, i);
        const json_t *headers = json_object_get(rule, "headers");
        for (size_t j = 0; j < json_array_size(headers); j++)
            read_parts(out, json_text_at(rule, "host"), json_array_get(headers, j));
    }
}

static bool refuse(const char *list, size_t index, const char *key, const char *problem,
                   struct policy_fault *fault, struct error *err)
{
    text_format(fault->field, sizeof(fault->field), "network_policy.%s[%zu]%s", list, index, key);
    return fail(err, ERR_INVALID, "%s %s", fault->field, problem);
}

static const char needs_interception[] = "needs tls_interception to be on";

static bool check_rules(const struct policy *policy, const struct rules *rules, const char *list,
                        struct policy_fault *fault, struct error *err)
{
    for (size_t i = 0; i < rules->count && !policy->intercepts; i++) {
        const struct rule *rule = &rules->item[i];
        if (rule->methods || rule->path_prefixes)
            return refuse(list, i, rule->methods ? ".methods" : ".path_prefixes",
                          needs_interception, fault, err);
    }
    return true;
}

static bool check_credential_rule(const struct policy *policy, size_t index,
                                  struct policy_fault *fault, struct error *err)
{
    const struct credential_rule *rule = &policy->credential[index];
    if (!policy->intercepts)
        return refuse(CREDENTIAL_RULES, index, "", needs_interception, fault, err);
    for (size_t i = 0; i < index; i++)
        if (text_equal(policy->credential[i].id, rule->id))
            return refuse(CREDENTIAL_RULES, index, ".rule_id", "is that of an earlier rule", fault,
                          err);
    for (size_t i = 0; i < rule->binding_count; i++)
        for (size_t j = 0; j < i; j++)
            if (strcasecmp(rule->binding[i].header_name, rule->binding[j].header_name) == 0)
                return refuse(CREDENTIAL_RULES, index, ".credential_header_bindings",
                              "names a header twice", fault, err);
    /* On any port: an echo that passed unread could not be masked. */
    for (size_t i = 0; i < policy->exemptions.count; i++)
        if (pattern_matches(policy->exemptions.item[i].subject, rule->host))
            return refuse(CREDENTIAL_RULES, index, ".destination.exact_host",
                          "is exempt from interception, so it cannot be given a secret", fault,
                          err);
    return true;
}

/* Whether an earlier item of the list has the same text under `key`, in any letter case. */
static bool repeats_earlier(const json_t *list, size_t index, const char *key)
{
    const char *text = json_text_at(json_array_get(list, index), key);
    for (size_t i = 0; i < index; i++)
        if (strcasecmp(text, json_text_at(json_array_get(list, i), key)) == 0)
            return true;
    return false;
}

static bool check_header_rule(const struct policy *policy, size_t index, struct policy_fault *fault,
                              struct error *err)
{
    const json_t *rule = json_array_get(policy->header_rules, index);
    const json_t *headers = json_object_get(rule, "headers");
    const char *host = json_text_at(rule, "host");
    if (repeats_earlier(policy->header_rules, index, "host"))
        return refuse(HEADER_RULES, index, ".host", "is that of an earlier rule", fault, err);
    for (size_t i = 0; i < json_array_size(headers); i++)
        if (repeats_earlier(headers, i, "name"))
            return refuse(HEADER_RULES, index, ".headers", "names a header twice", fault, err);
    for (size_t i = 0; i < policy->exemptions.count && json_array_size(headers); i++) {
        const char *exempt = policy->exemptions.item[i].subject;
        if (pattern_matches(exempt, host) || pattern_matches(host, exempt))
            return refuse(HEADER_RULES, index, ".host",
                          "is exempt from interception, so it cannot be given a header", fault,
                          err);
    }
    return true;
}

static bool check_part_count(const struct policy *policy, struct policy_fault *fault,
                             struct error *err)
{
    if (policy->part_count <= POLICY_MAX_ALL_PARTS)
        return true;
    text_copy(fault->field, sizeof(fault->field), "network_policy." HEADER_RULES);
    return fail(err, ERR_INVALID, "%s may have at most %d texts and secrets in all", fault->field,
                POLICY_MAX_ALL_PARTS);
}

bool policy_parse(const json_t *json, struct policy *out, struct policy_fault *fault,
                  struct error *err)
{
    struct policy_fault ignored;
    if (!fault)
        fault = &ignored;
    json_t *canonical = NULL;
    if (!policy_form(json, false, &canonical, fault, err))
        return false;
    read_policy(canonical, out);
    bool valid = check_rules(out, &out->allow, "egress.allow", fault, err) &&
                 check_rules(out, &out->deny, "egress.deny", fault, err) &&
                 check_part_count(out, fault, err);
    for (size_t i = 0; valid && i < out->credential_count; i++)
        valid = check_credential_rule(out, i, fault, err);
    for (size_t i = 0; valid && i < json_array_size(out->header_rules); i++)
        valid = check_header_rule(out, i, fault, err);
    if (!valid)
        policy_free(out);
    return valid;
}

static void join(json_t *into, const json_t *from, const char *key)
{
    const json_t *added = json_object_get(from, key);
    if (!json_object_get(into, key))
        json_object_set_new(into, key, json_array());
    for (size_t i = 0; i < json_array_size(added); i++)
        append_unique(json_object_get(into, key), json_array_get(added, i));
}

bool policy_merge(const json_t *base, const json_t *fragment, struct policy *out,
                  struct policy_fault *fault, struct error *err)
{
    struct policy_fault ignored;
    if (!fault)
        fault = &ignored;
    json_auto_t *merged = NULL;
    json_auto_t *added = NULL;
    if (!policy_form(base, false, &merged, fault, err) ||
        !policy_form(fragment, true, &added, fault, err))
        return false;
    json_t *egress = json_object_get(merged, "egress");
    const json_t *added_egress = json_object_get(added, "egress");
    if (text_equal(json_text_at(added_egress, "default_action"), "allow"))
        json_object_set_new(egress, "default_action", json_string("allow"));
    if (json_object_get(added_egress, "precedence"))
        json_object_set_new(egress, "precedence", json_string("allow"));
    if (json_object_get(added, "tls_interception"))
        json_object_set_new(merged, "tls_interception", json_string("on"));
    join(egress, added_egress, "allow");
    join(egress, added_egress, "deny");
    join(merged, added, EXEMPTIONS);
    join(merged, added, CREDENTIAL_RULES);
    join(merged, added, HEADER_RULES);
    return policy_parse(merged, out, fault, err);
}
