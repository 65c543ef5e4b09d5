#include "unit.h"

#include "gateway/hello.h"
#include "gateway/sort.h"
#include "gateway_rig.h"

#define BYTES(literal) ((struct slice){(const uint8_t *)(literal), sizeof(literal) - 1})
#define ACCESS_DENIED BYTES("\x15\3\3\0\2\2\x31")
#define CHANGE_CIPHER BYTES("\x14\3\3\0\1\1")
#define EARLY_DATA BYTES("\x17\3\3\0\2hi")
#define SERVER_HELLO(random) BYTES("\x16\3\3\0\x26\2\0\0\x22\3\3" random)
#define FINAL_HELLO SERVER_HELLO("0123456789abcdef0123456789abcdef")
#define RETRY_REQUEST                                                                              \
    SERVER_HELLO("\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91\xc2\xa2\x11"    \
                 "\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c")

static void put_vector(struct buf *out, size_t width, struct slice bytes)
{
    buf_append_be(out, bytes.size, width);
    buf_append(out, bytes.data, bytes.size);
}

/* With an extension for each name that is not NULL, in records of `record_size` bytes. */
static struct buf client_hello(const char *name, const char *second_name, size_t record_size)
{
    autobuf struct buf extensions = {0};
    const char *names[] = {name, second_name};
    for (size_t i = 0; i < COUNT_OF(names) && names[i]; i++) {
        buf_append_be(&extensions, strlen(names[i]) + 5, 4);
        buf_append_be(&extensions, strlen(names[i]) + 3, 2);
        put_vector(&extensions, 3, text_slice(names[i]));
    }
    static const char start[] = "\3\3"
                                "0123456789abcdef0123456789abcdef\0\0\2\x13\1\1\0";
    autobuf struct buf message = {0};
    buf_append_be(&message, CLIENT_HELLO, 1);
    buf_append_be(&message, sizeof(start) - 1 + 2 + extensions.size, 3);
    buf_append(&message, start, sizeof(start) - 1);
    put_vector(&message, 2, buf_slice(&extensions));
    struct buf records = {0};
    for (size_t at = 0; at < message.size; at += record_size) {
        buf_append(&records, "\x16\3\1", 3);
        put_vector(&records, 2,
                   (struct slice){message.data + at, MIN_OF(record_size, message.size - at)});
    }
    return records;
}

