/* The host's client, against a guest whose every byte the test chooses. */
#include "unit.h"

#include "base/text.h"
#include "wire/agent_messages.h"

#include <sys/socket.h>

enum {
    HANG_GUARD_MS = 30000
};

struct peer {
    int host, guest;
    struct buf script;
    struct process_stream stream;
    struct error err;
};

#define autopeer __attribute__((cleanup(peer_close)))

static struct peer peer_open(void)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    return (struct peer){ends[0], ends[1]};
}

static void peer_close(struct peer *peer)
{
    fd_drop(&peer->host);
    fd_drop(&peer->guest);
    buf_free(&peer->script);
    process_stream_free(&peer->stream);
}

/* A field that is 0 or NULL is left out. */
struct frame {
    uint16_t type;
    uint64_t seq;
    const char *data, *id;
    uint64_t version, pid, end, code, signal, kind;
};

static void say(struct peer *peer, struct frame frame)
{
    const uint64_t numbers[][2] = {
        {AGENT_TAG_SEQ, frame.seq},   {TAG_VERSION, frame.version},
        {AGENT_TAG_PID, frame.pid},   {AGENT_TAG_END, frame.end},
        {AGENT_TAG_CODE, frame.code}, {AGENT_TAG_SIGNAL, frame.signal},
        {TAG_ERROR_KIND, frame.kind},
    };
    struct buf *out = &peer->script;
    buf_clear(out);
    wire_begin(out, frame.type);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i][1])
            wire_put_number(out, (uint16_t)numbers[i][0], numbers[i][1]);
    wire_put_text(out, AGENT_TAG_DATA, frame.data);
    wire_put_text(out, AGENT_TAG_PROCESS_ID, frame.id);
    if (frame.id)
        wire_put_bytes(out, AGENT_TAG_ARGV, (struct slice){(const uint8_t *)"ls", 3});
    wire_end(out, 0);
    assert_int_equal(write(peer->guest, out->data, out->size), out->size);
}

static void attach(struct peer *peer, uint64_t after_seq)
{
    say(peer, (struct frame){WIRE_OK, .version = 1, .pid = 7});
    assert_true(
        process_attach(peer->host, "p", NULL, after_seq, &peer->stream, wait_for(0), &peer->err));
    assert_int_equal(peer->stream.pid, 7);
}

static bool hear(struct peer *peer, struct frame frame, struct process_event *event)
{
    say(peer, frame);
    return process_next(&peer->stream, event, wait_for(HANG_GUARD_MS), &peer->err);
}

static void follows_a_stream(void **state)
{
    (void)state;
    autopeer struct peer peer = peer_open();
    struct process_event event;
    attach(&peer, 100);
    assert_true(hear(&peer, (struct frame){AGENT_GAP, 3}, &event));
    assert_true(event.type == PROCESS_EVENT_GAP && event.seq == 3);
    assert_true(hear(&peer, (struct frame){AGENT_STDERR, 3, "oh"}, &event));
    assert_int_equal(event.type, PROCESS_EVENT_STDERR);
    assert_memory_equal(event.data.data, "oh", 2);

    const struct process_control control = {PROCESS_CONTROL_INPUT, 9, text_slice("x")};
    assert_true(process_send(&peer.stream, &control, wait_for(0), &peer.err));
    assert_true(hear(&peer, (struct frame){AGENT_ACCEPTED, 9}, &event));
    assert_true(event.type == PROCESS_EVENT_ACCEPTED && event.seq == 9);

    assert_true(
        hear(&peer, (struct frame){AGENT_EXITED, .end = PROCESS_SIGNALED, .signal = 9}, &event));
    assert_int_equal(event.exit.code, 137);
    assert_false(hear(&peer, (struct frame){AGENT_STDOUT, 4, "late"}, &event));
}

