#include "unit.h"

#include "base/text.h"
#include "gateway/config.h"
#include "quoted_json.h"

#define DENY_BUT(rules) "{'egress':{'default_action':'deny','allow':[" rules "]}}"
#define ON(egress, rest) "{'tls_interception':'on','egress':{" egress "}" rest "}"
#define CREDENTIAL(id, destination, bindings)                                                      \
    "{'rule_id':'" id "','destination':{" destination "},'supported_http_methods':['*'],"          \
    "'credential_header_bindings':[" bindings "]}"
#define BINDING(header, id) "{'header_name':'" header "','credential_reference_id':'" id "'}"
#define WITH_CREDENTIALS(rules)                                                                    \
    ON("'default_action':'deny'", ",'network_credential_rules':[" rules "]")

static struct policy parsed(const char *text)
{
    json_auto_t *json = json_of(text);
    struct policy policy = {0};
    struct error err = {0};
    if (!policy_parse(json, &policy, NULL, &err))
        assert_string_equal(err.text, "");
    return policy;
}

static struct target target_of(enum carrier carrier, const char *name, const char *address,
                               uint16_t port)
{
    struct target target = {.carrier = carrier, .has_address = true, .port = port};
    target.name_inferred = carrier == CARRIER_OPAQUE && *name;
    text_copy(target.name, HOST_SIZE, name);
    assert_true(address_parse(address, &target.address));
    return target;
}

static struct judgement judge(const struct policy *policy, enum carrier carrier, const char *name,
                              const char *address, uint16_t port)
{
    struct target target = target_of(carrier, name, address, port);
    return policy_judge_connection(policy, &target);
}

static void the_form_is_canonical(void **state)
{
    (void)state;
    autopolicy struct policy policy =
        parsed("{'tls_interception':'off','network_credential_rules':[],'egress':{'deny':null,"
               "'default_action':'deny','allow':[{'domain':'API.test.'},{'domain':'api.test'},"
               "{'cidr':'192.0.2.9/24','ports':[22,22]},{'ip':'::ffff:192.0.2.1'}]}}");
    json_auto_t *expected =
        json_of("{'version':'v1','egress':{'default_action':'deny','deny':[],'allow':["
                "{'domain':'api.test'},{'cidr':'192.0.2.0/24','ports':[22]},{'ip':'192.0.2.1'}]}}");
    assert_true(json_equal(policy.json, expected));
}

