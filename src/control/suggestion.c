#include "control/suggestion.h"

#include "base/text.h"
#include "gateway/policy.h"

/* How the gateway's reasons start. */
#define BY_ADDRESS_RULE "allow ip"
#define BY_RANGE_RULE "allow cidr"
#define BY_DEFAULT "default deny"
#define BY_LIMITS "the method or path is not allowed"

/* A host and a port; 0 for a name that was only looked up. */
struct place {
    struct host host;
    uint16_t port;
};

/* Each object is in the order of first appearance. */
struct survey {
    struct policy current;
    json_t *resolved; /* the names whose lookup was allowed */
    json_t *dialled;  /* the hosts that a connection was for */
    json_t *reached;  /* by place: its destination */
    json_t *refused;  /* by place and reason: its report */
};

static void survey_free(struct survey *survey)
{
    policy_free(&survey->current);
    json_decref(survey->resolved);
    json_decref(survey->dialled);
    json_decref(survey->reached);
    json_decref(survey->refused);
}

static const char *text_at(const json_t *entry, const char *key)
{
    const char *text = json_text_at(entry, key);
    return text ? text : "";
}

/* The guest chose these texts, so only what parses as a host is passed on. */
static bool place_of_entry(const struct survey *survey, const json_t *entry, struct place *out)
{
    const char *host = text_at(entry, "host");
    const char *reason = text_at(entry, "reason");
    json_int_t port = json_integer_value(json_object_get(entry, "port"));
    bool by_address = text_starts(reason, BY_ADDRESS_RULE) || text_starts(reason, BY_RANGE_RULE);
    /* On these ports a domain rule passes only HTTP and TLS. */
    bool needs_address = text_equal(text_at(entry, "protocol"), "tcp") &&
                         text_equal(text_at(entry, "verdict"), "allow") &&
                         is_web_port((uint16_t)port);
    if (!host[0] || needs_address || (by_address && !json_object_get(survey->resolved, host)))
        host = text_at(entry, "address");
    out->port = text_equal(text_at(entry, "protocol"), "dns") ? 0 : (uint16_t)port;
    return host_parse(text_slice(host), &out->host);
}

static const char *kind_of(const struct place *place)
{
    return place->host.is_address ? "ip" : "domain";
}

static json_t *destination_of(const struct place *place)
{
    return json_pack("{ss so*}", kind_of(place), place->host.text, "ports",
                     place->port ? json_pack("[i]", place->port) : NULL);
}

static struct place place_of_destination(const json_t *destination)
{
    const json_t *port = json_array_get(json_object_get(destination, "ports"), 0);
    const char *name = json_text_at(destination, "domain");
    struct place place = {.port = (uint16_t)json_integer_value(port)};
    IGNORE(host_parse(text_slice(name ? name : text_at(destination, "ip")), &place.host));
    return place;
}

static char *key_of(const struct place *place, const char *reason)
{
    return must_format("%s %d %s", place->host.text, place->port, reason);
}

static bool lacks_only_a_rule(const struct place *place, const char *reason)
{
    return (text_starts(reason, BY_DEFAULT) || text_starts(reason, BY_LIMITS)) &&
           !(place->host.is_address && address_blocked(&place->host.address));
}

static void note_refusal(struct survey *survey, const struct place *place, const char *reason)
{
    autofree char *key = key_of(place, reason);
    json_t *report = json_object_get(survey->refused, key);
    if (!report) {
        report = json_pack("{so si ss sb}", "destination", destination_of(place), "count", 0,
                           "reason", reason, "allowable", lacks_only_a_rule(place, reason));
        json_object_set_new(survey->refused, key, report);
    }
    json_t *count = json_object_get(report, "count");
    json_integer_set(count, json_integer_value(count) + 1);
}

static void note_entry(struct survey *survey, const json_t *entry)
{
    struct place place;
    if (!place_of_entry(survey, entry, &place))
        return;
    autofree char *key = key_of(&place, "");
    if (place.port)
        json_object_set_new(survey->dialled, place.host.text, json_true());
    if (!text_equal(text_at(entry, "verdict"), "allow"))
        note_refusal(survey, &place, text_at(entry, "reason"));
    else if (place.port)
        json_object_set_new(survey->reached, key, destination_of(&place));
    else
        json_object_set_new(survey->resolved, place.host.text, json_true());
}

static bool has_member(const json_t *list, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), value))
            return true;
    return false;
}

static bool rule_covers(const struct rule *rule, const struct place *place)
{
    json_auto_t *port = json_integer(place->port);
    if (rule->ports ? !has_member(rule->ports, port)
                    : !rule->by_address && !is_web_port(place->port))
        return false;
    if (place->host.is_address)
        return rule->by_address && cidr_holds(&rule->range, &place->host.address);
    return !rule->by_address && pattern_matches(rule->subject, place->host.text);
}

