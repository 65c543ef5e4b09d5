/* A real dialler on a thread, in a network that has only its loopback. */
#include "unit.h"

#include "base/text.h"
#include "gateway/dialler/dialler.h"
#include "gateway/dialler/protocol.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#define SOON wait_for(20000)
#define LOOPBACK "127.0.0.1"

static struct dialler_options options;
static int server[2], channel;
static pthread_t thread;
static struct error problem;

static bool change_link(const char *name, unsigned long request, struct ifreq setting)
{
    autoclose int fd = socket(AF_INET, SOCK_DGRAM, 0);
    text_copy(setting.ifr_name, sizeof(setting.ifr_name), name);
    return ioctl(fd, request, &setting) == 0;
}

static void *run_dialler(void *unused)
{
    dialler_run(&options, server[1]);
    return unused;
}

static int start(void **state)
{
    (void)state;
    return unshare(CLONE_NEWNET | (geteuid() ? CLONE_NEWUSER : 0)) ||
           !change_link("lo", SIOCSIFFLAGS, (struct ifreq){.ifr_flags = IFF_UP}) ||
           !dialler_allow_private(&options, LOOPBACK, &problem) ||
           socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, server) ||
           pthread_create(&thread, NULL, run_dialler, NULL) ||
           !dialler_open_channel(server[0], NULL, &channel, SOON, &problem);
}

static int stop(void **state)
{
    (void)state;
    close(channel);
    close(server[0]);
    return pthread_join(thread, NULL);
}

/* It refuses connections until it listens. */
static int take_port(uint16_t *port)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {AF_INET, 0, {inet_addr(LOOPBACK)}};
    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
    *port = ntohs(address.sin_port);
    return fd;
}

static void a_connection_is_made_refused_or_given_up(void **state)
{
    (void)state;
    uint16_t port = 0;
    autoclose int origin = take_port(&port), first = -1, second = -1;
    assert_false(dialler_connect(channel, LOOPBACK, port, &first, SOON, &problem));
    assert_int_equal(problem.kind, ERR_CLOSED);
    autofree char *refused = must_format("connect to port %u: Connection refused", port);
    assert_string_equal(problem.text, refused);

    assert_int_equal(listen(origin, 0), 0);
    assert_true(dialler_connect(channel, LOOPBACK, port, &first, SOON, &problem));
    assert_int_equal(write(first, "!", 1), 1);
    /* Its queue is full now, so it answers no other. */
    assert_true(wait_fd(origin, POLLIN, SOON, &problem));
    assert_false(dialler_connect(channel, LOOPBACK, port, &second, wait_for(50), &problem));
    assert_int_equal(problem.kind, ERR_TIMEOUT);
    assert_int_equal(second, -1);
}

/* As a released gateway asks, which takes any socket for a connected one. */
static uint16_t reply_to_old_request(uint16_t port)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    autoclose int ours = ends[0], theirs = ends[1];
    autobuf struct buf request = {0};
    size_t begun = wire_begin(&request, DIALLER_CONNECT);
    wire_put_text(&request, TAG_HOST, LOOPBACK);
    wire_put_number(&request, TAG_PORT, port);
    wire_end(&request, begun);
    autopacket struct wire_packet reply = {0};
    assert_true(io_send_packet(channel, buf_slice(&request), &(struct passed_fds){{theirs}, 1},
                               SOON, &problem));
    assert_true(wire_receive(ours, &reply, SOON, &problem));
    assert_int_equal(reply.fds.count, reply.message.type == WIRE_OK);
    return reply.message.type;
}

static void an_old_gateway_gets_only_connected_sockets(void **state)
{
    (void)state;
    uint16_t port = 0;
    autoclose int origin = take_port(&port);
    assert_int_equal(reply_to_old_request(port), WIRE_ERROR);
    assert_int_equal(listen(origin, 1), 0);
    assert_int_equal(reply_to_old_request(port), WIRE_OK);
}

static void an_address_is_blocked_as_soon_as_the_host_has_it(void **state)
{
    (void)state;
    for (int i = 1; i <= 20; i++) {
        autofree char *host = must_format("198.51.100.%d", i);
        int fd = -1;
        assert_false(dialler_connect(channel, host, 443, &fd, SOON, &problem));
        assert_int_not_equal(problem.kind, ERR_DENIED);

        struct ifreq setting = {0};
        memcpy(&setting.ifr_addr, &(struct sockaddr_in){AF_INET, 0, {inet_addr(host)}},
               sizeof(struct sockaddr_in));
        assert_true(change_link("lo:1", SIOCSIFADDR, setting));
        assert_false(dialler_connect(channel, host, 443, &fd, SOON, &problem));
        assert_int_equal(problem.kind, ERR_DENIED);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_connection_is_made_refused_or_given_up),
        cmocka_unit_test(an_old_gateway_gets_only_connected_sockets),
        cmocka_unit_test(an_address_is_blocked_as_soon_as_the_host_has_it),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
