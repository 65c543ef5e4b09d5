#include "unit.h"

#include "base/text.h"
#include "guest/egress.h"
#include "guest/trust.h"
#include "wire/machine.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define PEM(name) "-----BEGIN CERTIFICATE-----\n" name "\n-----END CERTIFICATE-----"
#define OURS PEM("ours") "\n"
#define PUBLIC PEM("public") "\n"
#define THEIRS PEM("theirs") "\n"
#define DEBIAN_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define RESOLVER "/etc/resolv.conf"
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

/* As on a full disk, no file can grow beyond `room` bytes meanwhile. */
static bool install_within(rlim_t room)
{
    const struct agent_trust trust = {text_slice(OURS), 0xabc, text_slice(PUBLIC)};
    struct error err;
    struct rlimit usual;
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){room, usual.rlim_max}), 0);
    bool installed = trust_install(top, &trust, &err);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    return installed;
}

static void assert_variables_name(const char *expected_bundle)
{
    autonames struct names variables = {0};
    autofree char *variable = must_format("SSL_CERT_FILE=%s", expected_bundle);
    trust_add_variables(&variables);
    assert_true(names_have(&variables, variable));
}

static void install(const char *expected_bundle)
{
    assert_true(install_within(MIB));
    assert_holds(GUEST_ROOT_CERTIFICATE, OURS);
    assert_holds("/usr/local/share/ca-certificates/airlock.crt", OURS);
    assert_variables_name(expected_bundle);
}

static size_t count_entries(const char *name)
{
    autofree char *path = must_format("%s%s", top, name);
    autoclose int folder = open(path, O_RDONLY | O_DIRECTORY);
    autonames struct names entries = {0};
    struct error err;
    assert_true(folder_list(folder, &entries, &err));
    return entries.count;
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

static void test_later_boots_write_nothing(void **state)
{
    (void)state;
    add_file(DEBIAN_BUNDLE, THEIRS);
    add_file("/etc/ssl/certs/00000abc.0", THEIRS);
    add_file("/etc/sudoers.d/README", "");
    add_file("/etc/pki/trust/anchors/README", "");
    install(DEBIAN_BUNDLE);
    size_t entries = count_entries("/etc/ssl/certs");
    for (int boot = 0; boot < 20; boot++)
        assert_true(install_within(0));
    assert_int_equal(count_entries("/etc/ssl/certs"), entries);
    assert_holds(DEBIAN_BUNDLE, THEIRS OURS);
    assert_holds(GUEST_ROOT_CERTIFICATE, OURS);
    assert_variables_name(DEBIAN_BUNDLE);
}

static void test_a_full_disk_leaves_files_as_they_were(void **state)
{
    (void)state;
    add_file(DEBIAN_BUNDLE, THEIRS);
    add_file(GUEST_ROOT_CERTIFICATE, "older");
    assert_false(install_within(0));
    assert_holds(GUEST_ROOT_CERTIFICATE, "older");
    assert_int_equal(count_entries("/etc/airlock"), 1);
    assert_variables_name(DEBIAN_BUNDLE);
    assert_false(install_within(sizeof(THEIRS) + 10));
    assert_holds(DEBIAN_BUNDLE, THEIRS);
    install(DEBIAN_BUNDLE);
}

static void test_one_spoilt_place_does_not_cost_the_others(void **state)
{
    (void)state;
    add_file("/etc/airlock", "no folder");
    autofree char *pipe = place_for("/etc/ssl/cert.pem");
    assert_int_equal(mkfifo(pipe, 0600), 0);
    add_file(DEBIAN_BUNDLE, THEIRS);
    add_link("/etc/ssl/certs/airlock.pem", "elsewhere");
    assert_false(install_within(MIB));
    assert_holds(DEBIAN_BUNDLE, THEIRS OURS);
    assert_holds("/usr/local/share/ca-certificates/airlock.crt", OURS);
    assert_variables_name(DEBIAN_BUNDLE);
}

static void assert_resolver(bool keep_edits, const char *expected)
{
    autofree char *path = place_for(RESOLVER);
    struct error err;
    assert_true(egress_name_resolver(path, keep_edits, &err));
    assert_holds(RESOLVER, expected);
}

static void test_only_a_sandboxs_own_resolver_file_is_kept(void **state)
{
    (void)state;
    const char *ours = "nameserver " EGRESS_HOST_ADDRESS "\n";
    add_link(RESOLVER, "../run/systemd/resolve/stub-resolv.conf");
    assert_resolver(true, ours);
    add_file(RESOLVER, "");
    assert_resolver(true, ours);
    add_file(RESOLVER, "nameserver 192.0.2.1\n");
    assert_resolver(true, "nameserver 192.0.2.1\n");
    assert_resolver(false, ours);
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
        IN_NEW_FOLDER(test_later_boots_write_nothing),
        IN_NEW_FOLDER(test_a_full_disk_leaves_files_as_they_were),
        IN_NEW_FOLDER(test_one_spoilt_place_does_not_cost_the_others),
        IN_NEW_FOLDER(test_only_a_sandboxs_own_resolver_file_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
