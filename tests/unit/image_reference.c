#include "unit.h"

#include "base/text.h"
#include "image/oci/reference.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void names_are_read_as_docker_reads_them(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"debian", "docker.io/library/debian:latest"},
        {" debian:12\r\n", "docker.io/library/debian:12"},
        {"docker://index.docker.io/debian", "docker.io/library/debian:latest"},
        {"some/one__a--b.c_d:V1.0-x", "docker.io/some/one__a--b.c_d:V1.0-x"},
        {"localhost:5000", "docker.io/library/localhost:5000"},
        {"localhost/a", "localhost/a:latest"},
        {"Example.COM:5000/a/b/c", "example.com:5000/a/b/c:latest"},
        {"[2001:db8::1]:5000/a:b", "[2001:db8::1]:5000/a:b"},
        {"example.com/a@sha256:" HEX, "example.com/a@sha256:" HEX},
        {"example.com/a:1@sha256:" HEX, "example.com/a:1@sha256:" HEX},
    };
    struct image_reference reference;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(image_reference_parse(cases[i][0], &reference, &(struct error){0}));
        assert_string_equal(reference.text, cases[i][1]);
    }
    assert_string_equal(reference.registry, "example.com");
    assert_string_equal(reference.repository, "a");
    assert_string_equal(reference.tag, "1");
    assert_string_equal(reference.digest, HEX);
}

static void a_bad_name_is_told_why(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {" ", "1 to 767 characters"},
        {"Debian", "lower case"},
        {"Owner/a", "lower case"},
        {"a b", "joined by"},
        {"a/", "joined by"},
        {"a___b", "joined by"},
        {"example.com/a/../b", "joined by"},
        {"example.com/a?b", "joined by"},
        {"a:", "a tag is"},
        {"a:-b", "a tag is"},
        {"a:" HEX HEX "x", "a tag is"},
        {"a/" HEX HEX HEX HEX, "at most 255"},
        {"example.com:99999/a", "HOST:PORT"},
        {"example.com#/a", "HOST:PORT"},
        {"https://example.com/a", "scheme"},
        {"a@sha256:abc", "64 lower-case hex"},
        {"a@sha512:" HEX HEX, "only SHA-256"},
        {HEX, "an image's id"},
        {"sha256:" HEX, "an image's id"},
        {"me:secret@example.com/a", "'@example.com/a' is not"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct image_reference reference;
        struct error err = {0};
        assert_false(image_reference_parse(cases[i][0], &reference, &err));
        if (!strstr(err.text, cases[i][1]))
            assert_string_equal(err.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_read_as_docker_reads_them),
        cmocka_unit_test(a_bad_name_is_told_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
