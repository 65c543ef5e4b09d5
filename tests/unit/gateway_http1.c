#include "proxy_rig.h"

#include "http/message.h"

#include <signal.h>
#include <zlib.h>

#define GET(host, path) "GET " path " HTTP/1.1\r\nHost: " host "\r\n"
#define POST(host, path) "POST " path " HTTP/1.1\r\nHost: " host "\r\n"
#define BEARER "Authorization: Bearer " SECRET "\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define EMPTY_OK OK "Content-Length: 0\r\n\r\n"
#define UPGRADE "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"

static void say(int fd, const char *text)
{
    struct error err = {0};
    assert_true(io_write_all(fd, text, strlen(text), wait_for(HANG_MS), &err));
}

static void hear(int fd, const char *text)
{
    struct error err = {0};
    autofree char *heard = must_alloc(strlen(text) + 1);
    IGNORE(io_read_all(fd, heard, strlen(text), wait_for(HANG_MS), &err));
    assert_string_equal(heard, text);
}

/* All up to the end of the stream. */
static char *hear_rest(int fd)
{
    autobuf struct buf rest = {0};
    struct error err = {0};
    for (size_t got = 1; got; buf_commit(&rest, got))
        if (!io_read_some(fd, buf_reserve(&rest, KIB), KIB, &got, wait_for(HANG_MS), &err)) {
            assert_int_equal(err.kind, ERR_CLOSED);
            break;
        }
    return must_strdup(buf_text(&rest));
}

static void hear_last(int fd, const char *text)
{
    autofree char *rest = hear_rest(fd);
    assert_string_equal(rest, text);
}

static void hear_refusal(int guest, const char *status, const char *words)
{
    autofree char *rest = hear_rest(guest);
    assert_true(text_starts(rest + strlen("HTTP/1.1 "), status));
    assert_non_null(strstr(rest, words));
}

static void pass(int from, int to, const char *text)
{
    say(from, text);
    hear(to, text);
}

/* Starts with a request that arrives unchanged, and returns the origin's socket. */
static int begin(const char *request)
{
    rig_start(request);
    int origin = rig_origin();
    hear(origin, request);
    return origin;
}

static void requests_are_written_afresh(void **state)
{
    (void)state;
    int guest = rig_start("GET http://API.test./own/a?b HTTP/1.1\r\nhost: api.test:80\r\n"
                          "authorization: Bearer placeholder\r\nX-Kept:  1 \r\nX-Hop: 1\r\n"
                          "Connection: x-hop, Authorization, Upgrade\r\nUpgrade: h2c\r\n"
                          "Transfer_Encoding: chunked\r\nAccept-Encoding: br, gzip\r\n\r\n");
    autoclose int origin = rig_origin();
    hear(origin,
         GET("api.test", "/own/a?b") "X-Kept: 1\r\nAccept-Encoding: gzip\r\n" BEARER "\r\n");
    pass(origin, guest, EMPTY_OK);

    say(guest, GET("api.test", "/own/repo.git/info/refs?service=git-upload-pack") "\r\n");
    hear(origin, GET("api.test", "/own/repo.git/info/refs?service=git-upload-pack"));
    hear(origin, "Authorization: Basic eC1hY2Nlc3MtdG9rZW46czNjcjN0L3QwazNuK3ZhbHVl\r\n\r\n");
    pass(origin, guest, EMPTY_OK);

    pass(guest, origin, POST("api.test", "/other") "Content-Length: 11\r\n\r\nplaceholder");
    pass(origin, guest, EMPTY_OK);
    assert_int_equal(fake.dials, 1);
}

static void each_request_is_judged_and_routed(void **state)
{
    (void)state;
    int guest = rig_start(GET("api.test", "/") "\r\n" GET("open.test", "/") "\r\n" //
                          GET("blocked.test", "/") "\r\n");
    autoclose int first = rig_origin();
    hear(first, GET("api.test", "/") "\r\n");
    pass(first, guest, EMPTY_OK);
    autoclose int second = rig_origin();
    hear(second, GET("open.test", "/") "\r\n");
    pass(second, guest, EMPTY_OK);
    hear_refusal(guest, "403", "default deny");
    hear_last(first, "");
    hear_last(second, "");
}

