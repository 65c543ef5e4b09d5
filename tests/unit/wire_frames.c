#include "unit.h"

#include "base/text.h"
#include "wire/wire.h"

#include <sys/socket.h>

enum {
    TYPE = 16,
    TAG_A = 16,
    TAG_B = 17,
    TAG_ABSENT = 18,
};

/* Literal, because these bytes may never change. */
static const uint8_t sample[] = {0, 0,  0, 24, 0, 16, 0, 16, 0, 0, 0, 2, 'h', 'i',
                                 0, 17, 0, 0,  0, 8,  0, 0,  0, 0, 0, 0, 1,   2};

static struct wire_message parse(struct slice bytes)
{
    struct wire_message message = {0};
    struct error err;
    size_t used = 0;
    assert_true(wire_parse(bytes, &message, &used, &err));
    assert_int_equal(used, bytes.size);
    return message;
}

static void writes_the_documented_bytes(void **state)
{
    (void)state;
    autobuf struct buf out = {0};
    size_t start = wire_begin(&out, TYPE);
    wire_put_text(&out, TAG_A, "hi");
    wire_put_text(&out, TAG_ABSENT, NULL);
    wire_put_number(&out, TAG_B, 258);
    wire_end(&out, start);
    assert_int_equal(out.size, sizeof(sample));
    assert_memory_equal(out.data, sample, sizeof(sample));
}

static void reads_fields(void **state)
{
    (void)state;
    struct wire_message message = parse((struct slice){sample, sizeof(sample)});
    char text[16];
    assert_int_equal(message.type, TYPE);
    assert_int_equal(wire_number(&message, TAG_B), 258);
    assert_int_equal(wire_number(&message, TAG_A), 0);
    assert_false(wire_has(&message, TAG_ABSENT));
    assert_true(wire_text(&message, TAG_A, text, 3));
    assert_string_equal(text, "hi");
    assert_false(wire_text(&message, TAG_A, text, 2));
    assert_false(wire_text(&message, TAG_B, text, sizeof(text)));
    assert_false(wire_text(&message, TAG_ABSENT, text, sizeof(text)));
}

static void refuses_malformed_frames(void **state)
{
    (void)state;
    const struct slice frames[] = {
        {(const uint8_t *)"\0\x10\0\1", 4},                  /* a byte over the limit */
        {(const uint8_t *)"\0\0\0\1\0", 5},                  /* half a type */
        {(const uint8_t *)"\0\0\0\3\0\1\0", 7},              /* half a tag */
        {(const uint8_t *)"\0\0\0\x08\0\1\0\1\0\0\0\1x", 13} /* a field beyond the frame */
    };
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        struct wire_message message;
        struct error err;
        size_t used = 0;
        assert_false(wire_parse(frames[i], &message, &used, &err));
        assert_int_equal(err.kind, ERR_PROTOCOL);
    }
}

static void makes_a_peers_error_safe(void **state)
{
    (void)state;
    autobuf struct buf out = {0};
    wire_put_error(&out, &(struct error){.kind = ERR_KIND_COUNT, .text = "a\n\x1b[2J\xff"});
    struct wire_message message = parse(buf_slice(&out));
    struct error err;
    assert_false(wire_expect(&message, WIRE_OK, &err));
    assert_int_equal(err.kind, ERR_SYSTEM);
    assert_string_equal(err.text, "a ?[2J?");
}

static void resumes_a_read_that_timed_out(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    autoclose int reader = ends[0];
    autoclose int writer = ends[1];
    autoinbox struct wire_inbox inbox = {0};
    struct wire_message message;
    struct error err;
    for (size_t i = 0; i < sizeof(sample); i++) {
        assert_false(wire_read(reader, &inbox, &message, wait_for(0), &err));
        assert_int_equal(err.kind, ERR_TIMEOUT);
        assert_int_equal(write(writer, sample + i, 1), 1);
    }
    assert_int_equal(write(writer, sample, sizeof(sample)), sizeof(sample));
    fd_drop(&writer);
    for (int i = 0; i < 2; i++) {
        assert_true(wire_read(reader, &inbox, &message, wait_for(0), &err));
        assert_int_equal(wire_number(&message, TAG_B), 258);
    }
    assert_false(wire_read(reader, &inbox, &message, wait_for(0), &err));
    assert_int_equal(err.kind, ERR_CLOSED);
}

static void takes_one_frame_per_packet(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    autoclose int reader = ends[0];
    autoclose int writer = ends[1];
    autobuf struct buf out = {0};
    autopacket struct wire_packet packet = {0};
    struct error err;
    wire_put_empty(&out, TYPE);
    assert_true(io_send_packet(writer, buf_slice(&out), &(struct passed_fds){{writer}, 1},
                               wait_for(0), &err));
    assert_true(wire_receive(reader, &packet, wait_for(0), &err));
    assert_int_equal(packet.fds.count, 1);

    wire_put_empty(&out, TYPE);
    assert_true(io_send_packet(writer, buf_slice(&out), NULL, wait_for(0), &err));
    assert_false(wire_receive(reader, &packet, wait_for(0), &err));
    assert_int_equal(err.kind, ERR_PROTOCOL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_the_documented_bytes),
        cmocka_unit_test(reads_fields),
        cmocka_unit_test(refuses_malformed_frames),
        cmocka_unit_test(makes_a_peers_error_safe),
        cmocka_unit_test(resumes_a_read_that_timed_out),
        cmocka_unit_test(takes_one_frame_per_packet),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