/* A new array of the {methods, path_prefixes} within which it is allowed; empty for no limit. */
static json_t *limits_on(const struct policy *policy, const struct place *place)
{
    json_t *limits = json_array();
    for (size_t i = 0; i < policy->allow.count && !policy->default_allow; i++) {
        const struct rule *rule = &policy->allow.item[i];
        if (!rule_covers(rule, place))
            continue;
        if (!rule->methods && !rule->path_prefixes) {
            json_array_clear(limits);
            break;
        }
        json_array_append_new(limits, json_pack("{sO* sO*}", "methods", rule->methods,
                                                "path_prefixes", rule->path_prefixes));
    }
    return limits;
}

static bool same_but_for_ports(const json_t *a, const json_t *b)
{
    static const char *const fields[] = {"ip", "domain", "methods", "path_prefixes"};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const json_t *field = json_object_get(a, fields[i]);
        const json_t *other = json_object_get(b, fields[i]);
        if ((field || other) && !json_equal(field, other))
            return false;
    }
    return true;
}

/* Joins it to a rule that differs only in its ports, if it can. False if there is no room. */
static bool add_rule(json_t *rules, const struct place *place, json_t *limit)
{
    json_auto_t *rule = destination_of(place);
    json_object_update(rule, limit);
    json_t *port = json_array_get(json_object_get(rule, "ports"), 0);
    for (size_t i = 0; port && i < json_array_size(rules); i++) {
        json_t *ports = json_object_get(json_array_get(rules, i), "ports");
        if (ports && json_array_size(ports) < POLICY_MAX_ITEMS &&
            same_but_for_ports(json_array_get(rules, i), rule))
            return has_member(ports, port) || json_array_append(ports, port) == 0;
    }
    return json_array_size(rules) < POLICY_MAX_RULES && json_array_append(rules, rule) == 0;
}

static bool allow_reached(const struct survey *survey, json_t *rules)
{
    const char *key = NULL;
    json_t *destination = NULL;
    bool fits = true;
    json_object_foreach (survey->reached, key, destination) {
        const struct place place = place_of_destination(destination);
        json_auto_t *limits = limits_on(&survey->current, &place);
        for (size_t i = 0; i < MAX_OF(json_array_size(limits), 1); i++)
            fits &= add_rule(rules, &place, json_array_get(limits, i));
    }
    return fits;
}

/* A lookup says less than the connection that followed it, and what has passed since is settled. */
static bool is_news(const struct survey *survey, const struct place *place, bool allowable)
{
    if (!place->port)
        return !json_object_get(survey->dialled, place->host.text);
    autofree char *key = key_of(place, "");
    json_auto_t *limits = limits_on(&survey->current, place);
    return !allowable || !json_object_get(survey->reached, key) || json_array_size(limits);
}

/* Those that are to be allowed go to `rules`, which may be NULL, and the others to `reports`. */
static bool sort_refused(const struct survey *survey, json_t *rules, json_t *reports)
{
    const char *key = NULL;
    json_t *report = NULL;
    bool fits = true;
    json_object_foreach (survey->refused, key, report) {
        const struct place place = place_of_destination(json_object_get(report, "destination"));
        bool allowable = json_is_true(json_object_get(report, "allowable"));
        if (!is_news(survey, &place, allowable))
            continue;
        if (rules && allowable)
            fits &= add_rule(rules, &place, NULL);
        else
            json_array_append(reports, report);
    }
    return fits;
}

static json_t *credentials_in_use(const struct survey *survey)
{
    json_t *kept = json_array();
    for (size_t i = 0; i < survey->current.credential_count; i++) {
        const struct credential_rule *rule = &survey->current.credential[i];
        if (json_object_get(survey->dialled, rule->host))
            json_array_append_new(kept, json_deep_copy(rule->json));
    }
    return kept;
}

bool suggest_policy(const json_t *current, const json_t *decisions, bool include_refused,
                    json_t **out, struct error *err)
{
    __attribute__((cleanup(survey_free))) struct survey survey = {.resolved = json_object(),
                                                                  .dialled = json_object(),
                                                                  .reached = json_object(),
                                                                  .refused = json_object()};
    if (!policy_parse(current, &survey.current, NULL, err))
        return false;
    for (size_t i = 0; i < json_array_size(decisions); i++)
        note_entry(&survey, json_array_get(decisions, i));

    json_auto_t *rules = json_array();
    json_auto_t *reports = json_array();
    bool fits = allow_reached(&survey, rules);
    fits &= sort_refused(&survey, include_refused ? rules : NULL, reports);
    json_auto_t *draft = json_deep_copy(survey.current.json);
    json_t *egress = json_object_get(draft, "egress");
    json_object_set_new(egress, "default_action", json_string("deny"));
    json_object_set(egress, "allow", rules);
    json_object_set_new(draft, "network_credential_rules", credentials_in_use(&survey));
    autopolicy struct policy suggested = {0};
    if (!policy_parse(draft, &suggested, NULL, err))
        return false;
    *out =
        json_pack("{sO sO sb}", "policy", suggested.json, "refused", reports, "truncated", !fits);
    return true;
}
