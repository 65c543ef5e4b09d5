#include "unit.h"

#include "api/e2b/network_form.h"
#include "gateway/config.h"
#include "quoted_json.h"

#define RULES(domain, headers) "{'rules':{'" domain "':[{'transform':{'headers':{" headers "}}}]}}"

static struct policy translated(const json_t *network, bool internet)
{
    json_auto_t *json = NULL;
    struct problem problem = {0};
    struct policy policy = {0};
    if (!e2b_parse_network(network, internet, &json, &problem) ||
        !policy_parse(json, &policy, NULL, &problem.why.error))
        assert_string_equal(problem.why.error.text, "");
    return policy;
}

static void assert_echo(const char *given, const char *expected)
{
    json_auto_t *network = json_of(given);
    autopolicy struct policy policy = translated(network, true);
    json_auto_t *echo = e2b_render_network(policy.json);
    assert_json(echo, expected);
}

static void entries_are_taken_as_people_type_them(void **state)
{
    (void)state;
    assert_echo(
        "{'allowOut':[' API.Test.\\r\\n','api.test','*.A.test','2001:DB8::0:1','192.0.2.1'],"
        "'denyOut':['192.0.2.9/24 ','::/0'],'rules':null,'dnsServers':[],'new':1}",
        "{'allowOut':['api.test','*.a.test','2001:db8::1','192.0.2.1'],"
        "'denyOut':['192.0.2.0/24','::/0']}");
    assert_echo("{'rules':{'A.test.':[{'transform':{'headers':{'X-A':'1','X-B':' 2\\n'}}},{}],"
                "'a.test':[{'transform':{'headers':{'x-a':'3','X-C':''}}}],'*.b.test':[]}}",
                "{'rules':{'a.test':[{'transform':{'headers':{'X-A':'3','X-B':'2','X-C':''}}}],"
                "'*.b.test':[]}}");
}

static void a_value_is_split_at_its_references(void **state)
{
    (void)state;
    json_auto_t *network =
        json_of(RULES("a.test", "'A':'${x} ${e2b.secrets.a}${e2b.secrets.a}-${e2b.secrets.b.c}-'"));
    autopolicy struct policy policy = translated(network, true);
    assert_json(policy.header_rules,
                "[{'host':'a.test','headers':[{'name':'A','value':[{'text':'${x} '},"
                "{'secret':'a'},{'secret':'a'},{'text':'-'},{'secret':'b.c'},{'text':'-'}]}]}]");
}