static void first_bytes_are_sorted_as_a_lax_server_would(void **state)
{
    (void)state;
    const struct {
        struct slice bytes;
        enum sort sort;
    } cases[] = {
        {BYTES("GET / HTTP/1.1"), SORT_HTTP},
        {BYTES("\r\n\r\nget\t/  http/1.0"), SORT_HTTP},
        {BYTES("PRI * HTTP/2.0"), SORT_HTTP},
        {BYTES("\x16\3"), SORT_TLS},
        {BYTES("\x16\0\0\1\0\1"), SORT_TLS},
        {BYTES("\x15\3\1\0\2\1\x5a"), SORT_TLS},
        {BYTES("\x80\x2e\1\3\1"), SORT_TLS},
        {BYTES("SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n"), SORT_OPAQUE},
        {BYTES("\0\0\0\x08\x04\xd2\x16\x2f"), SORT_OPAQUE},
        {BYTES("GET key\r\n"), SORT_OPAQUE},
        {BYTES("GET /"), SORT_UNDECIDED},
        {BYTES("\x16"), SORT_UNDECIDED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(sorter_feed(&(struct sorter){0}, cases[i].bytes), cases[i].sort);
}

static int open_guest(struct slice first)
{
    int guest = connect_like(rig.fds.tcp, SOCK_STREAM);
    say(guest, first);
    return guest;
}

/* `name` is in the form of DNS. Returns the address of the answer, or 0 if there is none. */
static uint32_t query(const char *name, uint8_t type, const char *host, const char *address)
{
    autobuf struct buf message = {0};
    buf_append(&message, "id\1\0\0\1\0\0\0\0\0\0", 12);
    buf_append(&message, name, strlen(name) + 1);
    buf_append(&message, (uint8_t[]){0, type, 0, 1}, 4);
    autoclose int guest = connect_like(rig.fds.dns_udp, SOCK_DGRAM);
    say(guest, buf_slice(&message));
    if (host)
        answer_dial(DIALLER_RESOLVE, host, address, -1);
    uint8_t reply[512];
    size_t size = 0;
    assert_true(io_read_some(guest, reply, sizeof(reply), &size, SOON, &problem));
    assert_true(is_quiet(rig.dialler[1]));
    assert_memory_equal(reply + 12, message.data + 12, message.size - 12);
    struct reader last = rd_start((struct slice){reply + size - 4, 4});
    return size == message.size ? 0 : (uint32_t)rd_be(&last, 4);
}

static void only_allowed_names_reach_the_resolver(void **state)
{
    (void)state;
    allow_only("wildcard_domain", "*.a.test");
    assert_int_equal(query("\1X\1A\4test", 1, "x.a.test", "192.0.2.7"), 0xc0000207);
    assert_int_equal(query("\1x\1a\4test", 16, NULL, NULL), 0);
    assert_int_equal(query("\3x.a\4test", 1, NULL, NULL), 0);
    assert_int_equal(query("\1b\4test", 1, NULL, NULL), 0x0a0b0001);
    expect_last_decision("b.test", "default deny");
}

static void a_hello_without_one_allowed_name_is_refused_undialled(void **state)
{
    (void)state;
    allow_only("domain", "a.test");
    static const char *const names[][2] = {{NULL}, {"a.test", "b.test"}, {"b.test"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        autobuf struct buf hello = client_hello(names[i][0], names[i][1], 1);
        autoclose int guest = open_guest(buf_slice(&hello));
        hear(guest, ACCESS_DENIED);
        assert_true(is_quiet(rig.dialler[1]));
    }
    expect_last_decision("b.test", "default deny");
}

static void retry_with(const char *name, bool passes)
{
    allow_only("domain", "a.test");
    autobuf struct buf first = client_hello("A.test.", NULL, 7);
    autobuf struct buf second = client_hello(name, NULL, 7);
    autoclose int guest = open_guest(buf_slice(&first));
    say(guest, EARLY_DATA);
    say(guest, CHANGE_CIPHER);
    say(guest, buf_slice(&second));
    answer_dial(DIALLER_RESOLVE, "a.test", "192.0.2.1", -1);
    autoclose int origin = expect_connect("192.0.2.1");
    hear(origin, buf_slice(&first));
    say(origin, RETRY_REQUEST);
    hear(guest, RETRY_REQUEST);
    hear(origin, EARLY_DATA);
    hear(origin, CHANGE_CIPHER);
    if (!passes) {
        hear(guest, ACCESS_DENIED);
        assert_int_equal(ending_of(origin), 0);
        return;
    }
    hear(origin, buf_slice(&second));
    say(origin, FINAL_HELLO);
    hear(guest, FINAL_HELLO);
    say(guest, BYTES("anything"));
    hear(origin, BYTES("anything"));
}

static void a_second_hello_must_have_the_same_name(void **state)
{
    (void)state;
    retry_with("a.test", true);
    retry_with("b.test", false);
}

static void late_http_is_judged_though_the_server_spoke_first(void **state)
{
    (void)state;
    allow_only("domain", "db.test");
    query("\2db\4test", 1, "db.test", "127.0.0.1");
    autoclose int guest = connect_like(rig.fds.tcp, SOCK_STREAM);
    autoclose int origin = expect_connect("127.0.0.1");
    say(origin, BYTES("220 ready\r\n"));
    hear(guest, BYTES("220 ready\r\n"));
    expect_last_decision("db.test", "allow domain db.test");
    say(guest, BYTES("GET / HT"));
    hear(origin, BYTES("GET / HT"));
    say(guest, BYTES("TP/1.1\r\nHost: b.test\r\n\r\n"));
    hear(guest, BYTES("HTTP/1.1 403"));
    assert_int_equal(ending_of(origin), 0);
}

struct pair {
    int guest, origin;
};

static void pair_close(struct pair *pair)
{
    fd_drop(&pair->guest);
    fd_drop(&pair->origin);
}

#define autopair __attribute__((cleanup(pair_close)))

static struct pair open_relay(void)
{
    allow_only("ip", "127.0.0.1");
    struct pair pair = {open_guest(BYTES("\0"))};
    pair.origin = expect_connect("127.0.0.1");
    hear(pair.origin, BYTES("\0"));
    return pair;
}

/* Enough at once that the relay takes to a pipe. */
static void send_bulk(int from, int to)
{
    static uint8_t bulk[60 * KIB];
    for (size_t round = 0; round < 20; round++) {
        for (size_t i = 0; i < sizeof(bulk); i++)
            bulk[i] = (uint8_t)(i % 251 + round);
        say(from, (struct slice){bulk, sizeof(bulk)});
        hear(to, (struct slice){bulk, sizeof(bulk)});
    }
}

static void half_closes_are_carried_over(void **state)
{
    (void)state;
    for (int turn = 0; turn < 2; turn++) {
        autopair struct pair pair = open_relay();
        int first = turn ? pair.guest : pair.origin, second = turn ? pair.origin : pair.guest;
        send_bulk(first, second);
        shutdown(first, SHUT_WR);
        assert_int_equal(ending_of(second), 0);
        send_bulk(second, first);
        shutdown(second, SHUT_WR);
        assert_int_equal(ending_of(first), 0);
    }
}

static void resets_are_carried_over_after_the_last_bytes(void **state)
{
    (void)state;
    for (int turn = 0; turn < 4; turn++) {
        autopair struct pair pair = open_relay();
        int *leaver = turn % 2 ? &pair.guest : &pair.origin;
        int other = turn % 2 ? pair.origin : pair.guest;
        if (turn >= 2)
            send_bulk(*leaver, other);
        say(*leaver, BYTES("last"));
        setsockopt(*leaver, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        fd_drop(leaver);
        hear(other, BYTES("last"));
        assert_int_equal(ending_of(other), ECONNRESET);
    }
}

static void a_change_cuts_only_what_it_forbids(void **state)
{
    (void)state;
    autopair struct pair pair = open_relay();
    allow_only("cidr", "127.0.0.0/24");
    send_bulk(pair.guest, pair.origin);
    /* That name is allowed, but nothing says that this connection leads to it. */
    allow_only("domain", "other.test");
    assert_int_equal(ending_of(pair.guest), ECONNRESET);
    assert_int_equal(ending_of(pair.origin), ECONNRESET);
}

static void a_dial_that_a_change_overtakes_carries_nothing(void **state)
{
    (void)state;
    allow_only("ip", "127.0.0.1");
    autoclose int guest = open_guest(BYTES("\0"));
    autopacket struct wire_packet request = {0};
    assert_true(wire_receive(rig.dialler[1], &request, SOON, &problem));
    allow_only("ip", "192.0.2.1");
    assert_int_equal(ending_of(guest), ECONNRESET);
    assert_int_equal(ending_of(request.fds.fd[0]), 0);
}

static struct gateway_counts counts_once_active(uint64_t active)
{
    struct wait guard = SOON;
    for (;;) {
        struct gateway_counts counts;
        autoclose int control = connect_like(rig.fds.control, SOCK_SEQPACKET);
        assert_true(gateway_count(control, &counts, guard, &problem));
        if (counts.active == active)
            return counts;
        assert_true(wait_sleep(1, guard, &problem));
    }
}

static void connections_and_bytes_are_counted(void **state)
{
    (void)state;
    const struct gateway_counts before = counts_once_active(0);
    autoclose int for_dns = connect_like(rig.fds.dns_tcp, SOCK_STREAM);
    say(for_dns, BYTES("\0"));
    {
        autopair struct pair pair = open_relay();
        send_bulk(pair.guest, pair.origin);
        say(pair.origin, BYTES("four"));
        hear(pair.guest, BYTES("four"));
        assert_true(counts_once_active(1).bytes_forwarded > before.bytes_forwarded);
    }
    struct gateway_counts after = counts_once_active(0);
    assert_int_equal(after.total - before.total, 1);
    assert_int_equal(after.denied, before.denied);
    assert_int_equal(after.bytes_forwarded - before.bytes_forwarded, 1 + 20 * 60 * KIB + 4);

    allow_only("ip", "192.0.2.1");
    autoclose int refused = open_guest(BYTES("\0"));
    assert_int_equal(ending_of(refused), ECONNRESET);
    const struct gateway_counts last = counts_once_active(0);
    assert_int_equal(last.total - after.total, 1);
    assert_int_equal(last.denied - after.denied, 1);
    assert_int_equal(last.bytes_forwarded, after.bytes_forwarded);
}

static void an_unknown_request_is_refused_and_harms_no_flow(void **state)
{
    (void)state;
    autopair struct pair pair = open_relay();
    autoclose int control = connect_like(rig.fds.control, SOCK_SEQPACKET);
    autobuf struct buf request = {0};
    wire_put_empty(&request, UINT16_MAX);
    assert_false(wire_call(control, &request, NULL, NULL, SOON, &problem));
    assert_int_equal(problem.kind, ERR_UNSUPPORTED);
    send_bulk(pair.origin, pair.guest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(first_bytes_are_sorted_as_a_lax_server_would),
        cmocka_unit_test(only_allowed_names_reach_the_resolver),
        cmocka_unit_test(a_hello_without_one_allowed_name_is_refused_undialled),
        cmocka_unit_test(a_second_hello_must_have_the_same_name),
        cmocka_unit_test(late_http_is_judged_though_the_server_spoke_first),
        cmocka_unit_test(half_closes_are_carried_over),
        cmocka_unit_test(resets_are_carried_over_after_the_last_bytes),
        cmocka_unit_test(a_change_cuts_only_what_it_forbids),
        cmocka_unit_test(a_dial_that_a_change_overtakes_carries_nothing),
        cmocka_unit_test(connections_and_bytes_are_counted),
        cmocka_unit_test(an_unknown_request_is_refused_and_harms_no_flow),
    };
    return cmocka_run_group_tests(tests, rig_start, rig_stop);
}