static void errors_name_the_field(void **state)
{
    (void)state;
    static const struct {
        const char *text, *field;
        bool shape;
    } cases[] = {
        {"{}", "egress", true},
        {"{'egress':{'default_action':'drop'}}", "egress.default_action", true},
        {DENY_BUT("{'domain':'a.test','port':1}"), "egress.allow[0].port", true},
        {DENY_BUT("{'domain':'a.test','ip':'192.0.2.1'}"), "egress.allow[0]", true},
        {DENY_BUT("{'domain':'a.test'},{'domain':'*.test'}"), "egress.allow[1].domain", false},
        {DENY_BUT("{'domain':'192.0.2.1'}"), "egress.allow[0].domain", false},
        {DENY_BUT("{'domain':'a.test\\u0000b'}"), "egress.allow[0].domain", false},
        {DENY_BUT("{'wildcard_domain':'*a.test'}"), "egress.allow[0].wildcard_domain", false},
        {DENY_BUT("{'domain':'a.test','ports':[]}"), "egress.allow[0].ports", false},
        {DENY_BUT("{'domain':'a.test','ports':[1,65536]}"), "egress.allow[0].ports[1]", false},
        {DENY_BUT("{'domain':'a.test','methods':['GET']}"), "egress.allow[0].methods", false},
        {DENY_BUT("{'ip':'::1','path_prefixes':['/..']}"), "egress.allow[0].path_prefixes[0]",
         false},
        {WITH_CREDENTIALS(CREDENTIAL("r", "'exact_host':'a.test'", BINDING("HOST", "s"))),
         "network_credential_rules[0].credential_header_bindings[0].header_name", false},
        {ON("'default_action':'deny'",
            ",'tls_interception_exemptions':['*.test'],'network_credential_rules':[" CREDENTIAL(
                "r", "'exact_host':'a.test'", BINDING("A", "s")) "]"),
         "network_credential_rules[0].destination.exact_host", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *json = json_of(cases[i].text);
        autofree char *field = must_format("network_policy.%s", cases[i].field);
        struct policy policy;
        struct policy_fault fault;
        struct error err = {0};
        assert_false(policy_parse(json, &policy, &fault, &err));
        assert_string_equal(fault.field, field);
        assert_int_equal(fault.shape, cases[i].shape);
        assert_true(text_starts(err.text, field));
    }
}

static void a_domain_rule_needs_a_name_and_dials_it(void **state)
{
    (void)state;
    autopolicy struct policy policy = parsed(DENY_BUT(
        "{'domain':'a.test'},{'wildcard_domain':'*.b.test'},{'domain':'db.test','ports':[5432]}"));
    struct judgement verdict = judge(&policy, CARRIER_TLS, "a.test", "192.0.2.1", 443);
    assert_true(verdict.allowed && verdict.by_name);
    assert_string_equal(verdict.reason, "allow domain a.test");
    assert_true(judge(&policy, CARRIER_HTTP, "x.y.b.test", "192.0.2.1", 80).allowed);
    assert_true(judge(&policy, CARRIER_OPAQUE, "db.test", "192.0.2.1", 5432).allowed);
    static const char *const others[] = {"",        "xa.test",         "x.a.test", "b.test",
                                         "xb.test", "x.b.test.c.test", "db.test"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(judge(&policy, CARRIER_TLS, others[i], "192.0.2.1", 443).allowed);
    assert_false(judge(&policy, CARRIER_TLS, "a.test", "192.0.2.1", 9999).allowed);
    assert_false(judge(&policy, CARRIER_OPAQUE, "a.test", "192.0.2.1", 443).allowed);

    struct target nameless = target_of(CARRIER_TLS, "db.test", "192.0.2.1", 5432);
    nameless.name_inferred = true;
    assert_false(policy_judge_connection(&policy, &nameless).allowed);
}

static void denials_hold_under_default_allow(void **state)
{
    (void)state;
    autopolicy struct policy policy =
        parsed("{'egress':{'default_action':'allow','allow':[{'ip':'203.0.113.1'}],"
               "'deny':[{'domain':'bad.test'},{'cidr':'198.51.100.0/24'}]}}");
    assert_string_equal(judge(&policy, CARRIER_TLS, "bad.test", "192.0.2.1", 8443).reason,
                        "deny domain bad.test");
    assert_false(policy_judge_name(&policy, "bad.test").allowed);
    assert_false(judge(&policy, CARRIER_TLS, "", "192.0.2.1", 443).allowed);
    assert_true(judge(&policy, CARRIER_TLS, "", "203.0.113.1", 443).allowed);
    assert_true(judge(&policy, CARRIER_OPAQUE, "", "192.0.2.1", 22).allowed);

    struct target good = target_of(CARRIER_TLS, "good.test", "192.0.2.1", 443);
    struct address resolved;
    assert_true(policy_judge_connection(&policy, &good).by_name);
    assert_true(address_parse("64:ff9b::198.51.100.7", &resolved));
    assert_false(policy_judge_resolved(&policy, &good, &resolved).allowed);
}

static void methods_and_paths_admit_only_http(void **state)
{
    (void)state;
    autopolicy struct policy policy = parsed(
        ON("'default_action':'deny','deny':[{'domain':'a.test','path_prefixes':['/v1/admin']}],"
           "'allow':[{'wildcard_domain':'*.test','ports':[8443],'methods':['get'],"
           "'path_prefixes':['/v1']}]",
           ",'tls_interception_exemptions':['pinned.test']"));
    struct target target = target_of(CARRIER_TLS, "a.test", "192.0.2.1", 8443);
    assert_true(policy_judge_request(&policy, &target, "GET", "/v1/x?y").allowed);
    assert_false(policy_judge_request(&policy, &target, "POST", "/v1/x").allowed);
    assert_false(policy_judge_request(&policy, &target, "GET", "/v2").allowed);
    assert_false(policy_judge_request(&policy, &target, "GET", "/v1//Admin").allowed);
    assert_false(judge(&policy, CARRIER_OPAQUE, "a.test", "192.0.2.1", 8443).allowed);
    assert_false(judge(&policy, CARRIER_TLS, "pinned.test", "192.0.2.1", 8443).allowed);
}

static void the_first_credential_rule_wins_for_each_header(void **state)
{
    (void)state;
    autopolicy struct policy policy = parsed(WITH_CREDENTIALS(CREDENTIAL(
        "narrow", "'exact_host':'A.test','path_prefix':'/r'",
        BINDING("Key", "one")) "," CREDENTIAL("wide", "'exact_host':'a.test'",
                                              BINDING("KEY", "two") "," BINDING("B", "three"))));
    const struct binding *found[POLICY_MAX_BINDINGS];
    assert_int_equal(policy_match_credentials(&policy, "a.test", 443, "PUT", "/r/x", found), 2);
    assert_string_equal(found[0]->reference_id, "one");
    assert_string_equal(found[1]->reference_id, "three");
    assert_int_equal(policy_match_credentials(&policy, "a.test", 443, "GET", "/r2", found), 2);
    assert_string_equal(found[0]->reference_id, "two");
    assert_int_equal(policy_match_credentials(&policy, "a.test", 443, "GET", "/r/../x", found), 0);
    assert_int_equal(policy_match_credentials(&policy, "a.test", 443, "TRACE", "/r", found), 0);
    assert_int_equal(policy_match_credentials(&policy, "a.test", 8443, "GET", "/r", found), 0);
    assert_false(judge(&policy, CARRIER_TLS, "a.test", "192.0.2.1", 443).allowed);
}

static void a_rotated_secret_is_kept_only_for_masking(void **state)
{
    (void)state;
    autoconfig struct config *first = NULL;
    autoconfig struct config *second = NULL;
    struct error err = {0};
    assert_true(config_parse(text_slice("{\"secrets\":{\"s\":{\"value\":\"old\"}}}"), -1, -1, NULL,
                             &first, &err));
    assert_true(config_parse(
        text_slice("{\"secrets\":{\"s\":{\"value\":\"new\",\"hosts\":[\"*.A.test\"]}}}"), -1, -1,
        first, &second, &err));
    assert_string_equal(config_secret(second, "s", "x.a.test"), "new");
    assert_null(config_secret(second, "s", "b.test"));
    assert_int_equal(second->secret_count, 2);
    assert_string_equal(second->secret[1].value, "old");
    assert_false(config_parse(text_slice("{\"secrets\":hunter}"), -1, -1, NULL, &first, &err));
    assert_null(strstr(err.text, "hunter"));
}

/* Properties, over a world small enough that random rules often meet. */

enum {
    ROUNDS = 1500,
    PROBES = 24,
};

static unsigned seed;
#define ANY(array) ((array)[(size_t)rand_r(&seed) % COUNT_OF(array)])

static const char *const names[] = {"a.test", "x.a.test", "b.test", ""};
static const char *const addresses[] = {"192.0.2.1", "192.0.2.200", "203.0.113.1"};
static const char *const methods[] = {"GET", "POST"};
static const char *const paths[] = {"/", "/p", "/p/q", "/P", "/p/../r"};
static const uint16_t ports[] = {80, 443, 22};

static bool one_in(int count)
{
    return rand_r(&seed) % count == 0;
}

static json_t *random_rule(bool intercepts)
{
    static const char *const subjects[][2] = {
        {"domain", "a.test"},          {"domain", "b.test"}, {"wildcard_domain", "*.a.test"},
        {"wildcard_domain", "*.test"}, {"ip", "192.0.2.1"},  {"cidr", "192.0.2.0/24"}};
    const char *const *subject = ANY(subjects);
    json_t *rule = json_pack("{ss}", subject[0], subject[1]);
    if (one_in(3))
        json_object_set_new(rule, "ports", json_pack("[i]", ANY(ports)));
    if (intercepts && one_in(4))
        json_object_set_new(rule, "methods", json_pack("[s]", ANY(methods)));
    if (intercepts && one_in(4))
        json_object_set_new(rule, "path_prefixes", json_pack("[s]", "/p"));
    return rule;
}

static json_t *random_rules(bool intercepts, int most)
{
    json_t *rules = json_array();
    for (int count = rand_r(&seed) % (most + 1); count > 0; count--)
        json_array_append_new(rules, random_rule(intercepts));
    return rules;
}

static struct policy merged(const json_t *base, const json_t *fragment)
{
    struct policy policy = {0};
    struct error err = {0};
    assert_true(policy_merge(base, fragment, &policy, NULL, &err));
    return policy;
}

static struct policy random_policy(void)
{
    bool intercepts = !one_in(3);
    json_t *allow = random_rules(intercepts, 4);
    json_t *deny = random_rules(intercepts, 2);
    json_auto_t *json = json_pack("{ss s{so so}}", "tls_interception", intercepts ? "on" : "off",
                                  "egress", "allow", allow, "deny", deny);
    if (one_in(3))
        json_object_set_new(json_object_get(json, "egress"), "default_action",
                            json_string("allow"));
    if (one_in(4))
        json_object_set_new(json, "tls_interception_exemptions", json_pack("[s]", "b.test"));
    return merged(NULL, json);
}

struct probe {
    struct target target;
    const char *method, *path;
};

static struct probe random_probe(void)
{
    static const enum carrier carriers[] = {CARRIER_OPAQUE, CARRIER_TLS, CARRIER_HTTP};
    enum carrier carrier = ANY(carriers);
    const char *name = ANY(names);
    const char *address = ANY(addresses);
    struct probe probe = {target_of(carrier, name, address, ANY(ports))};
    probe.method = ANY(methods);
    probe.path = ANY(paths);
    return probe;
}

static struct judgement ask(const struct policy *policy, const struct probe *probe)
{
    return policy_judge_request(policy, &probe->target, probe->method, probe->path);
}

static bool lists(const json_t *list, json_t *wanted)
{
    bool found = false;
    for (size_t i = 0; i < json_array_size(list); i++)
        found |= json_equal(json_array_get(list, i), wanted);
    json_decref(wanted);
    return found;
}

/* A second, plainer reading of a list of rules. */
static bool any_matches(const struct rules *rules, bool allow, bool by_address,
                        const struct probe *probe)
{
    const struct target *target = &probe->target;
    bool under = allow ? text_equal(probe->path, "/p") || text_equal(probe->path, "/p/q")
                       : !text_equal(probe->path, "/");
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->item[i];
        if (rule->by_address == by_address &&
            (by_address ? cidr_holds(&rule->range, &target->address)
                        : pattern_matches(rule->subject, target->name)) &&
            (rule->ports ? lists(rule->ports, json_integer(target->port))
                         : !allow || by_address || target->port != 22) &&
            (!rule->methods || lists(rule->methods, json_string(probe->method))) &&
            (!rule->path_prefixes || under))
            return true;
    }
    return false;
}

static void whatever_passes_has_a_rule_for_its_route_and_none_against(void **state)
{
    (void)state;
    seed = 1;
    size_t passed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        autopolicy struct policy policy = random_policy();
        for (int i = 0; i < PROBES; i++) {
            struct probe probe = random_probe();
            struct judgement verdict = ask(&policy, &probe);
            if (!verdict.allowed)
                continue;
            passed++;
            assert_true(policy.default_allow ||
                        any_matches(&policy.allow, true, !verdict.by_name, &probe));
            assert_false(any_matches(&policy.deny, false, true, &probe));
            if (any_matches(&policy.deny, false, false, &probe))
                assert_true(!verdict.by_name && any_matches(&policy.allow, true, true, &probe));
            if (verdict.per_request)
                assert_true(verdict.intercept || probe.target.carrier == CARRIER_HTTP);
            if (verdict.by_name)
                assert_true(policy_judge_name(&policy, probe.target.name).allowed);
        }
    }
    assert_true(passed > ROUNDS);
}

