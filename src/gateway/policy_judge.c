/* What a policy says about a name, a connection and a request. */
#include "gateway/policy.h"

#include "base/text.h"
#include "gateway/policy_lists.h"

struct question {
    const struct policy *policy;
    const struct target *target;
    const char *method, *path; /* NULL for a connection as a whole */
};

enum subject {
    BY_ADDRESS,
    BY_NAME
};

static bool is_partial(const struct rule *rule)
{
    return rule->methods || rule->path_prefixes;
}

static bool lists_port(const json_t *ports, uint16_t port)
{
    for (size_t i = 0; i < json_array_size(ports); i++)
        if (json_integer_value(json_array_get(ports, i)) == port)
            return true;
    return false;
}

static bool method_may_be(const char *method, const char *listed)
{
    return text_equal(listed, "*") || strcasecmp(method, listed) == 0;
}

static bool allows_port(const struct rule *rule, uint16_t port)
{
    return rule->ports ? lists_port(rule->ports, port) : rule->by_address || is_web_port(port);
}

static bool denies_port(const struct rule *rule, uint16_t port)
{
    return !rule->ports || lists_port(rule->ports, port);
}

/* These two leave methods and paths aside. */
static bool allow_covers(const struct rule *rule, const struct target *target)
{
    return allows_port(rule, target->port) &&
           (rule->by_address ? target->has_address && cidr_holds(&rule->range, &target->address)
                             : pattern_matches(rule->subject, target->name));
}

static bool deny_covers(const struct rule *rule, const struct target *target)
{
    return denies_port(rule, target->port) &&
           (rule->by_address ? target->has_address && cidr_reaches(&rule->range, &target->address)
                             : pattern_matches(rule->subject, target->name));
}

static bool allows_request(const struct rule *rule, const struct question *asked)
{
    return (!rule->methods || any_text(rule->methods, method_is, asked->method)) &&
           (!rule->path_prefixes || any_text(rule->path_prefixes, path_surely_under, asked->path));
}

static bool denies_request(const struct rule *rule, const struct question *asked)
{
    return (!rule->methods || any_text(rule->methods, method_may_be, asked->method)) &&
           (!rule->path_prefixes ||
            any_text(rule->path_prefixes, path_possibly_under, asked->path));
}

/* A rule that covers everything is preferred to one that has methods or paths. */
static const struct rule *find(const struct question *asked, bool allow, enum subject subject)
{
    const struct rules *rules = allow ? &asked->policy->allow : &asked->policy->deny;
    const struct rule *partial = NULL;
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->item[i];
        if (rule->by_address != (subject == BY_ADDRESS) ||
            !(allow ? allow_covers : deny_covers)(rule, asked->target))
            continue;
        if (!is_partial(rule))
            return rule;
        if (!partial && (!asked->method || (allow ? allows_request : denies_request)(rule, asked)))
            partial = rule;
    }
    return partial;
}

static bool is_whole(const struct rule *rule)
{
    return rule && !is_partial(rule);
}

static struct judgement by_rule(bool allowed, const struct rule *rule)
{
    struct judgement verdict = {.allowed = allowed, .by_default = !rule};
    const char *action = allowed ? "allow" : "deny";
    if (rule)
        text_format(verdict.reason, REASON_SIZE, "%s %s %s", action, rule->kind, rule->subject);
    else
        text_format(verdict.reason, REASON_SIZE, "default %s", action);
    return verdict;
}

/* A refusal that follows from a rule, though the rule does not say so itself. */
static struct judgement because_of(bool allow, const struct rule *rule, const char *why)
{
    struct judgement verdict = {0};
    text_format(verdict.reason, REASON_SIZE, "%s (%s)", why, by_rule(allow, rule).reason);
    return verdict;
}

static bool intercepts(const struct policy *policy, const struct target *target)
{
    for (size_t i = 0; i < policy->exemptions.count && !target->name_inferred; i++)
        if (deny_covers(&policy->exemptions.item[i], target))
            return false;
    return target->carrier == CARRIER_TLS &&
           (policy->intercepts ||
            (!target->name_inferred && policy_header_rule(policy, target->name, target->port)));
}

/* Why a connection could reach any site at its address without our learning which; or NULL. */
static const char *hidden_site(const struct target *target)
{
    if (target->carrier == CARRIER_TLS && (!target->name[0] || target->name_inferred))
        return "TLS without a server name";
    if (target->carrier == CARRIER_OPAQUE && is_web_port(target->port))
        return "neither TLS nor HTTP on a port for them";
    return NULL;
}

