#include "quoted_json.h"

#include "cli/destination.h"
#include "cli/policy_options.h"

#define LIST(...)                                                                                  \
    {                                                                                              \
        (const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__}))                   \
    }

static struct error err;

static void destinations_as_people_type_them(void **unused)
{
    (void)unused;
    static const char *const cases[][2] = {
        {"Host.TEST.", "host.test"},
        {"host.test/", "host.test"},
        {"host.test:8443/a/*", "host.test:8443/a"},
        {"https://Host.test/Path/", "host.test:443/Path"},
        {"HTTP://host.test.:8080?q=/x#y", "host.test:8080"},
        {"git+ssh://git@host.test/team/repo.git", "host.test:22"},
        {"postgres://db.test/app", "db.test:5432"},
        {"host.test/@scope%2fname", "host.test/@scope%2fname"},
        {"host.test/to/https://other.test", "host.test/to/https://other.test"},
        {"host.test/to/ssh://me:1@other.test", "host.test/to/ssh://me:1@other.test"},
        {"*.Host.test.", "*.host.test"},
        {"https://*.host.test", "*.host.test:443"},
        {"192.0.2.1:22", "192.0.2.1:22"},
        {"192.0.2.9/24", "192.0.2.0/24"},
        {"192.0.2.0/24:22", "192.0.2.0/24:22"},
        {"http://192.0.2.1/24", "192.0.2.1:80/24"},
        {"2001:DB8:0::1", "2001:db8::1"},
        {"[2001:db8::1]", "2001:db8::1"},
        {"https://[2001:db8::1]/", "[2001:db8::1]:443"},
        {"2001:db8::/32", "2001:db8::/32"},
        {"2001:db8::/32:443", "2001:db8::/32:443"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct destination destination;
        autonames struct names texts = {0};
        assert_true(destination_parse(cases[i][0], &destination, &err));
        json_auto_t *rule = destination_rule(&destination, false);
        destination_format(&texts, rule);
        assert_string_equal(texts.name[0], cases[i][1]);
    }
}

static void a_wrong_destination_is_explained(void **unused)
{
    (void)unused;
    static const char *const cases[][2] = {
        {"host.test:0", "a port"},
        {"host.test:https", "a port"},
        {".host.test", "a wildcard"},
        {"api*.host.test", "a wildcard"},
        {"bücher.test", "xn--"},
        {"192.0.2.0/33", "prefix"},
        {"192.0.2.0/255.255.255.0", "/24"},
        {"192.0.2", "expected a name"},
        {"192.0.2.010", "expected a name"},
        {"host.test/a/../b", "segment"},
        {"host.test/a*", "no *"},
        {"git@host.test:team/repo", "HOST:22"},
        {"gopher://host.test", "port"},
        {"https://me:hunter2@host.test", "no password"},
        {"me:hunter2@host.test/to/https://other.test", "no password"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct destination destination;
        assert_false(destination_parse(cases[i][0], &destination, &err));
        assert_non_null(strstr(err.text, cases[i][1]));
        assert_null(strstr(err.text, "hunter2"));
    }
}

static void options_make_a_policy(void **unused)
{
    (void)unused;
    json_auto_t *policy = NULL;
    assert_true(policy_options_build(&(struct policy_options){0}, &policy, &err));
    assert_null(policy);
    const struct policy_options options = {.allow = LIST("a.test, A.test.,b.test:22,", "*"),
                                           .deny = LIST("https://c.test")};
    assert_true(policy_options_build(&options, &policy, &err));
    assert_json(policy,
                "{'version':'v1','tls_interception':'on','egress':{'default_action':'allow',"
                "'allow':[{'domain':'a.test'},{'domain':'b.test','ports':[22]}],"
                "'deny':[{'domain':'c.test'}]}}");
    assert_false(policy_options_build(
        &(struct policy_options){.allow = LIST("a.test/x"), .no_intercept = true}, &policy, &err));
    assert_false(policy_options_build(&(struct policy_options){.allow = LIST("")}, &policy, &err));
}

static void a_secret_covers_both_names_of_a_repository_and_the_narrowest_wins(void **unused)
{
    (void)unused;
    json_auto_t *policy = NULL, *env = json_of("{'ALL':'mine'}"), *order = json_array();
    const struct policy_options options = {.secrets =
                                               LIST("repo-key@https://Git.test/team/repo.git/",
                                                    "ALL@git.test", "repo-key@git.test/team/repo")};
    assert_true(policy_options_build(&options, &policy, &err));
    const json_t *rules = json_object_get(policy, "network_credential_rules");
    for (size_t i = 0; i < json_array_size(rules); i++)
        json_array_append(order, json_object_get(json_array_get(rules, i), "destination"));
    assert_json(order, "[{'exact_host':'git.test','port':443,'path_prefix':'/team/repo.git'},"
                       "{'exact_host':'git.test','port':443,'path_prefix':'/team/repo'},"
                       "{'exact_host':'git.test','port':443}]");
    policy_options_add_placeholders(&options, env);
    assert_json(env, "{'ALL':'mine','repo_key':'" SECRET_PLACEHOLDER "'}");

    static const char *wrong[] = {"KEY", "KEY=hunter2@a.test", "KEY@*.a.test", "KEY@http://a.test"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_false(policy_options_build(&(struct policy_options){.secrets = {&wrong[i], 1}},
                                          &policy, &err));
        assert_null(strstr(err.text, "hunter2"));
    }
}

static void an_amendment_replaces_its_opposite_and_never_does_nothing(void **unused)
{
    (void)unused;
    json_auto_t *current =
        json_of("{'egress':{'default_action':'deny','allow':[{'domain':'a.test','ports':[22]}],"
                "'deny':[{'domain':'b.test'},{'wildcard_domain':'*.c.test'}]}}");
    json_auto_t *amended = NULL, *defeated = NULL;
    assert_true(policy_options_amend(
        &(struct policy_options){.allow = LIST("b.test"), .deny = LIST("a.test")}, current,
        &amended, &err));
    assert_json(amended, "{'version':'v1','egress':{'default_action':'deny',"
                         "'allow':[{'domain':'b.test'}],"
                         "'deny':[{'wildcard_domain':'*.c.test'},{'domain':'a.test'}]}}");
    assert_false(policy_options_amend(&(struct policy_options){.allow = LIST("x.c.test")}, current,
                                      &defeated, &err));
    assert_non_null(strstr(err.text, "deny wildcard_domain *.c.test"));
}

static void an_amendment_under_a_wider_denial_fails(void **unused)
{
    (void)unused;
    json_auto_t *current =
        json_of("{'tls_interception':'on','egress':{'default_action':'deny','deny':["
                "{'domain':'a.test','path_prefixes':['/admin']},{'wildcard_domain':'*.b.test'},"
                "{'domain':'x.c.test'},{'cidr':'192.0.2.0/24'},{'ip':'198.51.100.0'}]}}");
    const struct {
        struct policy_options options;
        bool takes_effect;
    } cases[] = {
        {{.allow = LIST("a.test/admin/status")}, false},
        {{.allow = LIST("*.x.b.test")}, false},
        {{.allow = LIST("192.0.2.128/25")}, false},
        {{.allow = LIST("192.0.2.1")}, false},
        {{.secrets = LIST("TOKEN@git.b.test/team")}, false},
        {{.allow = LIST("a.test,a.test/public,*.c.test,198.51.100.0/24,*")}, true},
        {{.secrets = LIST("TOKEN@a.test/team")}, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *amended = NULL;
        assert_int_equal(policy_options_amend(&cases[i].options, current, &amended, &err),
                         cases[i].takes_effect);
        assert_true(cases[i].takes_effect || strstr(err.text, "would still be refused (deny"));
    }
}

static void a_denied_name_beside_an_allowed_address_is_noticed(void **unused)
{
    (void)unused;
    json_auto_t *mixed = json_of("{'egress':{'allow':[{'cidr':'192.0.2.0/24'}],"
                                 "'deny':[{'domain':'a.test'}]}}");
    json_auto_t *names = json_of("{'egress':{'allow':[{'wildcard_domain':'*.test'}],"
                                 "'deny':[{'domain':'a.test'},{'ip':'192.0.2.1'}]}}");
    assert_true(policy_addresses_outrank_names(mixed));
    assert_false(policy_addresses_outrank_names(names));
}

static void a_file_may_come_from_windows_or_be_a_whole_suggestion(void **unused)
{
    (void)unused;
    static const char text[] = "{\"policy\":\r\n{\"egress\":{\"default_action\":\"allow\"}}}\r\n";
    autobuf struct buf wide = {0};
    buf_append_text(&wide, "\xfe\xff");
    for (const char *at = text; *at; at++)
        buf_append_be(&wide, (uint8_t)*at, 2);
    json_auto_t *policy = NULL;
    assert_true(policy_file_parse(buf_slice(&wide), &policy, &err));
    assert_json(policy,
                "{'version':'v1','egress':{'default_action':'allow','allow':[],'deny':[]}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(destinations_as_people_type_them),
        cmocka_unit_test(a_wrong_destination_is_explained),
        cmocka_unit_test(options_make_a_policy),
        cmocka_unit_test(a_secret_covers_both_names_of_a_repository_and_the_narrowest_wins),
        cmocka_unit_test(an_amendment_replaces_its_opposite_and_never_does_nothing),
        cmocka_unit_test(an_amendment_under_a_wider_denial_fails),
        cmocka_unit_test(a_denied_name_beside_an_allowed_address_is_noticed),
        cmocka_unit_test(a_file_may_come_from_windows_or_be_a_whole_suggestion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