static void refuses_impossible_events(void **state)
{
    (void)state;
    const struct frame after_first_chunk[] = {
        {AGENT_STDOUT, 1, "again"},
        {AGENT_STDOUT, 3, "skips"},
        {AGENT_STDOUT, 2, ""},
        {AGENT_GAP, 1},
        {AGENT_GAP, 2},
        {AGENT_GAP, PROCESS_SEQ_LIMIT},
        {AGENT_ACCEPTED, 1},
        {AGENT_EXITED},
        {AGENT_EXITED, .end = PROCESS_UNKNOWN + 1},
        {AGENT_EXITED, .end = PROCESS_EXITED, .code = 256},
        {AGENT_EXITED, .end = PROCESS_SIGNALED},
        {AGENT_EXITED, .end = PROCESS_SIGNALED, .signal = 65},
        {WIRE_ERROR, .kind = ERR_TIMEOUT},
    };
    for (size_t i = 0; i < COUNT_OF(after_first_chunk); i++) {
        autopeer struct peer peer = peer_open();
        struct process_event event;
        attach(&peer, 0);
        assert_true(hear(&peer, (struct frame){AGENT_STDOUT, 1, "x"}, &event));
        assert_false(hear(&peer, after_first_chunk[i], &event));
        assert_int_equal(peer.err.kind, ERR_PROTOCOL);
    }
}

static void checks_replies(void **state)
{
    (void)state;
    const struct {
        struct frame reply;
        enum error_kind kind;
    } cases[] = {
        {{WIRE_OK, .pid = 7}, ERR_PROTOCOL},
        {{WIRE_OK, .version = 1}, ERR_PROTOCOL},
        {{WIRE_OK, .version = 1, .pid = UINT64_C(1) << 32 | 7}, ERR_PROTOCOL},
        {{WIRE_ERROR, .kind = ERR_NOT_FOUND}, ERR_NOT_FOUND},
        {{WIRE_ERROR, .kind = ERR_CANCELED}, ERR_SYSTEM},
        {{WIRE_ERROR, .kind = ERR_CAPACITY}, ERR_SYSTEM},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autopeer struct peer peer = peer_open();
        say(&peer, cases[i].reply);
        assert_false(process_attach(peer.host, "p", NULL, 0, &peer.stream, wait_for(0), &peer.err));
        assert_int_equal(peer.err.kind, cases[i].kind);
    }
}

static void count_visits(void *count, const struct process_info *info)
{
    (void)info;
    ++*(size_t *)count;
}