static const struct rule *any_name_denied(const struct policy *policy, uint16_t port)
{
    for (size_t i = 0; i < policy->deny.count; i++)
        if (!policy->deny.item[i].by_address && denies_port(&policy->deny.item[i], port))
            return &policy->deny.item[i];
    return NULL;
}

/* Where allowing comes first: the rule that lets the whole target pass, whatever is denied. */
static const struct rule *overriding(const struct policy *policy, const struct target *target)
{
    if (!policy->allow_first)
        return NULL;
    const struct question asked = {policy, target};
    const struct rule *rule = find(&asked, true, BY_ADDRESS);
    if (!is_whole(rule) && !hidden_site(target))
        rule = find(&asked, true, BY_NAME);
    return is_whole(rule) ? rule : NULL;
}

/* The order of the rules. `*partial` is a rule that makes each request matter. */
static struct judgement choose_route(const struct question *asked, const struct rule **partial)
{
    const struct policy *policy = asked->policy;
    const struct target *target = asked->target;
    const struct rule *first = overriding(policy, target);
    if (first) {
        struct judgement verdict = by_rule(true, first);
        verdict.by_name = !first->by_address;
        return verdict;
    }
    const struct rule *address_deny = find(asked, false, BY_ADDRESS);
    const struct rule *address_allow = find(asked, true, BY_ADDRESS);
    *partial = address_deny;
    if (is_whole(address_deny))
        return by_rule(false, address_deny);
    if (is_whole(address_allow))
        return by_rule(true, address_allow);

    const struct rule *name_deny = find(asked, false, BY_NAME);
    const struct rule *name_allow = find(asked, true, BY_NAME);
    const char *hidden = hidden_site(target);
    if (!is_whole(name_deny) && (policy->default_allow || (name_allow && !hidden))) {
        const struct rule *evaded = any_name_denied(policy, target->port);
        if (hidden && evaded && !intercepts(policy, target))
            return because_of(false, evaded, hidden);
        if (hidden || (policy->default_allow && !is_whole(name_allow)))
            name_allow = NULL;
        if (name_allow && is_partial(name_allow))
            *partial = name_allow;
        else if (name_deny)
            *partial = name_deny;
        struct judgement verdict = by_rule(true, name_allow);
        verdict.by_name = target->name[0] && !hidden;
        return verdict;
    }
    if (address_allow) {
        *partial = address_allow;
        return by_rule(true, address_allow);
    }
    if (is_whole(name_deny))
        return by_rule(false, name_deny);
    return name_allow ? because_of(true, name_allow, hidden) : by_rule(false, NULL);
}

struct judgement policy_judge_connection(const struct policy *policy, const struct target *target)
{
    const struct rule *partial = NULL;
    struct judgement verdict = choose_route(&(struct question){policy, target}, &partial);
    bool intercept = intercepts(policy, target);
    if (verdict.allowed && !verdict.by_name && !target->has_address)
        verdict = (struct judgement){.reason = "the connection names no host that is allowed"};
    if (verdict.allowed && partial && !intercept && target->carrier != CARRIER_HTTP) {
        verdict = (struct judgement){0};
        text_format(verdict.reason, REASON_SIZE,
                    "only HTTP that is intercepted can pass a rule with methods or paths (%s %s)",
                    partial->kind, partial->subject);
    }
    verdict.per_request = verdict.allowed && partial;
    verdict.intercept = intercept;
    return verdict;
}

static struct judgement judge_within(const struct question *asked, bool by_name)
{
    const struct rule *rule = find(asked, false, BY_ADDRESS);
    if (rule)
        return by_rule(false, rule);
    /* A request that goes to an address gains nothing from the name it claims, nor the reverse. */
    if (!by_name && (rule = find(asked, true, BY_ADDRESS)))
        return by_rule(true, rule);
    if ((rule = find(asked, false, BY_NAME)))
        return by_rule(false, rule);
    rule = by_name ? find(asked, true, BY_NAME) : NULL;
    if (rule || asked->policy->default_allow)
        return by_rule(true, rule);
    rule = find(&(struct question){asked->policy, asked->target}, true,
                by_name ? BY_NAME : BY_ADDRESS);
    struct judgement verdict = because_of(true, rule, "the method or path is not allowed");
    verdict.by_default = true;
    return verdict;
}

struct judgement policy_judge_request(const struct policy *policy, const struct target *target,
                                      const char *method, const char *path)
{
    struct judgement connection = policy_judge_connection(policy, target);
    if (!connection.per_request)
        return connection;
    struct judgement verdict =
        judge_within(&(struct question){policy, target, method, path}, connection.by_name);
    verdict.by_name = connection.by_name;
    verdict.intercept = connection.intercept;
    verdict.per_request = true;
    return verdict;
}

