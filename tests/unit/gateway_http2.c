#include "proxy_rig.h"

#include "base/clock.h"
#include "gateway/proxy/h2.h"

#include <signal.h>

#define FIELDS(...) fields_of((const char *[]){__VA_ARGS__, NULL})
/* Moves both connections along until the condition holds. */
#define UNTIL(condition)                                                                           \
    for (struct wait guard = wait_for(HANG_MS); !(condition);)                                     \
    turn(guard)

enum {
    MAX_STREAMS = 8
};

static struct end {
    struct peer peer;
    struct h2 h2;
    struct h2_stream stream[MAX_STREAMS];
    size_t count;
} guest, origin;

static struct h2_stream *accept_stream(void *unused)
{
    (void)unused;
    return &origin.stream[origin.count++];
}

static void end_free(struct end *end)
{
    h2_stop(&end->h2);
    for (size_t i = 0; i < end->count; i++)
        h2_stream_free(&end->stream[i]);
    if (end == &origin && end->peer.connected)
        close(end->peer.socket.fd);
    peer_free(&end->peer);
    *end = (struct end){0};
}

static int close_ends(void **state)
{
    end_free(&guest);
    end_free(&origin);
    return rig_close(state);
}

static int open_ends(void **state)
{
    rig_open(state);
    guest.peer = peer_on(fake.guest_end, NULL, (struct slice){0});
    h2_start(&guest.h2, &guest.peer, NULL, NULL);
    h2_send(&guest.h2);
    char sorted[sizeof("PRI * ") - 1];
    assert_int_equal(read(fake.flow.guest, sorted, sizeof(sorted)), sizeof(sorted));
    rig_start("PRI * ");
    return 0;
}

static void turn(struct wait guard)
{
    struct error err = {0};
    assert_true(clock_steady_ms() < guard.deadline_ms);
    if (!origin.peer.connected && wait_fd(rig.dialled[0], POLLIN, wait_for(0), &err)) {
        origin.peer = peer_on(rig_origin(), NULL, (struct slice){0});
        h2_start(&origin.h2, &origin.peer, accept_stream, NULL);
    }
    bool moved = h2_send(&guest.h2);
    moved |= h2_send(&origin.h2);
    moved |= h2_receive(&guest.h2);
    moved |= h2_receive(&origin.h2);
    if (!moved)
        IGNORE(peers_wait(&guest.peer, &origin.peer, wait_for(5), &err));
}

static struct http_headers fields_of(const char *const words[])
{
    struct http_headers fields = {0};
    for (size_t i = 0; words[i]; i += 2)
        http_headers_add(&fields, text_slice(words[i]), text_slice(words[i + 1]));
    return fields;
}

static struct h2_stream *request(const char *host, const char *path, bool has_body)
{
    autoheaders struct http_headers pseudo =
        FIELDS(":method", "POST", ":scheme", "http", ":authority", host, ":path", path);
    autoheaders struct http_headers headers = FIELDS("te", "trailers", "authorization", "guest's");
    struct h2_stream *stream = &guest.stream[guest.count++];
    h2_request(&guest.h2, stream, &pseudo, &headers, 0, has_body);
    return stream;
}

static struct h2_stream *arrival(void)
{
    size_t index = origin.count;
    UNTIL(origin.stream[index].has_head);
    return &origin.stream[index];
}

static void respond(struct h2_stream *stream, int status, const char *type, bool has_body)
{
    autoheaders struct http_headers headers = FIELDS("content-type", type, "x-echo", SECRET);
    h2_respond(stream, status, &headers, has_body);
}

static void hear(struct h2_stream *stream, const char *text, size_t size)
{
    UNTIL(h2_unread(stream).size >= size);
    assert_memory_equal(h2_unread(stream).data, text, size);
    h2_consume(stream, size);
}

/* Each message ends as the secret begins, and must not wait for the next. */
static void grpc_streams_both_ways(void **state)
{
    (void)state;
    static const char message[] = "\0\0\0\0\3s3c";
    struct h2_stream *near = request("API.test", "/own/Chat", true), *far = arrival();
    assert_string_equal(http_header(&far->head, ":authority"), "api.test");
    assert_string_equal(http_header(&far->head, "te"), "trailers");
    assert_string_equal(http_header(&far->head, "authorization"), "Bearer " SECRET);
    assert_int_equal(http_header_count(&far->head, "authorization"), 1);
    respond(far, 103, "text/plain", false);
    respond(far, 200, "application/grpc", true);
    for (int round = 0; round < 3; round++) {
        buf_append(&near->outbox, message, sizeof(message) - 1);
        hear(far, message, sizeof(message) - 1);
        buf_append(&far->outbox, message, sizeof(message) - 1);
        hear(near, message, sizeof(message) - 1);
    }
    buf_append(&far->outbox, "\0\0\0\0\x12" SECRET, 5 + strlen(SECRET));
    hear(near, "\0\0\0\0\x12" STARS, 5 + strlen(STARS));

    near->last_fields = FIELDS("x-sum", "1");
    far->last_fields = FIELDS("grpc-status", "0", "grpc-message", SECRET);
    near->complete = far->complete = true;
    UNTIL(near->closed && far->closed);
    assert_int_equal(near->error_code, NGHTTP2_NO_ERROR);
    assert_string_equal(http_header(&far->trailers, "x-sum"), "1");
    assert_string_equal(http_header(&near->interim[0], "x-echo"), STARS);
    assert_string_equal(http_header(&near->head, "x-echo"), STARS);
    assert_string_equal(http_header(&near->trailers, "grpc-status"), "0");
    assert_string_equal(http_header(&near->trailers, "grpc-message"), STARS);
}

