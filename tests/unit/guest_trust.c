#include "unit.h"

#include "base/text.h"
#include "guest/trust.h"
#include "wire/machine.h"

#define PEM(name) "-----BEGIN CERTIFICATE-----\n" name "\n-----END CERTIFICATE-----"
#define OURS PEM("ours") "\n"
#define PUBLIC PEM("public") "\n"
#define THEIRS PEM("theirs") "\n"
#define DEBIAN_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define RED_HAT_BUNDLE "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"

static char top[sizeof("/tmp/airlock-trust-XXXXXX")];

static int make_top(void **state)
{
    (void)state;
    text_copy(top, sizeof(top), "/tmp/airlock-trust-XXXXXX");
    return !mkdtemp(top);
}

static int remove_top(void **state)
{
    (void)state;
    struct error err;
    return !file_remove_tree(AT_FDCWD, top, &err);
}

static char *place_for(const char *name)
{
    char *path = must_format("%s%s", top, name);
    autofree char *folder = must_strndup(path, (size_t)(strrchr(path, '/') - path));
    struct error err;
    assert_true(folder_make_all(folder, 0755, &err));
    return path;
}

static void add_file(const char *name, const char *text)
{
    autofree char *path = place_for(name);
    autoclose int fd = -1;
    struct error err;
    assert_true(file_create(AT_FDCWD, path, 0644, &fd, &err));
    assert_true(file_write_at(fd, text, strlen(text), 0, &err));
}

static void add_link(const char *name, const char *target)
{
    autofree char *path = place_for(name);
    assert_int_equal(symlink(target, path), 0);
}

static void assert_holds(const char *name, const char *text)
{
    autofree char *path = must_format("%s%s", top, name);
    autobuf struct buf contents = {0};
    struct error err;
    assert_true(file_read(AT_FDCWD, path, MIB, &contents, &err));
    assert_string_equal(buf_text(&contents), text);
}

static void install(const char *expected_bundle)
{
    const struct agent_trust trust = {text_slice(OURS), 0xabc, text_slice(PUBLIC)};
    struct error err;
    assert_true(trust_install(top, &trust, &err));
    assert_holds(GUEST_ROOT_CERTIFICATE, OURS);
    assert_holds("/usr/local/share/ca-certificates/airlock.crt", OURS);
    autonames struct names variables = {0};
    autofree char *variable = must_format("SSL_CERT_FILE=%s", expected_bundle);
    trust_add_variables(&variables);
    assert_true(names_have(&variables, variable));
}

static void test_debian_keeps_its_roots_and_their_hashes(void **state)
{
    (void)state;
    add_file(DEBIAN_BUNDLE, THEIRS);
    add_file("/etc/ssl/certs/00000abc.0", THEIRS);
    install(DEBIAN_BUNDLE);
    assert_holds(DEBIAN_BUNDLE, THEIRS OURS);
    assert_holds("/etc/ssl/certs/00000abc.0", THEIRS);
    autofree char *link = must_format("%s/etc/ssl/certs/00000abc.1", top);
    char target[sizeof("airlock.pem") + 1] = "";
    assert_true(readlink(link, target, sizeof(target) - 1) > 0);
    assert_string_equal(target, "airlock.pem");
}

static void test_alpine_gets_it_once_and_on_a_line_of_its_own(void **state)
{
    (void)state;
    add_file(DEBIAN_BUNDLE, PEM("theirs"));
    add_link("/etc/ssl/cert.pem", "certs/ca-certificates.crt");
    install(DEBIAN_BUNDLE);
    assert_holds("/etc/ssl/cert.pem", THEIRS OURS);
}

static void test_red_hat_gets_an_anchor(void **state)
{
    (void)state;
    add_file(RED_HAT_BUNDLE, THEIRS);
    add_file("/etc/pki/ca-trust/source/anchors/README", "");
    add_link("/etc/pki/tls/certs/ca-bundle.crt", "../../ca-trust/extracted/pem/tls-ca-bundle.pem");
    add_link("/etc/ssl/certs", "../pki/tls/certs");
    install("/etc/pki/tls/certs/ca-bundle.crt");
    assert_holds(RED_HAT_BUNDLE, THEIRS OURS);
    assert_holds("/etc/pki/ca-trust/source/anchors/airlock.crt", OURS);
}

static void test_an_image_without_roots_gets_the_public_ones_too(void **state)
{
    (void)state;
    install(DEBIAN_BUNDLE);
    assert_holds(DEBIAN_BUNDLE, OURS PUBLIC);
}

static void test_a_dangling_link_is_no_store(void **state)
{
    (void)state;
    add_link(DEBIAN_BUNDLE, "missing");
    install(DEBIAN_BUNDLE);
    assert_holds(DEBIAN_BUNDLE, OURS PUBLIC);
}

#define IN_NEW_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_top, remove_top)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_FOLDER(test_debian_keeps_its_roots_and_their_hashes),
        IN_NEW_FOLDER(test_alpine_gets_it_once_and_on_a_line_of_its_own),
        IN_NEW_FOLDER(test_red_hat_gets_an_anchor),
        IN_NEW_FOLDER(test_an_image_without_roots_gets_the_public_ones_too),
        IN_NEW_FOLDER(test_a_dangling_link_is_no_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