struct judgement policy_judge_resolved(const struct policy *policy, const struct target *target,
                                       const struct address *address)
{
    struct target resolved = {.has_address = true, .address = *address, .port = target->port};
    /* The address that the guest used is not the one that is dialled, so it excuses nothing. */
    struct target named = *target;
    named.has_address = true;
    named.address = *address;
    if (overriding(policy, &named))
        return (struct judgement){.allowed = true};
    for (size_t i = 0; i < policy->deny.count; i++) {
        const struct rule *rule = &policy->deny.item[i];
        /* Requests are held to a rule with methods or paths only if it covers the target. */
        if (deny_covers(rule, &resolved) && !(is_partial(rule) && deny_covers(rule, target)))
            return by_rule(false, rule);
    }
    return (struct judgement){.allowed = true};
}

/* The rule that denies all of this name on this port. Port 0 stands for one that no rule lists. */
static const struct rule *name_denied(const struct policy *policy, const char *name, uint16_t port)
{
    struct target target = {.port = port};
    text_copy(target.name, sizeof(target.name), name);
    const struct rule *rule = find(&(struct question){policy, &target}, false, BY_NAME);
    return is_whole(rule) ? rule : NULL;
}

struct judgement policy_judge_name(const struct policy *policy, const char *name)
{
    for (size_t i = 0; policy->allow_first && i < policy->allow.count; i++) {
        const struct rule *rule = &policy->allow.item[i];
        if (!rule->by_address && is_whole(rule) && pattern_matches(rule->subject, name))
            return by_rule(true, rule);
    }
    const struct rule *denied = name_denied(policy, name, 0);
    if (denied)
        return by_rule(false, denied);
    for (size_t i = 0; i < policy->allow.count; i++) {
        const struct rule *rule = &policy->allow.item[i];
        if (rule->by_address || !pattern_matches(rule->subject, name))
            continue;
        for (size_t j = 0; j < (rule->ports ? json_array_size(rule->ports) : 2); j++) {
            json_int_t port = json_integer_value(json_array_get(rule->ports, j));
            if (!port)
                port = j ? PORT_HTTPS : PORT_HTTP;
            if (!(denied = name_denied(policy, name, (uint16_t)port)))
                return by_rule(true, rule);
        }
    }
    return by_rule(policy->default_allow, policy->default_allow ? NULL : denied);
}

bool policy_names_port(const struct policy *policy, uint16_t port)
{
    for (size_t i = 0; i < policy->allow.count; i++)
        if (!policy->allow.item[i].by_address && allows_port(&policy->allow.item[i], port))
            return true;
    return policy->default_allow;
}

/* Whether each rule of `some` that covers the target is among `all`. */
static bool rules_within(const struct rules *some, const struct rules *all,
                         bool (*covers)(const struct rule *, const struct target *),
                         const struct target *target)
{
    for (size_t i = 0; i < some->count; i++) {
        bool found = !covers(&some->item[i], target);
        for (size_t j = 0; j < all->count && !found; j++)
            found = json_equal(some->item[i].json, all->item[j].json);
        if (!found)
            return false;
    }
    return true;
}

static json_t *credential_rules_of(const struct policy *policy, const char *host)
{
    json_t *rules = json_array();
    for (size_t i = 0; i < policy->credential_count; i++)
        if (text_equal(policy->credential[i].host, host))
            json_array_append(rules, (json_t *)policy->credential[i].json);
    return rules;
}

static bool same_credentials(const struct policy *a, const struct policy *b,
                             const struct target *target)
{
    char address[ADDRESS_TEXT_SIZE];
    address_format(address, &target->address);
    const char *host = target->name[0] && !target->name_inferred ? target->name : address;
    json_auto_t *of_a = credential_rules_of(a, host);
    json_auto_t *of_b = credential_rules_of(b, host);
    const json_t *set_by_a = policy_header_rule(a, host, PORT_HTTPS);
    const json_t *set_by_b = policy_header_rule(b, host, PORT_HTTPS);
    return json_equal(of_a, of_b) && (set_by_a == set_by_b || json_equal(set_by_a, set_by_b));
}

bool policy_keeps(const struct policy *before, const struct policy *after,
                  const struct target *target)
{
    struct judgement was = policy_judge_connection(before, target);
    struct judgement is = policy_judge_connection(after, target);
    if (!is.allowed || is.intercept != was.intercept || !same_credentials(before, after, target))
        return false;
    /* Which requests are under way is not known here, so none may have lost its permission. */
    return !is.per_request || (was.per_request && is.by_name == was.by_name &&
                               after->default_allow >= before->default_allow &&
                               rules_within(&before->allow, &after->allow, allow_covers, target) &&
                               rules_within(&after->deny, &before->deny, deny_covers, target));
}
