#include "unit.h"

#include "base/clock.h"
#include "control/cluster/peer_messages.h"
#include "control/cluster/peer_relay.h"
#include "gateway/tls/authority.h"
#include "wire/tunnel.h"

#include <sys/socket.h>

enum {
    GUARD_MS = 60 * 1000,
    BULK_SIZE = 16 * RELAY_WINDOW,
};

static struct error err;

static void make_pair(int *one, int *other)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    *one = ends[0];
    *other = ends[1];
}

static struct tls_context *member(const struct identity *issuer, const char *name,
                                  const struct identity *trusted)
{
    autoidentity struct identity own = {0};
    struct tls_context *context = NULL;
    assert_true(authority_issue_member(issuer, name, &own, &err) &&
                tls_mutual_context(own.certificate, own.key, trusted->certificate, &context, &err));
    return context;
}

struct greeter {
    int fd;
    struct tls_context *context;
    bool accepted;
};

static void *greet(void *argument)
{
    struct greeter *greeter = argument;
    autotls struct tls *tls = NULL;
    struct error refused;
    greeter->accepted =
        tls_accept_mutual(greeter->fd, greeter->context, &tls, wait_for(GUARD_MS), &refused);
    return NULL;
}

/* Whether both ends are content. Takes over the contexts. */
static bool meet(struct tls_context *client, const char *wanted, struct tls_context *server)
{
    struct greeter greeter = {.context = server};
    autoclose int fd = -1;
    autotls struct tls *tls = NULL;
    pthread_t thread;
    make_pair(&fd, &greeter.fd);
    assert_true(peer_start_thread(&thread, greet, &greeter, &err));
    bool connected = tls_connect(fd, client, wanted, TLS_UNNAMED, &tls, wait_for(GUARD_MS), &err);
    pthread_join(thread, NULL);
    fd_drop(&greeter.fd);
    tls_context_drop(&client);
    tls_context_drop(&server);
    return connected && greeter.accepted;
}

static void each_end_proves_who_it_is(void **unused)
{
    (void)unused;
    autoidentity struct identity ours = {0};
    autoidentity struct identity theirs = {0};
    assert_true(authority_make_root("ours", &ours, &err) &&
                authority_make_root("theirs", &theirs, &err));
    assert_true(meet(member(&ours, "replica", &ours), "node_a", member(&ours, "node_a", &ours)));
    assert_false(meet(member(&ours, "replica", &ours), "node_a", member(&ours, "node_b", &ours)));
    assert_false(meet(member(&ours, "replica", &ours), "node_a", member(&theirs, "node_a", &ours)));
    assert_false(meet(member(&theirs, "replica", &ours), "node_a", member(&ours, "node_a", &ours)));
    assert_false(meet(tls_unverifying_context(), "node_a", member(&ours, "node_a", &ours)));
}

/* A relay, and the far end of its socket. */
struct side {
    struct peer_channel channel;
    struct peer_relay relay;
    int user;
    bool over;
};

static struct side replica, worker;

static int join_sides(void **unused)
{
    (void)unused;
    replica = (struct side){.relay.channel = &replica.channel};
    worker = (struct side){.relay = {.channel = &worker.channel, .settles = true}};
    make_pair(&replica.channel.fd, &worker.channel.fd);
    make_pair(&replica.relay.fd, &replica.user);
    make_pair(&worker.relay.fd, &worker.user);
    return 0;
}

static void free_side(struct side *side)
{
    peer_relay_free(&side->relay);
    peer_channel_free(&side->channel);
    fd_drop(&side->channel.fd);
    fd_drop(&side->relay.fd);
    fd_drop(&side->user);
}

static int part_sides(void **unused)
{
    (void)unused;
    free_side(&replica);
    free_side(&worker);
    return 0;
}

static void step(struct side *side)
{
    side->over = side->over || peer_relay_run(&side->relay, wait_for(0), &err);
    assert_true(side->over || peer_would_wait(&err));
}

static void step_both(size_t times)
{
    while (times--) {
        step(&replica);
        step(&worker);
    }
}

/* Writes the numbered bytes from `*sent` on, as far as the socket takes them. */
static void offer(int fd, size_t *sent)
{
    uint8_t piece[32 * KIB];
    size_t size = MIN_OF(sizeof(piece), BULK_SIZE - *sent);
    for (size_t i = 0; i < size; i++)
        piece[i] = (uint8_t)((*sent + i) % 251);
    ssize_t taken = size ? write(fd, piece, size) : 0;
    *sent += (size_t)MAX_OF(taken, 0);
}