static void a_connection_is_kept_only_if_its_requests_still_pass(void **state)
{
    (void)state;
    seed = 2;
    size_t kept = 0;
    for (int round = 0; round < ROUNDS; round++) {
        autopolicy struct policy before = random_policy();
        autopolicy struct policy other = random_policy();
        autopolicy struct policy after = merged(one_in(2) ? before.json : NULL, other.json);
        for (int i = 0; i < PROBES; i++) {
            struct probe probe = random_probe();
            if (!ask(&before, &probe).allowed)
                continue;
            assert_true(policy_keeps(&before, &before, &probe.target));
            if (policy_keeps(&before, &after, &probe.target)) {
                assert_true(ask(&after, &probe).allowed);
                kept++;
            }
        }
    }
    assert_true(kept > ROUNDS);
}

static void merging_is_idempotent_and_its_order_changes_no_verdict(void **state)
{
    (void)state;
    seed = 3;
    for (int round = 0; round < ROUNDS / 3; round++) {
        autopolicy struct policy a = random_policy();
        autopolicy struct policy b = random_policy();
        autopolicy struct policy both = merged(a.json, b.json);
        autopolicy struct policy again = merged(both.json, b.json);
        autopolicy struct policy reversed = merged(b.json, a.json);
        assert_true(json_equal(both.json, again.json));
        for (int i = 0; i < PROBES; i++) {
            struct probe probe = random_probe();
            assert_int_equal(ask(&both, &probe).allowed, ask(&reversed, &probe).allowed);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_form_is_canonical),
        cmocka_unit_test(errors_name_the_field),
        cmocka_unit_test(a_domain_rule_needs_a_name_and_dials_it),
        cmocka_unit_test(denials_hold_under_default_allow),
        cmocka_unit_test(methods_and_paths_admit_only_http),
        cmocka_unit_test(the_first_credential_rule_wins_for_each_header),
        cmocka_unit_test(a_rotated_secret_is_kept_only_for_masking),
        cmocka_unit_test(whatever_passes_has_a_rule_for_its_route_and_none_against),
        cmocka_unit_test(a_connection_is_kept_only_if_its_requests_still_pass),
        cmocka_unit_test(merging_is_idempotent_and_its_order_changes_no_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