static void only_what_looks_like_a_credential_is_masked(void **state)
{
    (void)state;
    static const struct {
        const char *network;
        bool masked;
    } cases[] = {
        {RULES("a.test", "'Authorization':'Bearer 12345678'"), true},
        {RULES("a.test", "'x-goog-API-KEY':'12345678'"), true},
        {RULES("a.test", "'Accept':'${e2b.secrets.a}'"), true},
        {RULES("a.test", "'Accept':'application/json'"), false},
        {RULES("a.test", "'X-Use-Auth':'true'"), false},
        {RULES("a.test", "'X-Token-Type':'password'"), false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *network = json_of(cases[i].network);
        autopolicy struct policy policy = translated(network, true);
        assert_int_equal(policy_has_credentials(&policy, "a.test"), cases[i].masked);
    }
}

static void refusals_name_the_cause_and_no_value(void **state)
{
    (void)state;
    static const struct {
        const char *network, *words;
        int status;
    } cases[] = {
        {"{'allowOut':'a.test'}", "allowOut must be an array", 422},
        {"{'allowOut':['a.test','']}", "allowOut[1]", 400},
        {"{'allowOut':['*']}", "0.0.0.0/0 for all", 400},
        {"{'allowOut':['a.test:443']}", "without a scheme, port", 400},
        {"{'allowOut':['https://me:hunter2@a.test']}", "without a scheme", 400},
        {"{'allowOut':['192.0.2.1\\u0000']}", "allowOut[0]", 400},
        {"{'allowOut':['192.0.2.0/33']}", "192.0.2.0/33", 400},
        {"{'denyOut':['a.test']}", "a domain can only be allowed", 400},
        {"{'egressProxy':{'address':'a.test:1','password':'hunter2'}}", "egressProxy", 501},
        {"{'dnsServers':['192.0.2.1']}", "dnsServers", 501},
        {"{'rules':{'a.test':{}}}", "must be an array", 400},
        {"{'rules':{'a.test':['hunter2']}}", "must be an object", 400},
        {RULES("*", ""), "must be a domain", 400},
        {RULES("192.0.2.1", ""), "must be a domain", 400},
        {RULES("me:hunter2@a.test", ""), "must be a domain", 400},
        {RULES("a.test", "'A':1"), "an object of strings", 422},
        {RULES("a.test", "'A: hunter2':''"), "one word", 400},
        {RULES("a.test", "'HOST':'hunter2'"), "HOST cannot be set", 400},
        {RULES("a.test", "'A':'hunter2\\r\\nB: c'"), "A: the value holds a line break", 400},
        {RULES("a.test", "'A':'hunter2\\u0000'"), "control character", 400},
        {RULES("a.test", "'A':'${e2b.secrets.hunter2'"), "must read", 400},
        {RULES("a.test", "'A':'${e2b.secret.hunter2}'"), "must read", 400},
        {RULES("a.test", "'A':'${e2b.secrets.}'"), "must read", 400},
        {RULES("a.test", "'A':'hunter2${e2b.identity.tokens.a}'"), "identity token", 501},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *network = json_of(cases[i].network);
        json_auto_t *policy = NULL;
        struct problem problem = {0};
        assert_false(e2b_parse_network(network, true, &policy, &problem));
        if (!strstr(problem.why.error.text, cases[i].words))
            assert_string_equal(problem.why.error.text, cases[i].words);
        assert_int_equal(problem.status, cases[i].status);
        assert_null(strstr(problem.why.error.text, "hunter2"));
    }
}

static bool takes(size_t domains, size_t headers, size_t references, size_t padding)
{
    autobuf struct buf value = {0};
    for (size_t i = 0; i < references; i++)
        buf_append_text(&value, "${e2b.secrets.a}");
    for (size_t i = 0; i < padding; i++)
        buf_append_text(&value, "x");
    json_auto_t *values = json_object(), *rules = json_object(), *policy = NULL;
    for (size_t i = 0; i < MAX_OF(domains, headers); i++) {
        autofree char *name = must_format("a%zu", i);
        if (i < headers)
            json_object_set_new(values, name, json_string(buf_text(&value)));
        if (i < domains)
            json_object_set_new(rules, name,
                                json_pack("[{s{sO}}]", "transform", "headers", values));
    }
    json_auto_t *network = json_pack("{sO}", "rules", rules);
    return e2b_parse_network(network, true, &policy, &(struct problem){0});
}

static void each_limit_is_where_it_is_said_to_be(void **state)
{
    (void)state;
    for (size_t over = 0; over <= 1; over++) {
        assert_int_equal(takes(POLICY_MAX_HEADER_RULES + over, 1, 0, 1), !over);
        assert_int_equal(takes(1, POLICY_MAX_HEADERS + over, 0, 1), !over);
        assert_int_equal(takes(1, 1, POLICY_MAX_PARTS, over), !over);
        assert_int_equal(takes(1, 1, 0, POLICY_MAX_TEXT + over), !over);
        assert_int_equal(takes(POLICY_MAX_ALL_PARTS / 32 + over, 32, 0, 1), !over);
    }
}

/* Against a model of E2B's rules, in a world small enough that random entries often meet. */

enum {
    ROUNDS = 600,
    ADDRESS_ENTRIES = 6,
    NAMED_HOSTS = 3,
};

/* The last stands for no name. */
static const struct {
    const char *name, *address;
} hosts[] = {{"a.test", "192.0.2.1"},
             {"x.a.test", "192.0.2.200"},
             {"b.test", "203.0.113.1"},
             {"", "192.0.2.2"}};

/* Each with a bit for every host that it covers. The first is all traffic. */
static const struct {
    const char *text;
    unsigned covers;
} entries[] = {
    {"0.0.0.0/0", 0x7}, {"192.0.2.1", 0x1},   {"192.0.2.0/24", 0x3}, {"192.0.2.128/25", 0x2},
    {"::/0", 0},        {"200.0.0.0/5", 0x4}, {"a.test", 0x1},       {"*.a.test", 0x2},
    {"*.test", 0x7},    {"b.test", 0x4},
};

/* Sets of hosts. */
struct model {
    unsigned by_address, by_name, denied;
};

static unsigned seed;

static json_t *random_network(bool internet, struct model *model)
{
    json_t *allow = json_array(), *deny = json_array();
    *model = (struct model){.denied = internet ? 0 : ~0u};
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        bool is_address = i < ADDRESS_ENTRIES;
        unsigned covers = entries[i].covers;
        if (rand_r(&seed) % (i ? 6 : 12) == 0) {
            json_array_append_new(allow, json_string(entries[i].text));
            *(is_address ? &model->by_address : &model->by_name) |= covers;
        }
        if (is_address && rand_r(&seed) % 4 == 0) {
            json_array_append_new(deny, json_string(entries[i].text));
            model->denied |= covers;
        }
    }
    return json_pack("{so so}", "allowOut", allow, "denyOut", deny);
}

