/* Addresses are only classified here: nothing is sent to any of them. */
#include "unit.h"

#include "base/text.h"
#include "gateway/dialler/dialler.h"
#include "gateway/path.h"

static const char *kind_of(const char *authority)
{
    struct host host;
    uint16_t port = 0;
    assert_true(host_parse_authority(text_slice(authority), &host, &port));
    assert_true(host.is_address);
    return address_blocked(&host.address);
}

/* `format` takes the two halves of an IPv4 address. */
static bool blocked_inside(const char *format, uint32_t ipv4)
{
    autofree char *text = must_format(format, ipv4 >> 16, ipv4 & 0xffff);
    return kind_of(text);
}

static void check_spellings(uint32_t ipv4, bool blocked)
{
    unsigned a = ipv4 >> 24, b = ipv4 >> 16 & 255, c = ipv4 >> 8 & 255, d = ipv4 & 255;
    char *spellings[] = {
        must_format("%u.%u.%u.%u", a, b, c, d),
        must_format("%u.%u.%u.%u.:80", a, b, c, d),
        must_format("0%o.0%o.0%o.0%o", a, b, c, d),
        must_format("0x%x.0X%X.%u.0%o", a, b, c, d),
        must_format("%u.%u.%u", a, b, ipv4 & 0xffff),
        must_format("%u.%u", a, ipv4 & 0xffffff),
        must_format("%u", ipv4),
        must_format("0x%08X", ipv4),
        must_format("0%o", ipv4),
        must_format("[::ffff:%u.%u.%u.%u]", a, b, c, d),
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        char name[HOST_SIZE];
        assert_int_equal(kind_of(spellings[i]) != NULL, blocked);
        assert_false(name_normalise(name, text_slice(spellings[i])));
        free(spellings[i]);
    }
    static const char *const carriers[] = {
        "[::FFFF:%X:%X]",  "[0:0:0:0:0:ffff:%04x:%04x]:443", "[64:ff9b::%x:%x]",
        "[2002:%x:%x::1]", "[2001:db8::5efe:%x:%x]",         "[2001:db8::200:5efe:%x:%x]"};
    for (size_t i = 0; i < COUNT_OF(carriers); i++)
        assert_int_equal(blocked_inside(carriers[i], ipv4), blocked);
    /* Obsolete or local translations are blocked whatever they hold. */
    assert_true(blocked_inside("[::%x:%x]", ipv4));
    assert_true(blocked_inside("[::ffff:0:%x:%x]", ipv4));
    assert_true(blocked_inside("[64:ff9b:1::%x:%x]", ipv4));
    assert_true(blocked_inside("[2001:0:c000:201::%x:%x]", ~ipv4));
}

static uint32_t number_of(const char *text)
{
    struct address address;
    assert_true(address_parse(text, &address));
    const uint8_t *byte = address_ipv4(&address);
    return (uint32_t)byte[0] << 24 | (uint32_t)byte[1] << 16 | (uint32_t)byte[2] << 8 | byte[3];
}

static void each_range_is_blocked_to_its_edges_in_every_spelling(void **state)
{
    (void)state;
    static const char *const ranges[][2] = {
        {"0.0.0.0", "0.255.255.255"},       {"10.0.0.0", "10.255.255.255"},
        {"100.64.0.0", "100.127.255.255"},  {"127.0.0.0", "127.255.255.255"},
        {"168.63.129.16", "168.63.129.16"}, {"169.254.0.0", "169.254.255.255"},
        {"172.16.0.0", "172.31.255.255"},   {"192.0.0.0", "192.0.0.255"},
        {"192.88.99.0", "192.88.99.255"},   {"192.168.0.0", "192.168.255.255"},
        {"198.18.0.0", "198.19.255.255"},   {"224.0.0.0", "255.255.255.255"},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        uint32_t first = number_of(ranges[i][0]), last = number_of(ranges[i][1]);
        check_spellings(first, true);
        check_spellings(last, true);
        if (first)
            check_spellings(first - 1, false);
        if (last != UINT32_MAX)
            check_spellings(last + 1, false);
    }
    check_spellings(number_of("169.254.169.254"), true);
    check_spellings(number_of("100.100.100.200"), true);
    check_spellings(number_of("192.0.2.1"), false);
    check_spellings(number_of("198.51.100.1"), false);
    check_spellings(number_of("203.0.113.1"), false);
}

static void of_ipv6_only_global_unicast_is_public(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"[::]", "unspecified"},     {"[0:0:0:0:0:0:0:1]", "loopback"}, {"[FE80::1]", "link-local"},
        {"[febf::1]", "link-local"}, {"[fd00:ec2::254]", "private"},    {"[fc00::]", "private"},
        {"[ff02::1]", "multicast"},  {"[fec0::1]", "reserved"},         {"[100::1]", "reserved"},
        {"[4000::]", "reserved"},    {"[64:ff9b::7f00:1]", "loopback"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(kind_of(cases[i][0]), cases[i][1]);
    assert_null(kind_of("[2001:db8::1]"));
}

