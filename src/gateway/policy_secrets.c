/* Which secrets and headers a policy gives to a request. */
#include "gateway/policy.h"

#include "gateway/policy_lists.h"

const json_t *policy_header_rule(const struct policy *policy, const char *host, uint16_t port)
{
    const json_t *best = NULL;
    size_t best_fit = 0;
    for (size_t i = 0; port == PORT_HTTPS && i < json_array_size(policy->header_rules); i++) {
        const json_t *rule = json_array_get(policy->header_rules, i);
        const char *pattern = json_text_at(rule, "host");
        size_t fit = pattern[0] == '*' ? strlen(pattern) : HOST_SIZE;
        if (fit > best_fit && pattern_matches(pattern, host)) {
            best = rule;
            best_fit = fit;
        }
    }
    return json_array_size(json_object_get(best, "headers")) ? best : NULL;
}

bool method_reflects(const char *method)
{
    return strcasecmp(method, "TRACE") == 0 || strcasecmp(method, "TRACK") == 0;
}

bool policy_has_credentials(const struct policy *policy, const char *host)
{
    for (size_t i = 0; i < policy->credential_count; i++)
        if (text_equal(policy->credential[i].host, host))
            return true;
    const char *pattern = json_text_at(policy_header_rule(policy, host, PORT_HTTPS), "host");
    for (size_t i = 0; pattern && i < policy->part_count; i++)
        if (policy->part[i].masked && text_equal(policy->part[i].host, pattern))
            return true;
    return false;
}

size_t policy_match_credentials(const struct policy *policy, const char *host, uint16_t port,
                                const char *method, const char *path,
                                const struct binding *out[POLICY_MAX_BINDINGS])
{
    if (method_reflects(method))
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < policy->credential_count; i++) {
        const struct credential_rule *rule = &policy->credential[i];
        if (!text_equal(rule->host, host) || rule->port != port ||
            !any_text(rule->methods, method_is, method) ||
            !path_surely_under(path, rule->path_prefix ? rule->path_prefix : "/"))
            continue;
        for (size_t j = 0; j < rule->binding_count && count < POLICY_MAX_BINDINGS; j++) {
            bool taken = false;
            for (size_t k = 0; k < count; k++)
                taken |= strcasecmp(out[k]->header_name, rule->binding[j].header_name) == 0;
            if (!taken)
                out[count++] = &rule->binding[j];
        }
    }
    return count;
}

static bool host_is_bound(const char *host, const char *bound)
{
    char pattern[HOST_SIZE];
    struct host parsed;
    if (pattern_normalise(pattern, text_slice(bound)))
        return pattern_matches(pattern, host);
    return host_parse(text_slice(bound), &parsed) && text_equal(parsed.text, host);
}

bool secret_may_go_to(const json_t *hosts, const char *host)
{
    return !json_array_size(hosts) || any_text(hosts, host_is_bound, host);
}