static void unclear_requests_dial_nobody(void **state)
{
    static const char *const cases[][3] = {
        {GET("blocked.test", "http://api.test/") "\r\n", "403", "differ"},
        {GET("api.test", "http://blocked.test/") "\r\n", "403", "default deny"},
        {GET("api.test", "https://api.test/") "\r\n", "403", "scheme"},
        {GET("api.test", "/own#/../other") "\r\n", "403", "fragment"},
        {GET("api.test", "/own") "X-Original-URL: /other\r\n\r\n", "403", "overrides"},
        {GET("api.test", "/own") "x_http_method_override: TRACE\r\n\r\n", "403", "overrides"},
        {GET("open.test", "/") "X-HTTP-Method: CONNECT\r\n\r\n", "403", "overrides"},
        {GET("open.test", "/") "X-Rewrite-URL: /a\r\nX-Original-URL: /b\r\n\r\n", "403",
         "overrides"},
        {GET("api.test", "/") "Host: blocked.test\r\n\r\n", "400", "one Host"},
        {POST("api.test", "/") CHUNKED "Content-Length: 1\r\n\r\n", "400", "refused"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        hear_refusal(rig_start(cases[i][0]), cases[i][1], cases[i][2]);
        assert_int_equal(fake.dials, 0);
        assert_int_equal(fake.refusals, 1);
        rig_close(state);
        rig_open(state);
    }
}

static void an_override_that_the_rules_cover_passes(void **state)
{
    (void)state;
    rig_start(GET("api.test", "/own") "X-HTTP-Method: PATCH\r\nX-Original-URL: /own/a\r\n\r\n");
    autoclose int origin = rig_origin();
    hear(origin, GET("api.test", "/own") "X-HTTP-Method: PATCH\r\nX-Original-URL: /own/a\r\n");
    hear(origin, BEARER "\r\n");
}

static void continue_and_trailers_pass(void **state)
{
    (void)state;
    autoclose int origin = begin(POST("api.test", "/") "Expect: 100-continue\r\n" CHUNKED "\r\n");
    int guest = fake.guest_end;
    pass(origin, guest, "HTTP/1.1 100 Continue\r\n\r\n");
    say(guest, "2;ignored=1\r\nab\r\n0\r\nX-Sum: 1\r\nHost: blocked.test\r\n\r\n");
    hear(origin, "2\r\nab\r\n0\r\nX-Sum: 1\r\n\r\n");
    say(origin, OK "X-Echo: " SECRET "\r\n" CHUNKED "\r\n0\r\nX-Last: " SECRET "\r\n\r\n");
    hear(guest, OK "X-Echo: " STARS "\r\n" CHUNKED "\r\n0\r\nX-Last: " STARS "\r\n\r\n");
}

static void an_early_refusal_reaches_a_guest_that_is_still_sending(void **state)
{
    (void)state;
    int origin = begin(POST("open.test", "/") "Content-Length: 100000000\r\n\r\n");
    say(origin, "HTTP/1.1 413 Content Too Large\r\nContent-Length: 2\r\n\r\nno");
    close(origin);
    struct error err = {0};
    autofree void *zeros = must_alloc(8 * MIB);
    assert_true(io_write_all(fake.guest_end, zeros, 8 * MIB, wait_for(HANG_MS), &err));
    hear_refusal(fake.guest_end, "413", "Connection: close\r\n\r\nno");
}

static void a_body_on_get_ends_the_origins_connection(void **state)
{
    (void)state;
    int guest = rig_start(GET("open.test", "/") "Content-Length: 1\r\n\r\nx");
    autoclose int origin = rig_origin();
    hear(origin, GET("open.test", "/") "Content-Length: 1\r\nConnection: close\r\n\r\nx");
    pass(origin, guest, EMPTY_OK);
    hear_last(origin, "");
}

static void an_origin_that_speaks_out_of_turn_is_replaced(void **state)
{
    (void)state;
    autoclose int origin = begin("HEAD / HTTP/1.1\r\nHost: open.test\r\n\r\n");
    pass(origin, fake.guest_end, OK "Content-Length: 5\r\n\r\n");
    say(origin, "hello");
    hear_last(origin, "");
    say(fake.guest_end, GET("open.test", "/") "\r\n");
    autoclose int second = rig_origin();
    hear(second, GET("open.test", "/") "\r\n");
}

static void streams_are_prompt_and_a_break_is_no_end(void **state)
{
    (void)state;
    int origin = begin(GET("api.test", "/") "\r\n"), guest = fake.guest_end;
    pass(origin, guest, OK CHUNKED "\r\n9\r\ndata: 1\n\n\r\n");
    say(origin, "8\r\na s3cr3t\r\n");
    hear(guest, "2\r\na \r\n");
    say(origin, "d\r\n/t0k3n+value\n\r\n");
    hear(guest, "13\r\n" STARS "\n\r\n");
    say(origin, "c\r\ns3cr3t/t0k3n\r\n");
    close(origin);
    hear_last(guest, "");
    assert_true(fake.aborted);
}

static void a_body_may_end_with_its_connection(void **state)
{
    (void)state;
    int guest = rig_start("GET / HTTP/1.0\r\nHost: api.test\r\n\r\n");
    int origin = rig_origin();
    hear(origin, GET("api.test", "/") "Connection: close\r\n\r\n");
    say(origin, "HTTP/1.1 103 Early Hints\r\n\r\n" OK "\r\n" SECRET " s3c");
    close(origin);
    hear_last(guest, OK "Connection: close\r\n\r\n" STARS " s3c");
    assert_false(fake.aborted);
}

static void say_deflated(int origin, const void *data, size_t size, size_t missing)
{
    struct error err = {0};
    uLongf packed_size = compressBound(size);
    autofree uint8_t *packed = must_alloc(packed_size);
    assert_int_equal(compress(packed, &packed_size, data, size), Z_OK);
    autofree char *head = must_format(OK "Content-Encoding: Deflate\r\nContent-Length: %lu\r\n\r\n",
                                      packed_size - missing);
    say(origin, head);
    assert_true(io_write_all(origin, packed, packed_size - missing, wait_for(HANG_MS), &err));
}

static void a_compressed_body_is_masked_and_must_be_whole(void **state)
{
    (void)state;
    autoclose int origin = begin(GET("api.test", "/") "\r\n");
    autofree char *text = must_format("%*s", (int)(4 * MIB), SECRET);
    say_deflated(origin, text, strlen(text), 0);

    struct stream stream = stream_on_socket(fake.guest_end);
    autoreader struct http_reader reader = http_reader_on(&stream, HTTP_RESPONSES);
    const struct http_head *head = NULL;
    autobuf struct buf body = {0};
    struct error err = {0};
    assert_true(http_read_head(&reader, &head, wait_for(HANG_MS), &err));
    assert_null(http_header(&head->headers, "Content-Encoding"));
    assert_true(http_read_whole_body(&reader, 4 * MIB, &body, wait_for(HANG_MS), &err));
    assert_int_equal(body.size, 4 * MIB);
    assert_string_equal(buf_text(&body) + body.size - strlen(STARS), STARS);

    pass(fake.guest_end, origin, GET("api.test", "/") "\r\n");
    say_deflated(origin, "hello\n", strlen("hello\n"), 1);
    hear_last(fake.guest_end, OK CHUNKED "\r\n6\r\nhello\n\r\n");
    assert_true(fake.aborted);
}

static void responses_that_cannot_be_masked_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {OK "Content-Encoding: compress\r\n\r\n", "could not be masked"},
        {OK "Content-Encoding: gzip\r\nContent-Encoding: br\r\n\r\n", "several"},
        {"HTTP/1.1 101 Switching Protocols\r\n" UPGRADE, "not asked for"},
        {SECRET "\r\n", "malformed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autoclose int origin = begin(GET("api.test", "/") "\r\n");
        say(origin, cases[i][0]);
        hear_refusal(fake.guest_end, "502", cases[i][1]);
        rig_close(state);
        rig_open(state);
    }
    autoclose int origin = begin(GET("open.test", "/") "\r\n");
    pass(origin, fake.guest_end, OK "Content-Encoding: compress\r\nContent-Length: 1\r\n\r\nx");
}