static void a_refusal_leaves_other_streams_alone(void **state)
{
    (void)state;
    struct h2_stream *near = request("api.test", "/", false), *far = arrival();
    struct h2_stream *refused = request("blocked.test", "/", false);
    struct h2_stream *elsewhere = request("open.test", "/", false);
    UNTIL(refused->closed && elsewhere->closed);
    assert_string_equal(http_header(&refused->head, ":status"), "403");
    assert_string_equal(buf_text(&refused->received), "default deny");
    assert_string_equal(http_header(&elsewhere->head, ":status"), "421");
    respond(far, 200, "application/grpc", false);
    UNTIL(near->closed);
    assert_true(near->bodiless);
    assert_int_equal(origin.count, 1);
}

static void resets_are_carried_over(void **state)
{
    (void)state;
    struct h2_stream *near = request("api.test", "/", true), *far = arrival();
    h2_reset(near, NGHTTP2_CANCEL);
    UNTIL(far->closed);
    assert_int_equal(far->error_code, NGHTTP2_CANCEL);

    near = request("api.test", "/", true);
    h2_reset(arrival(), NGHTTP2_REFUSED_STREAM);
    UNTIL(near->closed);
    assert_int_equal(near->error_code, NGHTTP2_REFUSED_STREAM);

    near = request("api.test", "/", true);
    far = arrival();
    respond(far, 413, "text/plain", false);
    UNTIL(far->sent_end);
    h2_reset(far, NGHTTP2_NO_ERROR);
    UNTIL(near->closed);
    assert_true(near->ended);
    assert_int_equal(near->error_code, NGHTTP2_NO_ERROR);
}

static void a_lost_origin_is_no_clean_end(void **state)
{
    (void)state;
    struct h2_stream *half = request("api.test", "/", false), *far = arrival();
    struct h2_stream *unanswered = request("api.test", "/", false);
    arrival();
    respond(far, 200, "text/plain", true);
    buf_append_text(&far->outbox, "half s3cr3t");
    hear(half, "half ", strlen("half "));
    end_free(&origin);
    UNTIL(half->closed && unanswered->closed);
    assert_false(half->ended);
    assert_int_equal(half->error_code, NGHTTP2_INTERNAL_ERROR);
    assert_int_equal(h2_unread(half).size, 0);
    assert_string_equal(http_header(&unanswered->head, ":status"), "502");

    request("api.test", "/again", false);
    assert_string_equal(http_header(&arrival()->head, ":path"), "/again");
}

static void goaway_lets_open_streams_finish(void **state)
{
    (void)state;
    struct h2_stream *near = request("api.test", "/", false), *far = arrival();
    h2_go_away(&origin.h2);
    UNTIL(guest.h2.going_away);
    respond(far, 200, "text/plain", false);
    UNTIL(near->closed);
    assert_true(near->ended);
}

static void an_unread_stream_holds_back_only_itself(void **state)
{
    (void)state;
    const size_t size = 8 * MIB;
    struct h2_stream *slow = request("open.test", "/", false), *source = arrival();
    struct h2_stream *quick = request("open.test", "/", true), *sink = arrival();
    respond(source, 200, "text/plain", true);
    buf_printf(&source->outbox, "%*s", (int)size, "");
    buf_printf(&quick->outbox, "%*s", (int)size, "");
    source->complete = quick->complete = true;
    for (size_t done = 0; done < size; done += 4)
        hear(sink, "    ", 4);
    assert_true(source->outbox.size > size / 2);
    for (size_t done = 0; done < size; done += 4)
        hear(slow, "    ", 4);
    UNTIL(slow->ended && sink->ended);
}

static void oversized_headers_are_refused(void **state)
{
    (void)state;
    autoheaders struct http_headers pseudo =
        FIELDS(":method", "GET", ":scheme", "http", ":authority", "api.test", ":path", "/");
    autofree char *value = must_format("%0*d", HTTP_MAX_HEAD_SIZE / 2, 0);
    autoheaders struct http_headers headers = FIELDS("a", value, "b", value);
    struct h2_stream *stream = &guest.stream[guest.count++];
    h2_request(&guest.h2, stream, &pseudo, &headers, 0, false);
    UNTIL(stream->closed);
    assert_string_equal(http_header(&stream->head, ":status"), "431");
    assert_int_equal(fake.dials, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_ends, close_ends)

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        TEST(grpc_streams_both_ways),          TEST(a_refusal_leaves_other_streams_alone),
        TEST(resets_are_carried_over),         TEST(a_lost_origin_is_no_clean_end),
        TEST(goaway_lets_open_streams_finish), TEST(an_unread_stream_holds_back_only_itself),
        TEST(oversized_headers_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