static void checks_lists(void **state)
{
    (void)state;
    const struct {
        const char *ids[4];
        size_t visits;
        bool valid;
    } cases[] = {
        {{"c", "d"}, 2, true}, {{"b"}, 0, false},           {{"d", "c"}, 1, false},
        {{NULL}, 0, true},     {{"c", "d", "e"}, 2, false}, {{"c", "c"}, 1, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autopeer struct peer peer = peer_open();
        for (const char *const *id = cases[i].ids; *id; id++)
            say(&peer, (struct frame){AGENT_PROCESS, .id = *id, .pid = 7});
        say(&peer, (struct frame){WIRE_OK, .version = 1});
        size_t visits = 0;
        assert_int_equal(process_list(peer.host, "b", 2, count_visits, &visits,
                                      wait_for(HANG_GUARD_MS), &peer.err),
                         cases[i].valid);
        assert_int_equal(visits, cases[i].visits);
    }
}

/* There is always more to read here, so nothing would make the reader sleep. */
static enum error_kind end_of_flood(struct wait wait)
{
    autopeer struct peer peer = peer_open();
    struct wait guard = wait_for(HANG_GUARD_MS);
    attach(&peer, 0);
    for (uint64_t seq = 1; wait_for(0).deadline_ms < guard.deadline_ms; seq++) {
        struct process_event event;
        say(&peer, (struct frame){AGENT_STDOUT, seq, "y"});
        if (!process_next(&peer.stream, &event, wait, &peer.err))
            return peer.err.kind;
    }
    return ERR_NONE;
}

static void a_flood_cannot_outlast_a_wait(void **state)
{
    (void)state;
    assert_int_equal(end_of_flood(wait_for(10)), ERR_TIMEOUT);
    autoclose int cancel = -1;
    struct error err;
    assert_true(event_open(&cancel, &err));
    event_raise(cancel);
    assert_int_equal(end_of_flood(wait_until_canceled(cancel)), ERR_CANCELED);
}

/* Each figure is its own tag, but for the one under `odd_tag`; a NULL `odd` leaves that out. */
static enum error_kind hear_stats(uint16_t odd_tag, const char *odd, struct agent_stats *out)
{
    autopeer struct peer peer = peer_open();
    struct buf *reply = &peer.script;
    wire_begin(reply, WIRE_OK);
    wire_put_number(reply, TAG_VERSION, 1);
    for (unsigned tag = AGENT_TAG_MEMORY_MAX; tag <= AGENT_TAG_DISK_USED_BYTES; tag++)
        if (tag != odd_tag)
            wire_put_number(reply, (uint16_t)tag, tag);
    wire_put_text(reply, odd_tag, odd);
    wire_end(reply, 0);
    assert_int_equal(write(peer.guest, reply->data, reply->size), reply->size);
    return agent_measure(peer.host, out, wait_for(HANG_GUARD_MS), &peer.err) ? ERR_NONE
                                                                             : peer.err.kind;
}

static void checks_stats(void **state)
{
    (void)state;
    struct agent_stats stats;
    const struct agent_stats tags = {41, 42, 43, 44, 45, 46, 47, 48, 49};
    assert_int_equal(hear_stats(999, "from a newer agent", &stats), ERR_NONE);
    assert_memory_equal(&stats, &tags, sizeof(tags));
    for (unsigned each = AGENT_TAG_MEMORY_MAX; each <= AGENT_TAG_DISK_USED_BYTES; each++) {
        uint16_t tag = (uint16_t)each;
        assert_int_equal(hear_stats(tag, "\x7f\xff\xff\xff\xff\xff\xff\xff", &stats), ERR_NONE);
        assert_int_equal(hear_stats(tag, "\x80\1\1\1\1\1\1\1", &stats), ERR_PROTOCOL);
        assert_int_equal(hear_stats(tag, "short", &stats), ERR_PROTOCOL);
        assert_int_equal(hear_stats(tag, NULL, &stats), ERR_PROTOCOL);
    }

    autopeer struct peer old = peer_open();
    say(&old, (struct frame){WIRE_ERROR, .version = 1, .kind = ERR_UNSUPPORTED});
    assert_false(agent_measure(old.host, &stats, wait_for(HANG_GUARD_MS), &old.err));
    assert_int_equal(old.err.kind, ERR_UNSUPPORTED);
}

static enum error_kind join(struct peer *peer, struct frame reply)
{
    say(peer, reply);
    return process_join(peer->host, (struct process_selector){.pid = 7}, PROCESS_READER,
                        &peer->stream, wait_for(HANG_GUARD_MS), &peer->err)
               ? ERR_NONE
               : peer->err.kind;
}

static void joins_where_the_output_is(void **state)
{
    (void)state;
    autopeer struct peer peer = peer_open();
    struct process_event event;
    assert_int_equal(join(&peer, (struct frame){WIRE_ERROR, .version = 1, .kind = ERR_INVALID}),
                     ERR_UNSUPPORTED);
    assert_int_equal(join(&peer, (struct frame){WIRE_ERROR, .version = 2, .kind = ERR_NOT_FOUND}),
                     ERR_NOT_FOUND);
    assert_int_equal(join(&peer, (struct frame){WIRE_OK, UINT64_MAX, .version = 2, .pid = 7}),
                     ERR_PROTOCOL);
    assert_int_equal(join(&peer, (struct frame){WIRE_OK, 40, .version = 2, .pid = 7}), ERR_NONE);
    assert_false(hear(&peer, (struct frame){AGENT_GAP, 1}, &event));
    assert_true(hear(&peer, (struct frame){AGENT_STDOUT, 41, "next"}, &event));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_a_stream),
        cmocka_unit_test(refuses_impossible_events),
        cmocka_unit_test(checks_replies),
        cmocka_unit_test(checks_lists),
        cmocka_unit_test(checks_stats),
        cmocka_unit_test(a_flood_cannot_outlast_a_wait),
        cmocka_unit_test(joins_where_the_output_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
