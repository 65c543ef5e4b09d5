#include "unit.h"

#include "api/address.h"
#include "base/text.h"

#define DOMAIN "sandboxes.test:8090"
#define ID "sbx_0193a5c2-7b1e-7c3d-8e4f-a1b2c3d4e5f6"
#define LABEL "0193a5c27b1e7c3d8e4fa1b2c3d4e5f6"
#define OTHER_LABEL "0193a5c27b1e7c3d8e4f000000000000"

static struct http_headers headers_of(const char *host, const char *id, const char *port)
{
    struct http_headers headers = {0};
    if (host)
        http_headers_set(&headers, "host", host);
    if (id)
        http_headers_set(&headers, "e2b-sandbox-id", id);
    if (port)
        http_headers_set(&headers, "E2B-SANDBOX-PORT", port);
    return headers;
}

static void ids_have_two_forms(void **state)
{
    (void)state;
    char text[ID_SIZE];
    id_compact(ID, text);
    assert_string_equal(text, LABEL);
    const char *good[] = {ID, LABEL, "0193A5C27B1E7C3D8E4FA1B2C3D4E5F6"};
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(id_expand(good[i], "sbx_", text));
        assert_string_equal(text, ID);
    }
    const char *bad[] = {"", LABEL "0", ID ID, "g193a5c27b1e7c3d8e4fa1b2c3d4e5f6"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(id_expand(bad[i], "sbx_", text));
        assert_string_equal(text, "");
    }
}

static void a_request_names_a_port_in_its_host_or_its_headers(void **state)
{
    (void)state;
    static const struct {
        const char *host, *id, *port;
        const char *sandbox_id; /* NULL if it names none */
        uint16_t number;
    } cases[] = {
        {"80-" LABEL ".sandboxes.test", NULL, NULL, ID, 80},
        {"65535-" LABEL ".SANDBOXES.Test.:443", NULL, NULL, ID, 65535},
        {"80-" LABEL ".another.test", NULL, NULL, ID, 80},
        {"65536-" LABEL ".sandboxes.test", NULL, NULL, ID, 0},
        {"18446744073709551696-" LABEL ".sandboxes.test", NULL, NULL, ID, 0},
        {"80-nonsense.sandboxes.test", NULL, NULL, "", 80},
        {"80-" LABEL ".sandboxes.test", OTHER_LABEL, "81", ID, 80},
        {"80-nonsense.sandboxes.test", LABEL, "81", "", 80},
        {"10-0-0-1.hosts.test", LABEL, "81", ID, 81},
        {"[::1]:8090", ID, "49983", ID, ENVD_PORT},
        {NULL, LABEL, NULL, ID, 0},
        {NULL, LABEL, "-1", ID, 0},
        {"10-0-0-1.hosts.test"},
        {"sandbox.sandboxes.test", NULL, "80"},
        {"-" LABEL ".sandboxes.test"},
        {"127.0.0.1:8090"},
        {""},
        {NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autoheaders struct http_headers headers =
            headers_of(cases[i].host, cases[i].id, cases[i].port);
        struct guest_address address;
        assert_int_equal(guest_address_of(&headers, DOMAIN, &address), cases[i].sandbox_id != NULL);
        if (cases[i].sandbox_id) {
            assert_string_equal(address.sandbox_id, cases[i].sandbox_id);
            assert_int_equal(address.port, cases[i].number);
        }
    }
}

static void a_wrong_id_is_fit_to_be_quoted(void **state)
{
    (void)state;
    autoheaders struct http_headers headers = headers_of(NULL, "a\xff b" LABEL LABEL, "80");
    struct guest_address address;
    assert_true(guest_address_of(&headers, DOMAIN, &address));
    assert_true(text_starts(address.given_id, "a??b" LABEL));
    assert_int_equal(strlen(address.given_id), ID_SIZE - 1);
}

static bool names_api(const char *host)
{
    autoheaders struct http_headers headers = headers_of(host, NULL, NULL);
    return addressed_to_api(&headers, DOMAIN);
}

static void only_one_host_is_the_apis(void **state)
{
    (void)state;
    assert_true(names_api("api.sandboxes.test"));
    assert_true(names_api("API.Sandboxes.test.:1"));
    assert_false(names_api("api.sandboxes.test.other.test"));
    assert_false(names_api("api.x.sandboxes.test"));
    assert_false(names_api("xapi.sandboxes.test"));
    assert_false(names_api("api"));
    assert_false(names_api(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_have_two_forms),
        cmocka_unit_test(a_request_names_a_port_in_its_host_or_its_headers),
        cmocka_unit_test(a_wrong_id_is_fit_to_be_quoted),
        cmocka_unit_test(only_one_host_is_the_apis),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
