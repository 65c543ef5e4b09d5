#include "proxy_rig.h"

#include "base/file.h"
#include "gateway/tls/interception.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define BOTH (TLS_HTTP1 | TLS_HTTP2)
#define REQUEST "GET /own HTTP/1.1\r\nHost: api.test\r\n"

/* The guest trusts `root`, and the gateway trusts `public_root`. */
static struct identity root, intermediate, public_root;

static int make_authorities(void **state)
{
    (void)state;
    struct error err = {0};
    return !authority_make_root("Root", &root, &err) ||
           !authority_issue_intermediate(&root, &intermediate, &err) ||
           !authority_make_root("Public", &public_root, &err);
}

static int free_authorities(void **state)
{
    (void)state;
    identity_free(&root);
    identity_free(&intermediate);
    identity_free(&public_root);
    return 0;
}

static STACK_OF(X509) * read_chain(const char *text)
{
    STACK_OF(X509) *chain = sk_X509_new_null();
    BIO *bio = BIO_new_mem_buf(text, -1);
    for (X509 *next = NULL; (next = PEM_read_bio_X509(bio, NULL, NULL, NULL));)
        sk_X509_push(chain, next);
    BIO_free(bio);
    return chain;
}

static bool passes_strict_checks(const struct identity *leaf, const char *name, const char *address)
{
    STACK_OF(X509) *chain = read_chain(leaf->certificate), *roots = read_chain(root.certificate);
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    X509_STORE_CTX_init(check, NULL, sk_X509_value(chain, 0), chain);
    X509_STORE_CTX_set0_trusted_stack(check, roots);
    X509_STORE_CTX_set_purpose(check, X509_PURPOSE_SSL_SERVER);
    X509_STORE_CTX_set_flags(check, X509_V_FLAG_X509_STRICT | X509_V_FLAG_CHECK_SS_SIGNATURE);
    X509_VERIFY_PARAM_set1_host(X509_STORE_CTX_get0_param(check), name, 0);
    X509_VERIFY_PARAM_set1_ip_asc(X509_STORE_CTX_get0_param(check), address);
    bool ok = X509_verify_cert(check) == 1;
    X509_STORE_CTX_free(check);
    sk_X509_pop_free(chain, X509_free);
    sk_X509_pop_free(roots, X509_free);
    return ok;
}

static void chains_pass_strict_checks(void **state)
{
    (void)state;
    autofree char *name = must_format("a%060d.b%060d.test", 0, 0);
    autoidentity struct identity leaf = {0}, deeper = {0}, too_deep = {0};
    struct error err = {0};
    const char *hosts[] = {name, "192.0.2.1", "2001:db8::1", NULL};
    assert_true(authority_issue_leaf(&intermediate, hosts, &leaf, &err));
    assert_true(passes_strict_checks(&leaf, name, "192.0.2.1"));
    assert_true(passes_strict_checks(&leaf, name, "2001:db8::1"));
    assert_false(passes_strict_checks(&leaf, "other.test", "192.0.2.1"));

    /* A gateway cannot make another authority. */
    assert_true(authority_issue_intermediate(&intermediate, &deeper, &err));
    assert_true(authority_issue_leaf(&deeper, hosts, &too_deep, &err));
    autofree char *chain = must_format("%s%s", too_deep.certificate, intermediate.certificate);
    assert_false(passes_strict_checks(&(struct identity){chain}, name, "192.0.2.1"));
}