static void a_websocket_has_the_secret_and_never_shows_it(void **state)
{
    (void)state;
    int guest = rig_start(
        GET("api.test", "/own") "Sec-WebSocket-Extensions: permessage-deflate\r\n" UPGRADE);
    autoclose int origin = rig_origin();
    hear(origin, GET("api.test", "/own") BEARER UPGRADE);
    pass(origin, guest, "HTTP/1.1 101 Switching Protocols\r\n" UPGRADE "\x81\x03s3c");
    pass(guest, origin, "\x81\x82\x01\x01\x01\x01ih");
    say(origin, "\x01\x07:s3cr3t\x89\x12" SECRET "\x80\x0c/t0k3n+value");
    hear(guest, "\x01\x01:\x89\x12" STARS "\x80\x12" STARS);
    say(guest, GET("blocked.test", "/") "\r\n");
    hear_last(origin, "");
}

static void a_guest_that_stops_sending_still_gets_its_response(void **state)
{
    (void)state;
    autoclose int origin = begin(GET("open.test", "/") "\r\n");
    shutdown(fake.guest_end, SHUT_WR);
    hear_last(origin, "");
    say(origin, EMPTY_OK);
    hear_last(fake.guest_end, EMPTY_OK);
}

static void a_head_may_arrive_in_pieces(void **state)
{
    (void)state;
    int guest = rig_start("GET / HTTP/1.1\r\n");
    say(guest, "Host: open.test\r\n\r\nGET /next HTTP/1.1\r\n");
    autoclose int origin = rig_origin();
    hear(origin, GET("open.test", "/") "\r\n");
    pass(origin, guest, EMPTY_OK);
    say(guest, "Host: open.test\r\n\r\n");
    hear(origin, GET("open.test", "/next") "\r\n");
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        RIGGED_TEST(requests_are_written_afresh),
        RIGGED_TEST(each_request_is_judged_and_routed),
        RIGGED_TEST(a_head_may_arrive_in_pieces),
        RIGGED_TEST(unclear_requests_dial_nobody),
        RIGGED_TEST(an_override_that_the_rules_cover_passes),
        RIGGED_TEST(continue_and_trailers_pass),
        RIGGED_TEST(an_early_refusal_reaches_a_guest_that_is_still_sending),
        RIGGED_TEST(a_body_on_get_ends_the_origins_connection),
        RIGGED_TEST(an_origin_that_speaks_out_of_turn_is_replaced),
        RIGGED_TEST(streams_are_prompt_and_a_break_is_no_end),
        RIGGED_TEST(a_body_may_end_with_its_connection),
        RIGGED_TEST(a_compressed_body_is_masked_and_must_be_whole),
        RIGGED_TEST(responses_that_cannot_be_masked_are_refused),
        RIGGED_TEST(a_websocket_has_the_secret_and_never_shows_it),
        RIGGED_TEST(a_guest_that_stops_sending_still_gets_its_response),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
