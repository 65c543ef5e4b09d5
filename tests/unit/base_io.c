#include "unit.h"

#include "base/io.h"
#include "base/program.h"
#include "base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})
#define PATIENTLY wait_for(60 * 1000)

static struct error err;

static void connect_pair(int type, int *near, int *far)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair), 0);
    *near = pair[0];
    *far = pair[1];
}

static void a_wait_ends_by_readiness_deadline_or_cancelling(void **state)
{
    (void)state;
    autoclose int event = -1;
    autoclose int cancel = -1;
    assert_true(event_open(&event, &err) && event_open(&cancel, &err));
    struct wait forever = wait_until_canceled(cancel);
    assert_false(wait_fd(event, POLLIN, wait_within(forever, 5), &err));
    assert_int_equal(err.kind, ERR_TIMEOUT);

    event_raise(event);
    assert_true(wait_fd(event, POLLIN, wait_for(0), &err));
    assert_true(wait_fd(event, POLLIN, wait_for(INT64_MAX), &err));
    event_raise(cancel);
    assert_false(wait_fd(event, POLLIN, forever, &err));
    assert_int_equal(err.kind, ERR_CANCELED);
    assert_false(wait_sleep(60 * 1000, forever, &err));

    event_clear(cancel);
    assert_true(wait_sleep(1, forever, &err));
    assert_false(wait_sleep(60 * 1000, wait_for(5), &err));
    assert_int_equal(err.kind, ERR_TIMEOUT);
}

static void streams_report_a_stalled_or_closed_peer(void **state)
{
    (void)state;
    autoclose int near = -1;
    autoclose int far = -1;
    connect_pair(SOCK_STREAM, &near, &far);
    autofree uint8_t *block = must_alloc(16 * MIB);
    assert_false(io_write_all(near, block, 16 * MIB, wait_for(5), &err));
    assert_int_equal(err.kind, ERR_TIMEOUT);

    fd_drop(&near);
    assert_true(io_read_all(far, block, KIB, PATIENTLY, &err));
    assert_false(io_read_all(far, block, 16 * MIB, PATIENTLY, &err));
    assert_int_equal(err.kind, ERR_CLOSED);
    assert_false(io_write_all(far, block, 1, PATIENTLY, &err));
    assert_int_equal(err.kind, ERR_CLOSED);
}

static void packets_carry_descriptors_and_leak_none(void **state)
{
    (void)state;
    autoclose int near = -1;
    autoclose int far = -1;
    autoclose int watched = -1;
    autoclose_passed struct passed_fds sent = {.count = 1};
    connect_pair(SOCK_SEQPACKET, &near, &far);
    connect_pair(SOCK_STREAM, &watched, &sent.fd[0]);
    for (int i = 0; i < 3; i++)
        assert_true(io_send_packet(near, text_slice("hello"), &sent, PATIENTLY, &err));
    passed_fds_drop(&sent);

    autobuf struct buf packet = {0};
    autoclose_passed struct passed_fds received = {0};
    assert_false(io_receive_packet(far, &packet, 4, &received, PATIENTLY, &err));
    assert_int_equal(err.kind, ERR_LIMIT);
    assert_true(io_receive_packet(far, &packet, 5, NULL, PATIENTLY, &err));
    assert_true(io_receive_packet(far, &packet, 5, &received, PATIENTLY, &err));
    assert_string_equal(buf_text(&packet), "hello");
    assert_int_equal(received.count, 1);
    assert_int_equal(fcntl(received.fd[0], F_GETFD), FD_CLOEXEC);

    /* The end of the stream shows that no copy of the descriptor is left. */
    passed_fds_drop(&received);
    size_t got = 1;
    char byte = 0;
    assert_true(io_read_some(watched, &byte, 1, &got, wait_for(0), &err));
    assert_int_equal(got, 0);
}

static void listening_replaces_a_stale_socket(void **state)
{
    (void)state;
    autofree char *path = must_format("/tmp/airlock-unit-%d.socket", getpid());
    autoclose int listener = -1;
    autoclose int client = -1;
    assert_true(unix_listen(path, SOCK_STREAM, &listener, &err));
    fd_drop(&listener);
    assert_false(unix_connect(path, SOCK_STREAM, &client, &err));
    assert_int_equal(err.kind, ERR_CLOSED);
    assert_true(unix_listen(path, SOCK_STREAM, &listener, &err));
    assert_true(unix_connect(path, SOCK_STREAM, &client, &err));
    unlink(path);

    autofree char *too_long = must_format("/tmp/%0200d", 0);
    assert_false(unix_listen(too_long, SOCK_STREAM, &listener, &err));
    assert_int_equal(err.kind, ERR_LIMIT);
}

static void programs_get_their_arguments_as_they_are(void **state)
{
    (void)state;
    autobuf struct buf output = {0};
    assert_true(program_run(ARGV("printf", "[%s]", "a b", "$HOME;*"), &output, PATIENTLY, &err));
    assert_string_equal(buf_text(&output), "[a b][$HOME;*]");
}

static void a_programs_failure_is_explained(void **state)
{
    (void)state;
    autobuf struct buf output = {0};
    assert_false(program_run(ARGV("no-such-program"), &output, PATIENTLY, &err));
    assert_string_equal(err.text, "no-such-program is not installed");
    assert_false(program_run(ARGV("sh", "-c", "printf why >&2; exit 3"), &output, PATIENTLY, &err));
    assert_string_equal(err.text, "sh failed with status 3: why");
    assert_false(program_run(ARGV("sleep", "600"), &output, wait_for(5), &err));
    assert_int_equal(err.kind, ERR_TIMEOUT);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_ends_by_readiness_deadline_or_cancelling),
        cmocka_unit_test(streams_report_a_stalled_or_closed_peer),
        cmocka_unit_test(packets_carry_descriptors_and_leak_none),
        cmocka_unit_test(listening_replaces_a_stale_socket),
        cmocka_unit_test(programs_get_their_arguments_as_they_are),
        cmocka_unit_test(a_programs_failure_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