static void the_root_is_kept_privately_and_never_replaced(void **state)
{
    (void)state;
    char path[] = "/tmp/airlock-authority-XXXXXX";
    autoclose int dir = open(mkdtemp(path), O_DIRECTORY | O_CLOEXEC);
    autoidentity struct identity first = {0}, second = {0}, none = {0};
    struct error err = {0};
    struct stat status;
    assert_true(authority_open(dir, &first, &err) && authority_open(dir, &second, &err));
    assert_string_equal(first.certificate, second.certificate);
    assert_int_equal(fstatat(dir, AUTHORITY_FILE, &status, 0), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_true(file_replace(dir, AUTHORITY_FILE, text_slice("{\"format\": 1}"), 0600, &err));
    assert_false(authority_open(dir, &none, &err));
    assert_non_null(strstr(err.text, AUTHORITY_FILE));
    assert_true(file_remove_tree(AT_FDCWD, path, &err));
}

struct origin {
    const struct identity *issuer;
    const char *name;
    enum tls_protocols protocols;
    bool signs_off;
    char heard[KIB];
};

/* A record for each byte, so that the proxy finds many in one read. */
static bool say_in_records(struct stream *stream, const char *text, struct error *err)
{
    for (const uint8_t *at = (const uint8_t *)text; *at; at++)
        if (!stream_write_all(stream, (struct slice){at, 1}, HANG_MS, wait_for(HANG_MS), err))
            return false;
    return true;
}

static void *serve_origin(void *argument)
{
    struct origin *origin = argument;
    autoclose int fd = rig_origin();
    autoidentity struct identity leaf = {0};
    autotlscontext struct tls_context *context = NULL;
    autotls struct tls *tls = tls_server_on(fd, (struct slice){0});
    struct stream *stream = tls_stream(tls);
    struct wait wait = wait_for(HANG_MS);
    struct error err = {0};
    size_t size = 0;
    if (authority_issue_leaf(origin->issuer, (const char *[]){origin->name, NULL}, &leaf, &err) &&
        tls_server_context(leaf.certificate, leaf.key, &context, &err) &&
        tls_accept(tls, context, origin->protocols, wait, &err) &&
        stream->op->read(stream, origin->heard, sizeof(origin->heard) - 1, &size, wait, &err) &&
        say_in_records(stream, "HTTP/1.1 200 OK\r\n\r\n" SECRET, &err) && origin->signs_off)
        tls_finish(tls, wait);
    return NULL;
}

static struct tls *connect_guest(enum tls_protocols protocols)
{
    struct error err = {0};
    autoclose int roots = memfd_create("roots", MFD_CLOEXEC);
    dprintf(roots, "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n%s",
            public_root.certificate);
    fake.config->interception = interception_new(&intermediate, roots);
    fake.flow.carrier = CARRIER_TLS;
    fake.flow.port = PORT_HTTPS;
    assert_true(host_parse(text_slice("api.test"), &fake.flow.host));
    text_copy(fake.wanted, sizeof(fake.wanted), "api.test");

    autotlscontext struct tls_context *context = NULL;
    struct tls *tls = NULL;
    assert_true(tls_client_context(text_slice(root.certificate), &context, &err));
    assert_true(
        tls_connect(rig_start(""), context, "api.test", protocols, &tls, wait_for(HANG_MS), &err));
    return tls;
}

/* True if the response ended with TLS's own sign. */
static bool fetch(struct origin *origin, struct buf *response)
{
    pthread_t thread;
    pthread_create(&thread, NULL, serve_origin, origin);
    autotls struct tls *tls = connect_guest(BOTH);
    struct stream *stream = tls_stream(tls);
    struct wait wait = wait_for(HANG_MS);
    struct error err = {0};
    assert_int_equal(tls_protocol(tls), TLS_HTTP1);
    bool ok = say_in_records(stream, REQUEST "\r\n", &err);
    for (size_t got = 1; ok && got; buf_commit(response, got))
        ok = stream->op->read(stream, buf_reserve(response, KIB), KIB, &got, wait, &err);
    pthread_join(thread, NULL);
    return ok;
}

static void the_origins_ending_is_mirrored(void **state)
{
    for (int signs_off = 0; signs_off < 2; signs_off++) {
        struct origin origin = {&public_root, "api.test", TLS_UNNAMED, signs_off};
        autobuf struct buf response = {0};
        assert_int_equal(fetch(&origin, &response), signs_off);
        assert_string_equal(origin.heard, REQUEST "Authorization: Bearer " SECRET "\r\n\r\n");
        assert_string_equal(buf_text(&response),
                            "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" STARS);
        rig_close(state);
        rig_open(state);
    }
}

static void an_unverified_origin_gets_nothing(void **state)
{
    struct origin origins[] = {{&public_root, "other.test", BOTH}, {&root, "api.test", BOTH}};
    for (size_t i = 0; i < COUNT_OF(origins); i++) {
        autobuf struct buf response = {0};
        assert_true(fetch(&origins[i], &response));
        assert_true(text_starts(buf_text(&response), "HTTP/1.1 502"));
        assert_non_null(strstr(buf_text(&response), "not trusted"));
        assert_string_equal(origins[i].heard, "");
        assert_int_equal(fake.refusals, 1);
        rig_close(state);
        rig_open(state);
    }
}

static void http2_is_mirrored(void **state)
{
    (void)state;
    struct origin origin = {&public_root, "api.test", BOTH};
    pthread_t thread;
    pthread_create(&thread, NULL, serve_origin, &origin);
    autotls struct tls *tls = connect_guest(BOTH);
    pthread_join(thread, NULL);
    assert_int_equal(tls_protocol(tls), TLS_HTTP2);
    assert_true(text_starts(origin.heard, "PRI * HTTP/2.0"));
}

static void a_refused_name_is_not_dialled(void **state)
{
    (void)state;
    fake.flow.refused = true;
    autotls struct tls *tls = connect_guest(BOTH);
    assert_int_equal(tls_protocol(tls), TLS_HTTP1);
    assert_int_equal(fake.dials, 0);
}

static void another_protocol_is_explained(void **state)
{
    (void)state;
    autotls struct tls *tls = connect_guest(TLS_UNNAMED);
    struct stream *stream = tls_stream(tls);
    struct wait wait = wait_for(HANG_MS);
    struct error err = {0};
    char first = 0;
    size_t got = 0;
    assert_true(stream_write_all(stream, text_slice("*1\r\n$4\r\nPING\r\n"), HANG_MS, wait, &err));
    assert_true(stream->op->read(stream, &first, 1, &got, wait, &err));
    rig_stop();
    assert_non_null(strstr(fake.last_advice, "tls_interception_exemptions"));
    assert_int_equal(fake.dials, 0);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chains_pass_strict_checks),
        cmocka_unit_test(the_root_is_kept_privately_and_never_replaced),
        RIGGED_TEST(the_origins_ending_is_mirrored),
        RIGGED_TEST(an_unverified_origin_gets_nothing),
        RIGGED_TEST(http2_is_mirrored),
        RIGGED_TEST(a_refused_name_is_not_dialled),
        RIGGED_TEST(another_protocol_is_explained),
    };
    return cmocka_run_group_tests(tests, make_authorities, free_authorities);
}
