#include "quoted_json.h"

#include "control/suggestion.h"
#include "gateway/policy.h"

#define CLOSED "{'egress':{'default_action':'deny'}}"

struct entry {
    const char *verdict, *protocol, *host, *address;
    int port;
    const char *reason;
};

static json_t *render(struct entry entry)
{
    return json_pack("{ss ss ss* ss* si ss}", "verdict", entry.verdict, "protocol", entry.protocol,
                     "host", entry.host, "address", entry.address, "port", entry.port, "reason",
                     entry.reason ? entry.reason : "default deny");
}

/* `entries` ends with {0}. */
static json_t *suggest(const char *policy, const struct entry *entries, bool include_refused)
{
    json_auto_t *current = json_of(policy), *log = json_array();
    for (; entries->verdict; entries++)
        json_array_append_new(log, render(*entries));
    json_t *out = NULL;
    assert_true(suggest_policy(current, log, include_refused, &out, &(struct error){0}));
    return out;
}

static json_t *egress_at(const json_t *suggestion, const char *key)
{
    return json_object_get(json_object_get(json_object_get(suggestion, "policy"), "egress"), key);
}

static void an_open_policy_shrinks_to_what_was_reached(void **unused)
{
    (void)unused;
    const struct entry log[] = {
        {"allow", "dns", "only-looked-up.test", NULL, 0, "default allow"},
        {"allow", "https", "a.test", "192.0.2.1", 443, "default allow"},
        {"allow", "https", "a.test", "192.0.2.2", 443, "default allow"},
        {"allow", "tcp", "a.test", "192.0.2.1", 22, "default allow"},
        {"allow", "tcp", NULL, "192.0.2.7", 5432, "default allow"},
        {"allow", "tls", "claimed.test", "192.0.2.8", 443, "allow cidr 192.0.2.8/30"},
        {"allow", "tcp", "ssh.test", "192.0.2.9", 443, "default allow"},
        {"allow", "http", "$(reboot) *", NULL, 80, "default allow"},
        {0},
    };
    json_auto_t *out =
        suggest("{'egress':{'default_action':'allow','deny':[{'domain':'bad.test'}]}}", log, false);
    assert_json(egress_at(out, "default_action"), "'deny'");
    assert_json(egress_at(out, "deny"), "[{'domain':'bad.test'}]");
    assert_json(egress_at(out, "allow"),
                "[{'domain':'a.test','ports':[443,22]},{'ip':'192.0.2.7','ports':[5432]},"
                "{'ip':'192.0.2.8','ports':[443]},{'ip':'192.0.2.9','ports':[443]}]");
}

static void what_was_refused_stays_apart_unless_it_is_asked_for(void **unused)
{
    (void)unused;
    const struct entry log[] = {
        {"deny", "dns", "a.test"},
        {"deny", "tls", "a.test", NULL, 443},
        {"deny", "tls", "a.test", NULL, 443},
        {"deny", "dns", "b.test"},
        {"deny", "tcp", NULL, "10.0.0.1", 22},
        {"deny", "tls", "bad.test", NULL, 443, "deny domain bad.test"},
        {"deny", "tls", "later.test", NULL, 443},
        {"allow", "tls", "later.test", NULL, 443, "allow domain later.test"},
        {0},
    };
    json_auto_t *apart = suggest(CLOSED, log, false), *joined = suggest(CLOSED, log, true);
    assert_json(egress_at(apart, "allow"), "[{'domain':'later.test','ports':[443]}]");
    assert_int_equal(json_array_size(json_object_get(apart, "refused")), 4);
    assert_json(json_array_get(json_object_get(apart, "refused"), 0),
                "{'destination':{'domain':'a.test','ports':[443]},'count':2,"
                "'reason':'default deny','allowable':true}");
    assert_json(egress_at(joined, "allow"),
                "[{'domain':'later.test','ports':[443]},{'domain':'a.test','ports':[443]},"
                "{'domain':'b.test'}]");
    assert_int_equal(json_array_size(json_object_get(joined, "refused")), 2);
}

static void limits_on_methods_and_paths_are_kept(void **unused)
{
    (void)unused;
    const struct entry log[] = {{"allow", "https", "x.a.test", NULL, 443, "allow"}, {0}};
    json_auto_t *out =
        suggest("{'tls_interception':'on','egress':{'default_action':'deny','allow':["
                "{'wildcard_domain':'*.a.test','methods':['GET'],'path_prefixes':['/v1']},"
                "{'domain':'x.a.test','ports':[80]}]}}",
                log, false);
    assert_json(egress_at(out, "allow"),
                "[{'domain':'x.a.test','ports':[443],'methods':['GET'],'path_prefixes':['/v1']}]");
}

static void the_reasons_are_those_that_the_gateway_gives(void **unused)
{
    (void)unused;
    const char *text = "{'tls_interception':'on','egress':{'default_action':'deny','allow':["
                       "{'domain':'a.test','methods':['GET']},{'ip':'192.0.2.1'}]}}";
    json_auto_t *json = json_of(text);
    autopolicy struct policy policy = {0};
    assert_true(policy_parse(json, &policy, NULL, &(struct error){0}));
    struct target numeric = {CARRIER_TLS, "c.test", .has_address = true, .port = 443};
    assert_true(address_parse("192.0.2.1", &numeric.address));
    const struct judgement unlisted = policy_judge_name(&policy, "b.test");
    const struct judgement by_address = policy_judge_connection(&policy, &numeric);
    const struct judgement limited = policy_judge_request(
        &policy, &(struct target){CARRIER_TLS, "a.test", .port = 443}, "PUT", "/");
    const struct entry log[] = {
        {"allow", "tls", "c.test", "192.0.2.1", 443, by_address.reason},
        {"deny", "dns", "b.test", NULL, 0, unlisted.reason},
        {"deny", "https", "a.test", NULL, 443, limited.reason},
        {0},
    };
    json_auto_t *out = suggest(text, log, true);
    assert_json(egress_at(out, "allow"), "[{'ip':'192.0.2.1','ports':[443]},{'domain':'b.test'},"
                                         "{'domain':'a.test','ports':[443]}]");
}

static void a_long_log_still_gives_a_valid_policy(void **unused)
{
    (void)unused;
    json_auto_t *log = json_array(), *out = NULL;
    for (int i = 1; i <= POLICY_MAX_RULES; i++) {
        autofree char *host = must_format("h%d.test", i);
        json_array_append_new(log, render((struct entry){"allow", "tcp", "scan.test", NULL, i}));
        json_array_append_new(log, render((struct entry){"allow", "tls", host, NULL, 443}));
    }
    assert_true(suggest_policy(NULL, log, false, &out, &(struct error){0}));
    assert_int_equal(json_array_size(egress_at(out, "allow")), POLICY_MAX_RULES);
    assert_json(json_object_get(out, "truncated"), "true");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_open_policy_shrinks_to_what_was_reached),
        cmocka_unit_test(what_was_refused_stays_apart_unless_it_is_asked_for),
        cmocka_unit_test(limits_on_methods_and_paths_are_kept),
        cmocka_unit_test(the_reasons_are_those_that_the_gateway_gives),
        cmocka_unit_test(a_long_log_still_gives_a_valid_policy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