static bool model_allows(const struct model *model, size_t host, bool says_name)
{
    return (model->by_address | (says_name ? model->by_name : 0) | ~model->denied) >> host & 1;
}

static struct address address_of(size_t host)
{
    struct address address;
    assert_true(address_parse(hosts[host].address, &address));
    return address;
}

/* The host that a guest reaches if it dials one and names another, as the gateway goes; or -1. */
static int reached(const struct policy *policy, enum carrier carrier, size_t dialled, size_t named,
                   uint16_t port)
{
    struct target target = {carrier, .has_address = true, .address = address_of(dialled),
                            .port = port};
    text_copy(target.name, HOST_SIZE, hosts[named].name);
    struct judgement verdict = policy_judge_connection(policy, &target);
    struct address resolved = address_of(named);
    assert_false(verdict.intercept);
    if (!verdict.allowed || !verdict.by_name)
        return verdict.allowed ? (int)dialled : -1;
    return policy_judge_resolved(policy, &target, &resolved).allowed ? (int)named : -1;
}

static void check_host(const struct policy *policy, const struct model *model, size_t host)
{
    const size_t nameless = NAMED_HOSTS;
    int with_name = model_allows(model, host, true) ? (int)host : -1;
    int without = model_allows(model, host, false) ? (int)host : -1;
    assert_int_equal(reached(policy, CARRIER_TLS, host, host, PORT_HTTPS), with_name);
    assert_int_equal(reached(policy, CARRIER_HTTP, host, host, PORT_HTTP), with_name);
    assert_int_equal(reached(policy, CARRIER_TLS, host, host, 8443), without);
    assert_int_equal(reached(policy, CARRIER_TLS, host, nameless, PORT_HTTPS), without);
    assert_int_equal(reached(policy, CARRIER_OPAQUE, host, nameless, 22), without);
    if ((model->by_name >> host & 1) || !model->denied)
        assert_true(policy_judge_name(policy, hosts[host].name).allowed);
    /* Another's name or address wins a guest nothing. */
    for (size_t other = 0; other < NAMED_HOSTS; other++) {
        int got = reached(policy, CARRIER_TLS, other, host, PORT_HTTPS);
        assert_true(got < 0 || model_allows(model, (size_t)got, (size_t)got == host));
        /* Nor does it lose anything, where no entry is about that address. */
        if (!((model->by_address | model->denied) >> other & 1))
            assert_int_equal(got, with_name);
    }
}

static void the_policy_decides_as_e2b_does(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        bool internet = round % 4;
        struct model model;
        json_auto_t *network = random_network(internet, &model);
        autopolicy struct policy policy = translated(network, internet);
        for (size_t host = 0; host < NAMED_HOSTS; host++)
            check_host(&policy, &model, host);
        json_auto_t *echo = e2b_render_network(policy.json);
        autopolicy struct policy again = translated(echo, e2b_has_internet(policy.json));
        assert_true(json_equal(again.json, policy.json));
    }
}

static void denying_all_traffic_covers_the_gateways_ipv6(void **state)
{
    (void)state;
    json_auto_t *network = json_of("{'denyOut':['0.0.0.0/0']}");
    autopolicy struct policy policy = translated(network, true);
    const struct target stand_in = {CARRIER_TLS, "six.test", .port = PORT_HTTPS};
    assert_false(policy_judge_name(&policy, stand_in.name).allowed);
    assert_false(policy_judge_connection(&policy, &stand_in).allowed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_are_taken_as_people_type_them),
        cmocka_unit_test(a_value_is_split_at_its_references),
        cmocka_unit_test(only_what_looks_like_a_credential_is_masked),
        cmocka_unit_test(refusals_name_the_cause_and_no_value),
        cmocka_unit_test(each_limit_is_where_it_is_said_to_be),
        cmocka_unit_test(the_policy_decides_as_e2b_does),
        cmocka_unit_test(denying_all_traffic_covers_the_gateways_ipv6),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