/* False at the end. */
static bool take(int fd, size_t *received)
{
    uint8_t piece[32 * KIB];
    ssize_t got = read(fd, piece, sizeof(piece));
    for (ssize_t i = 0; i < got; i++)
        if (piece[i] != (*received)++ % 251)
            fail_test();
    return got != 0;
}

static void carry_bulk(struct side *from, struct side *to, size_t sent)
{
    size_t received = 0;
    for (size_t rounds = 0; take(to->user, &received); rounds++) {
        assert_true(rounds < BULK_SIZE / KIB);
        offer(from->user, &sent);
        if (sent == BULK_SIZE)
            shutdown(from->user, SHUT_WR);
        step_both(1);
    }
    assert_int_equal(received, BULK_SIZE);
    assert_true(tunnel_ended_cleanly(to->user));
}

static void a_reader_that_waits_holds_up_its_own_direction_alone(void **unused)
{
    (void)unused;
    size_t sent = 0;
    for (size_t i = 0; i < BULK_SIZE / KIB; i++) {
        offer(replica.user, &sent);
        step_both(1);
    }
    assert_true(sent < BULK_SIZE);
    assert_true(worker.relay.pending.size <= RELAY_WINDOW);
    carry_bulk(&worker, &replica, 0);
    assert_false(worker.over);
    carry_bulk(&replica, &worker, sent);
    assert_true(worker.over);
}

static void *close_relay(void *relay)
{
    struct error problem;
    return peer_relay_close(relay, wait_for(GUARD_MS), &problem) ? relay : NULL;
}

static void a_close_passes_a_full_window_and_leaves_the_channel_clean(void **unused)
{
    (void)unused;
    for (size_t up = 0, down = 0, i = 0; i < BULK_SIZE / KIB; i++) {
        offer(replica.user, &up);
        offer(worker.user, &down);
        step_both(1);
    }
    pthread_t thread;
    void *closed = NULL;
    assert_true(peer_start_thread(&thread, close_relay, &replica.relay, &err));
    assert_true(peer_relay_run(&worker.relay, wait_for(GUARD_MS), &err));
    assert_non_null(close_relay(&worker.relay));
    pthread_join(thread, &closed);
    assert_non_null(closed);
    struct wire_message left;
    assert_false(peer_receive_frame(&replica.channel, &left, wait_for(0), &err));
    assert_false(peer_receive_frame(&worker.channel, &left, wait_for(0), &err));
}

static void a_reset_is_no_end_and_comes_after_the_last_bytes(void **unused)
{
    (void)unused;
    char heard[8] = "";
    assert_int_equal(write(replica.user, "unread", 6), 6);
    step_both(2);
    assert_int_equal(write(worker.user, "last", 4), 4);
    fd_drop(&worker.user);
    step_both(4);
    assert_true(worker.over);
    assert_false(replica.relay.peer_ended);
    assert_int_equal(read(replica.user, heard, sizeof(heard)), 4);
    tunnel_break(replica.user);
    assert_false(tunnel_ended_cleanly(replica.user));
}

static void only_silence_ends_a_quiet_link(void **unused)
{
    (void)unused;
    step_both(1);
    worker.relay.spoke_at -= PEER_SILENCE_MS / 2;
    replica.relay.heard_at -= PEER_SILENCE_MS;
    step(&worker);
    step(&replica);
    replica.relay.heard_at -= PEER_SILENCE_MS;
    assert_false(peer_relay_run(&replica.relay, wait_for(GUARD_MS), &err));
    assert_int_equal(err.kind, ERR_UNAVAILABLE);
}

static void a_newer_request_is_refused(void **unused)
{
    (void)unused;
    autobuf struct buf fields = {0};
    struct peer_request request;
    wire_put_number(&fields, TAG_VERSION, PEER_PROTOCOL + 1);
    const struct wire_message message = {PEER_DIAL, buf_slice(&fields)};
    assert_false(peer_get_request(&message, &request, &err));
    assert_int_equal(err.kind, ERR_UNSUPPORTED);
}

#define relay_test(test) cmocka_unit_test_setup_teardown(test, join_sides, part_sides)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_end_proves_who_it_is),
        relay_test(a_reader_that_waits_holds_up_its_own_direction_alone),
        relay_test(a_close_passes_a_full_window_and_leaves_the_channel_clean),
        relay_test(a_reset_is_no_end_and_comes_after_the_last_bytes),
        relay_test(only_silence_ends_a_quiet_link),
        cmocka_unit_test(a_newer_request_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
