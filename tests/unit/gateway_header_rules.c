#include "unit.h"

#include "gateway/proxy/credentials.h"
#include "gateway/proxy/fields.h"
#include "quoted_json.h"

#define OPEN(rest) "{'egress':{'default_action':'allow'}," rest "}"
#define RULES(rules) OPEN("'header_rules':[" rules "]")
#define RULE(host, parts) "{'host':'" host "','headers':[{'name':'A','value':[" parts "]}]}"

static struct policy parsed(const char *text)
{
    json_auto_t *json = json_of(text);
    struct policy policy = {0};
    assert_true(policy_parse(json, &policy, NULL, &(struct error){0}));
    return policy;
}

static void errors_name_the_field(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {RULES(RULE("*", "")), "[0].host"},
        {RULES(RULE("a.test", "") "," RULE("A.test.", "{'text':'b'}")), "[1].host"},
        {RULES(RULE("a.test", "{}")), "[0].headers[0].value[0]"},
        {RULES(RULE("a.test", "{'masked':true}")), "[0].headers[0].value[0]"},
        {RULES(RULE("a.test", "{'text':'a','secret':'b'}")), "[0].headers[0].value[0]"},
        {RULES(RULE("a.test", "{'text':'a\\r\\nB: c'}")), "[0].headers[0].value[0].text"},
        {RULES(RULE("a.test", "{'secret':'a','masked':false}")), "[0].headers[0].value[0].masked"},
        {RULES("{'host':'a.test','headers':[{'name':'Host','value':[]}]}"), "[0].headers[0].name"},
        {RULES("{'host':'a.test','headers':[{'name':'A','value':[]},{'name':'a','value':[]}]}"),
         "[0].headers"},
        {OPEN("'tls_interception_exemptions':['a.test'],'header_rules':[" RULE("*.test", "") "]"),
         "[0].host"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *json = json_of(cases[i][0]);
        autofree char *field = must_format("network_policy.header_rules%s", cases[i][1]);
        struct policy policy;
        struct policy_fault fault;
        assert_false(policy_parse(json, &policy, &fault, &(struct error){0}));
        assert_string_equal(fault.field, field);
    }
}

