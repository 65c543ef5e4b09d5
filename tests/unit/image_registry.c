/* What a registry's headers can say. */
#include "unit.h"

#include "base/text.h"
#include "image/oci/challenge.h"
#include "image/oci/location.h"

static void the_best_challenge_is_found(void **state)
{
    (void)state;
    static const struct {
        const char *header;
        enum challenge_scheme scheme;
        const char *realm, *service, *scope;
    } cases[] = {
        {"Bearer realm=\"https://a.test/t\",service=\"s\",scope=\"repository:a:pull,push\"",
         CHALLENGE_BEARER, "https://a.test/t", "s", "repository:a:pull,push"},
        {"bearer  REALM = https://a.test/t?a=b , , Service=\"a\\\"b\"", CHALLENGE_BEARER,
         "https://a.test/t?a=b", "a\"b", ""},
        {"Basic realm=\"x, Bearer realm=y\"", CHALLENGE_BASIC, "x, Bearer realm=y", "", ""},
        {"Negotiate abc==, Basic scope=s, Bearer realm=r, Basic realm=b", CHALLENGE_BEARER, "r", "",
         ""},
        {"Basic", CHALLENGE_BASIC, "", "", ""},
        {"Bearer service=s", CHALLENGE_NONE, "", "", ""},
        {"Bearer realm=\"unended", CHALLENGE_NONE, "", "", ""},
        {"Bearer realm=\"a\x1b\"", CHALLENGE_NONE, "", "", ""},
        {"Digest realm=r", CHALLENGE_NONE, "", "", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct challenge best = {0};
        challenge_parse(cases[i].header, &best);
        assert_int_equal(best.scheme, cases[i].scheme);
        assert_string_equal(best.realm, cases[i].realm);
        assert_string_equal(best.service, cases[i].service);
        assert_string_equal(best.scope, cases[i].scope);
    }
}

static void a_value_that_does_not_fit_is_not_used_in_part(void **state)
{
    (void)state;
    autofree char *header = must_format("Bearer realm=%0*d", CHALLENGE_VALUE_SIZE, 0);
    struct challenge best = {0};
    challenge_parse(header, &best);
    assert_int_equal(best.scheme, CHALLENGE_NONE);
}

static void an_origin_is_a_scheme_a_host_and_a_port(void **state)
{
    (void)state;
    static const struct {
        const char *redirect, *name;
        bool same;
    } cases[] = {
        {"../c?signature=%2Fx", "a.test", true},
        {"HTTPS://A.test:443/", "A.test", true},
        {"//b.test/", "b.test", false},
        {"https://a.test:8443/", "a.test:8443", false},
        {"http://a.test:443/", "a.test:443", false},
        {"https://[2001:db8::1]/", "[2001:db8::1]", false},
        {"file:///etc/passwd"},
        {"ftp://a.test/"},
        {"https://a.test@b.test/"},
        {"https://a.test:0/"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autolocation struct location location = {0};
        struct error err;
        assert_true(location_move(&location, "https://a.test/v2/a/b", &err));
        const struct origin first = location.origin;
        assert_int_equal(location_move(&location, cases[i].redirect, &err), cases[i].name != NULL);
        if (!cases[i].name)
            continue;
        assert_string_equal(location.origin.name, cases[i].name);
        assert_int_equal(origin_equal(&first, &location.origin), cases[i].same);
        if (!i)
            assert_string_equal(location.url, "https://a.test/v2/c?signature=%2Fx");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_best_challenge_is_found),
        cmocka_unit_test(a_value_that_does_not_fit_is_not_used_in_part),
        cmocka_unit_test(an_origin_is_a_scheme_a_host_and_a_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
