/* The CLI's connections over TLS, to a server on loopback. */
#include "unit.h"

#include "base/text.h"
#include "cli/transport.h"
#include "gateway/tls/authority.h"
#include "http/certificates.h"
#include "http/server.h"

#include <sys/socket.h>

enum {
    WAIT_MS = 30 * 1000,
    PIECE_SIZE = 100 * KIB,
};

static struct certificates certificates;
static char url[sizeof("https://") + HTTP_ADDRESS_SIZE];
static int listener, may_read;
static size_t received;

static int set_up(void **state)
{
    (void)state;
    autoidentity struct identity root = {0};
    struct error err;
    char bound[HTTP_ADDRESS_SIZE];
    assert_true(authority_make_root("test", &root, &err));
    for (int i = 0; i < 2; i++) {
        autoidentity struct identity leaf = {0};
        assert_true(
            authority_issue_leaf(&root, (const char *const[]){"a.test", NULL}, &leaf, &err));
        assert_true(certificates_add(&certificates, text_slice(leaf.certificate),
                                     text_slice(leaf.key), &err));
    }
    assert_true(http_listen("127.0.0.1:0", &listener, bound, &err) && event_open(&may_read, &err));
    text_format(url, sizeof(url), "https://%s", bound);
    return 0;
}

static void *serve(void *unused)
{
    (void)unused;
    static uint8_t bytes[PIECE_SIZE];
    struct wait wait = wait_for(WAIT_MS);
    struct error err;
    received = 0;
    if (!wait_fd(listener, POLLIN, wait, &err))
        return NULL;
    autoclose int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    autotls struct tls *tls = tls_server_on(fd, (struct slice){0});
    struct stream *stream = tls_stream(tls);
    size_t got = 0;
    if (tls_accept_by_name(tls, &certificates, TLS_HTTP1, wait, &err) &&
        wait_fd(may_read, POLLIN, wait, &err))
        while (stream->op->read(stream, bytes, sizeof(bytes), &got, wait, &err) && got)
            received += got;
    return NULL;
}

static pthread_t start_server_and_pin(size_t certificate)
{
    char pin[KEY_PIN_SIZE];
    certificate_pin(certificates.context[certificate], pin);
    transport_pin_key(pin);
    pthread_t server;
    assert_int_equal(pthread_create(&server, NULL, serve, NULL), 0);
    return server;
}

static void a_write_that_had_to_wait_goes_on_from_another_buffer(void **state)
{
    (void)state;
    static const uint8_t first[PIECE_SIZE], second[PIECE_SIZE];
    struct transport transport = {0};
    struct stream *stream = &transport.stream;
    struct error err;
    pthread_t server = start_server_and_pin(0);
    assert_true(transport_connect(&transport, url, wait_for(WAIT_MS), &err));
    size_t total = 0, sent = 0;
    while (stream->op->write(stream, (struct slice){first, PIECE_SIZE}, &sent, wait_for(0), &err))
        total += sent;
    assert_int_equal(err.kind, ERR_TIMEOUT);
    event_raise(may_read);
    assert_true(stream_write_all(stream, (struct slice){second, PIECE_SIZE}, WAIT_MS,
                                 wait_for(WAIT_MS), &err));
    transport_free(&transport);
    pthread_join(server, NULL);
    assert_int_equal(received, total + PIECE_SIZE);
}

static void a_server_with_another_key_is_sent_nothing(void **state)
{
    (void)state;
    struct transport transport = {0};
    struct error err;
    event_raise(may_read);
    pthread_t server = start_server_and_pin(1);
    assert_true(transport_prepare(&transport, url, &err));
    assert_false(transport_perform(&transport, wait_for(WAIT_MS), &err));
    assert_non_null(strstr(err.text, "pinned"));
    transport_free(&transport);
    pthread_join(server, NULL);
    assert_int_equal(received, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_that_had_to_wait_goes_on_from_another_buffer),
        cmocka_unit_test(a_server_with_another_key_is_sent_nothing),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