static void ranges_have_one_form_and_one_family(void **state)
{
    (void)state;
    static const char *const forms[][2] = {
        {"192.0.2.77/25", "192.0.2.0/25"},
        {"192.0.2.1", "192.0.2.1/32"},
        {"::ffff:192.0.2.0/120", "192.0.2.0/24"},
        {"2001:DB8:0::1/33", "2001:db8::/33"},
        {"1.2.3.4/0", "0.0.0.0/0"},
        {"::1/0", "::/0"},
    };
    struct cidr range;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        char text[CIDR_TEXT_SIZE];
        assert_true(cidr_parse(forms[i][0], &range));
        cidr_format(text, &range);
        assert_string_equal(text, forms[i][1]);
    }
    struct address ipv4 = address_from_ipv4((uint8_t[]){192, 0, 2, 1});
    assert_false(cidr_holds(&range, &ipv4));
    static const char *const bad[] = {"",           "/8",         "1.2.3.4/",
                                      "1.2.3.4/33", "::/129",     "1.2.3/24",
                                      "01.2.3.4/8", "1.2.3.4/-1", "fe80::1%1"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(cidr_parse(bad[i], &range));
}

static void authorities_are_normalised_or_refused(void **state)
{
    (void)state;
    struct host host;
    uint16_t port = 0;
    assert_true(host_parse_authority(text_slice("API.Test.:8443"), &host, &port));
    assert_string_equal(host.text, "api.test");
    assert_int_equal(port, 8443);
    static const char *const bad[] = {"",
                                      ".",
                                      "a..test",
                                      "a.test..",
                                      "a.test:0",
                                      "a.test:65536",
                                      "a.test:1:2",
                                      "u@a.test",
                                      "a.test/x",
                                      "a test",
                                      "[a.test]",
                                      "[::1",
                                      "[::1]x",
                                      "::1",
                                      "a.1",
                                      "*.a.test",
                                      "a%2etest",
                                      "1.2.3.4 x",
                                      "\xc3\xa9.test"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(host_parse_authority(text_slice(bad[i]), &host, &port));
    assert_false(host_parse((struct slice){(const uint8_t *)"a.test\0.b", 9}, &host));
}

static void a_prefix_grants_only_what_every_origin_reads_alike(void **state)
{
    (void)state;
    static const struct {
        const char *path;
        bool surely, possibly;
    } cases[] = {
        {"/org/repo", true, true},
        {"/org/repo/", true, true},
        {"/org/repo?x=/../y", true, true},
        {"/org/%72epo/a.b/..c", true, true},
        {"/org/repo/@scope%2fname", true, true},
        {"/org/repo2", false, false},
        {"/org", false, false},
        {"/other/org/repo", false, false},
        {"/ORG/repo", false, true},
        {"//org//repo", false, true},
        {"/org%2frepo", false, true},
        {"/org\\repo", false, true},
        {"/org;v=1/repo;x/y", false, true},
        {"/org/repo./y", false, true},
        {"/org/%2572epo", false, true},
        {"/x/../org/repo", false, true},
        {"*", false, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(path_surely_under(cases[i].path, "/org/repo"), cases[i].surely);
        assert_int_equal(path_surely_under(cases[i].path, "/org/repo/"), cases[i].surely);
        assert_int_equal(path_possibly_under(cases[i].path, "/org/repo"), cases[i].possibly);
    }
    static const char *const escapes[] = {"..",
                                          "../x",
                                          "./x",
                                          "%2e%2E/x",
                                          ".%2e/x",
                                          "..%2fx",
                                          "..%5cx",
                                          "..\\x",
                                          "..;/x",
                                          "..%20/x",
                                          "%252e%252e/x",
                                          "a%2f..%2f..",
                                          ".%09./x",
                                          "..%00/x",
                                          "..%3f/x",
                                          "#/../x",
                                          "%c0%ae%c0%ae/x",
                                          "%u002e%u002e/x",
                                          "%%32%65%%32%65/x",
                                          "%252525252e./x"};
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        autofree char *path = must_format("/org/repo/%s", escapes[i]);
        assert_false(path_surely_under(path, "/org/repo"));
        assert_false(path_surely_under(path, "/"));
    }
}

static void the_diallers_options_are_parsed(void **state)
{
    (void)state;
    struct dialler_options options = {0};
    struct error err = {0};
    assert_true(dialler_add_resolver(&options, "2001:db8::53", &err));
    assert_true(dialler_add_resolver(&options, "192.0.2.53:5353", &err));
    assert_false(dialler_add_resolver(&options, "dns.test", &err));
    assert_int_equal(options.resolver_count, 2);
    assert_int_equal(options.resolver[0].port, 53);
    assert_int_equal(options.resolver[1].port, 5353);

    assert_true(dialler_set_proxy(&options, "HTTP://me:p%40s+s@Proxy.test:3128/", &err));
    assert_string_equal(options.proxy.text, "proxy.test");
    assert_string_equal(options.proxy_login, "me:p@s+s");
    assert_int_equal(options.proxy_port, 3128);
    assert_false(dialler_set_proxy(&options, "https://me:hunter2@proxy.test", &err));
    assert_false(dialler_set_proxy(&options, "http://me:hunter2@proxy.test/path", &err));
    assert_null(strstr(err.text, "hunter2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_range_is_blocked_to_its_edges_in_every_spelling),
        cmocka_unit_test(of_ipv6_only_global_unicast_is_public),
        cmocka_unit_test(ranges_have_one_form_and_one_family),
        cmocka_unit_test(authorities_are_normalised_or_refused),
        cmocka_unit_test(a_prefix_grants_only_what_every_origin_reads_alike),
        cmocka_unit_test(the_diallers_options_are_parsed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
