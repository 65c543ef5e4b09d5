#include "api/e2b/network_form.h"

#include "api/e2b/call.h"
#include "base/text.h"
#include "gateway/policy.h"

#include <ctype.h>

/* Guests have no IPv6, so this is everything to them, though a name may lead the gateway there. */
#define ALL_TRAFFIC "0.0.0.0/0"

struct slice e2b_trimmed(const json_t *string)
{
    struct slice text = {(const uint8_t *)json_string_value(string), json_string_length(string)};
    while (text.size && isspace(text.data[text.size - 1]))
        text.size--;
    for (; text.size && isspace(text.data[0]); text.size--)
        text.data++;
    return text;
}

void e2b_quote(char out[E2B_QUOTE_SIZE], struct slice text)
{
    if (memchr(text.data, '@', text.size))
        text = text_slice("...");
    text_printable(out, E2B_QUOTE_SIZE, text.data, text.size);
}

/* A new rule of a policy; NULL if the text is no address, range, name or wildcard. */
static json_t *parse_destination(struct slice text)
{
    char copy[HOST_SIZE + 1], normal[HOST_SIZE];
    struct cidr range;
    if (pattern_normalise(normal, text))
        return json_pack("{ss}", normal[0] == '*' ? "wildcard_domain" : "domain", normal);
    if (text.size >= sizeof(copy) || memchr(text.data, 0, text.size))
        return NULL;
    text_format(copy, sizeof(copy), "%.*s", (int)text.size, (const char *)text.data);
    if (!cidr_parse(copy, &range))
        return NULL;
    if (strchr(copy, '/'))
        cidr_format(normal, &range);
    else
        address_format(normal, &range.base);
    return json_pack("{ss}", strchr(copy, '/') ? "cidr" : "ip", normal);
}

static bool is_by_address(const json_t *rule)
{
    return json_object_get(rule, "ip") || json_object_get(rule, "cidr");
}

static bool parse_list(const json_t *network, const char *field, bool takes_names, json_t *rules,
                       struct problem *problem)
{
    json_t *list = NULL;
    if (!field_text_list(network, field, &list, problem))
        return false;
    if (json_array_size(list) > POLICY_MAX_RULES)
        return reject(problem, STATUS_BAD_REQUEST, "%s may have at most %d entries", field,
                      POLICY_MAX_RULES);
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct slice text = e2b_trimmed(json_array_get(list, i));
        json_auto_t *rule = parse_destination(text);
        if (rule && (takes_names || is_by_address(rule))) {
            json_array_append(rules, rule);
            continue;
        }
        char quoted[E2B_QUOTE_SIZE];
        e2b_quote(quoted, text);
        return reject(problem, STATUS_BAD_REQUEST,
                      "%s[%zu], '%s', must be an IP address or a CIDR block, such as " ALL_TRAFFIC
                      " for all traffic%s",
                      field, i, quoted,
                      takes_names ? ", or a domain such as example.com or *.example.com, in ASCII "
                                    "and without a scheme, port or path"
                                  : ": a domain can only be allowed");
    }
    return true;
}

static bool lists_all_traffic(const json_t *rules)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const char *range = json_text_at(json_array_get(rules, i), "cidr");
        if (range && text_equal(range, ALL_TRAFFIC))
            return true;
    }
    return false;
}

static bool check_supported(const json_t *network, struct problem *problem)
{
    json_t *servers = NULL;
    if (field_at(network, "egressProxy"))
        return reject_unsupported(problem, "egressProxy, a SOCKS5 proxy for one sandbox,");
    return field_text_list(network, "dnsServers", &servers, problem) &&
           (!json_array_size(servers) ||
            reject_unsupported(problem, "dnsServers, a choice of resolvers for one sandbox,"));
}

bool e2b_parse_network(const json_t *network, bool internet, json_t **out, struct problem *problem)
{
    json_auto_t *allow = json_array();
    json_auto_t *deny = json_array();
    json_auto_t *header_rules = NULL;
    json_t *rules = NULL;
    if (!check_supported(network, problem) ||
        !parse_list(network, "allowOut", true, allow, problem) ||
        !parse_list(network, "denyOut", false, deny, problem) ||
        !field_value(network, "rules", JSON_OBJECT, &rules, problem) ||
        !e2b_parse_rules(rules, &header_rules, problem))
        return false;
    /* The default also decides which names resolve. */
    bool open = lists_all_traffic(allow) || (internet && !lists_all_traffic(deny));
    json_auto_t *policy =
        json_pack("{s{ss ss sO sO} sO}", "egress", "default_action", open ? "allow" : "deny",
                  "precedence", json_array_size(deny) ? "allow" : "deny", "allow", allow, "deny",
                  deny, HEADER_RULES, header_rules);
    return normalise_policy(policy, out, &problem->flaw, &problem->why.error);
}

static void set_unless_empty(json_t *object, const char *key, json_t *value)
{
    if (json_array_size(value) || json_object_size(value))
        json_object_set(object, key, value);
    json_decref(value);
}

/* E2B has no words for ports, methods, paths or a denied name. */
static json_t *render_list(const json_t *rules, bool takes_names)
{
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(rules); i++) {
        json_t *rule = json_array_get(rules, i);
        if (json_object_size(rule) == 1 && (takes_names || is_by_address(rule)))
            json_array_append(list, json_object_iter_value(json_object_iter(rule)));
    }
    return list;
}

json_t *e2b_render_network(const json_t *policy)
{
    const json_t *egress = json_object_get(policy, "egress");
    json_t *network = json_object();
    set_unless_empty(network, "allowOut", render_list(json_object_get(egress, "allow"), true));
    set_unless_empty(network, "denyOut", render_list(json_object_get(egress, "deny"), false));
    set_unless_empty(network, "rules", e2b_render_rules(json_object_get(policy, HEADER_RULES)));
    return network;
}

bool e2b_has_internet(const json_t *policy)
{
    const char *action = json_text_at(json_object_get(policy, "egress"), "default_action");
    return action && text_equal(action, "allow");
}