static void the_closest_rule_holds_and_only_its_hosts_are_intercepted(void **state)
{
    (void)state;
    autopolicy struct policy policy = parsed(RULES(RULE("*.a.test", "") "," RULE(
        "x.b.a.test", "") "," RULE("*.b.a.test", "") ",{'host':'c.a.test','headers':[]}"));
    static const char *const cases[][2] = {
        {"b.a.test", "*.a.test"},       {"x.b.a.test", "x.b.a.test"}, {"y.b.a.test", "*.b.a.test"},
        {"y.x.b.a.test", "*.b.a.test"}, {"c.a.test", NULL},           {"a.test", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct target target = {CARRIER_TLS, .port = PORT_HTTPS};
        text_copy(target.name, HOST_SIZE, cases[i][0]);
        const json_t *rule = policy_header_rule(&policy, target.name, PORT_HTTPS);
        assert_string_equal(rule ? json_text_at(rule, "host") : "", cases[i][1] ? cases[i][1] : "");
        assert_int_equal(policy_judge_connection(&policy, &target).intercept, rule != NULL);
        target.port = 8443;
        assert_false(policy_judge_connection(&policy, &target).intercept);
    }
}

static void a_connection_is_cut_only_if_its_own_rule_changes(void **state)
{
    (void)state;
    autopolicy struct policy before =
        parsed(RULES(RULE("a.test", "{'text':'1'}") "," RULE("b.test", "{'text':'1'}")));
    autopolicy struct policy after =
        parsed(RULES(RULE("a.test", "{'text':'1'}") "," RULE("b.test", "{'text':'2'}")));
    assert_true(
        policy_keeps(&before, &after, &(struct target){CARRIER_TLS, "a.test", .port = PORT_HTTPS}));
    assert_false(
        policy_keeps(&before, &after, &(struct target){CARRIER_TLS, "b.test", .port = PORT_HTTPS}));
}

static bool injects(const char *policy, const char *bound_to)
{
    json_auto_t *document = json_pack("{so s{s{ss s[s]}}}", "policy", json_of(policy), "secrets",
                                      "s", "value", "hunter2", "hosts", bound_to);
    autobuf struct buf text = {0};
    json_append(&text, document);
    autoruling struct ruling ruling = {.host = {"a.test"}};
    struct http_headers headers = {0};
    struct error err = {0};
    assert_true(config_parse(buf_slice(&text), -1, -1, NULL, &ruling.config, &err));
    ruling.header_rule = policy_header_rule(&ruling.config->policy, "a.test", PORT_HTTPS);
    bool done = credentials_inject(&ruling, "/", &headers, &err);
    assert_int_equal(headers.count, done);
    http_headers_free(&headers);
    return done;
}

static void a_value_is_sent_whole_or_the_request_is_refused(void **state)
{
    (void)state;
    assert_true(injects(RULES(RULE("*.test", "{'secret':'s'}")), "a.test"));
    assert_false(injects(RULES(RULE("*.test", "{'secret':'s'}")), "b.test"));
    assert_false(injects(RULES(RULE("*.test", "{'text':'a'},{'secret':'t'}")), "a.test"));
    assert_false(injects(RULES(RULE("*.test", "{'sealed':'AAAA'}")), "a.test"));
}

static struct http_headers headers_of(const char *const pairs[][2])
{
    struct http_headers headers = {0};
    for (size_t i = 0; pairs[i][0]; i++)
        http_headers_add(&headers, text_slice(pairs[i][0]), text_slice(pairs[i][1]));
    return headers;
}

static void assert_headers(const struct http_headers *headers, const char *wanted)
{
    autobuf struct buf text = {0};
    http_put_headers(&text, headers);
    assert_string_equal(buf_text(&text), wanted);
}

static void a_header_replaces_the_guests_in_every_spelling(void **state)
{
    (void)state;
    autopolicy struct policy policy =
        parsed(RULES("{'host':'a.test','headers':[{'name':'X-Team','value':[{'text':'1'}]},"
                     "{'name':'x_team','value':[{'text':'2'}]}]}"));
    const struct ruling ruling = {
        .header_rule = policy_header_rule(&policy, "a.test", PORT_HTTPS),
        .credential = {{&(struct binding){.header_name = "My-Api-Key"}, "hunter2"}},
        .credential_count = 1};
    autoheaders struct http_headers headers = headers_of((const char *const[][2]){
        {"X_TEAM", "a"}, {"my_api-key", "b"}, {"X_Teams", "c"}, {"My-Api_Key", "d"}, {0}});
    assert_true(credentials_inject(&ruling, "/", &headers, &(struct error){0}));
    assert_headers(&headers, "X_Teams: c\r\nX-Team: 1\r\nx_team: 2\r\nMy-Api-Key: hunter2\r\n");
}

static void connection_takes_away_each_header_that_it_names(void **state)
{
    (void)state;
    autobuf struct buf items = {0};
    while (items.size < HTTP_MAX_HEAD_SIZE)
        buf_append_text(&items, "x,");
    buf_append_text(&items, " hop ;a=b,, ;");
    autoheaders struct http_headers to = {0};
    autoheaders struct http_headers from =
        headers_of((const char *const[][2]){{"Hop", "1"},
                                            {"Z", "2"},
                                            {"Connection", buf_text(&items)},
                                            {"HOP", "3"},
                                            {"Hops", "4"},
                                            {"B", "5"},
                                            {"hop", "6"},
                                            {"connection", "b"},
                                            {"Z", "7"},
                                            {0}});
    fields_copy(&(struct http_headers){0}, &to);
    fields_copy(&from, &to);
    assert_headers(&to, "Z: 2\r\nHops: 4\r\nZ: 7\r\n");
}

static void an_allow_with_methods_outweighs_no_deny(void **state)
{
    (void)state;
    autopolicy struct policy policy =
        parsed("{'tls_interception':'on','egress':{'default_action':'deny','precedence':'allow',"
               "'allow':[{'domain':'a.test'},{'domain':'b.test','methods':['GET']}],"
               "'deny':[{'wildcard_domain':'*.test'}]}}");
    struct target target = {CARRIER_HTTP, "a.test", .port = PORT_HTTP};
    assert_true(policy_judge_name(&policy, target.name).allowed);
    assert_true(policy_judge_request(&policy, &target, "GET", "/").allowed);
    target.name[0] = 'b';
    assert_false(policy_judge_name(&policy, target.name).allowed);
    assert_false(policy_judge_request(&policy, &target, "GET", "/").allowed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_name_the_field),
        cmocka_unit_test(the_closest_rule_holds_and_only_its_hosts_are_intercepted),
        cmocka_unit_test(a_connection_is_cut_only_if_its_own_rule_changes),
        cmocka_unit_test(a_value_is_sent_whole_or_the_request_is_refused),
        cmocka_unit_test(a_header_replaces_the_guests_in_every_spelling),
        cmocka_unit_test(connection_takes_away_each_header_that_it_names),
        cmocka_unit_test(an_allow_with_methods_outweighs_no_deny),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
