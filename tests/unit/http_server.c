/* A real server on a Unix socket of the test's own, and clients that speak raw bytes. */
#include "scarcity.h"

#include "base/io.h"
#include "base/text.h"
#include "http/server.h"
#include "http/websocket.h"

#include <signal.h>
#include <sys/socket.h>

#define GET(path) "GET " path " HTTP/1.1\r\nHost: a\r\n\r\n"
#define POST(path) "POST " path " HTTP/1.1\r\nHost: a\r\n"

enum {
    GUARD_MS = 25 * 1000,
    BODY_LIMIT = 8,
    CONNECTION_LIMIT = 2,
    LARGE_SIZE = 4 * MIB, /* more than a socket holds */
};

struct fixture {
    char folder[32], path[64];
    int listener, canceled;
    struct http_server *server;
};

struct peer {
    struct stream stream;
    struct http_reader reader;
};

#define autopeer __attribute__((cleanup(peer_close)))

static void echo_messages(struct http_exchange *exchange)
{
    autowebsocket struct websocket *socket = NULL;
    struct websocket_message message;
    struct error err = {0};
    if (!websocket_check_request(exchange, &err) ||
        !websocket_accept(exchange, NULL, &socket, &err))
        return;
    if (websocket_receive(socket, &message, wait_for(GUARD_MS), &err))
        websocket_queue_text(socket, message.data);
    websocket_close(socket, WEBSOCKET_NORMAL, wait_for(GUARD_MS));
}

static void handle(void *context, struct http_exchange *exchange)
{
    const struct fixture *fixture = context;
    const char *route = exchange->url.segment[0];
    autobuf struct buf body = {0};
    struct error err = {0};
    if (text_equal(route, "echo")) {
        int status = exchange_read_body(exchange, BODY_LIMIT, &body, &err) ? 200 : 413;
        exchange_respond(exchange, status, "text/plain", buf_slice(&body));
    } else if (text_equal(route, "hello")) {
        exchange_respond(exchange, 200, "text/plain", text_slice("hello"));
    } else if (text_equal(route, "large")) {
        autofree uint8_t *zeros = must_alloc(LARGE_SIZE);
        exchange_respond(exchange, 200, "text/plain", (struct slice){zeros, LARGE_SIZE});
    } else if (text_equal(route, "socket")) {
        echo_messages(exchange);
    } else if (text_equal(route, "hold")) {
        if (exchange_begin_stream(exchange, 200, "text/plain", text_slice("first "), &err) &&
            !wait_sleep(GUARD_MS, exchange_wait(exchange), &err))
            event_raise(fixture->canceled);
        if (exchange_server_stopping(exchange))
            exchange_end_stream(exchange, text_slice("last"));
    }
}

static void refuse(void *context, struct http_exchange *exchange, int status, const char *message)
{
    (void)context;
    (void)message;
    exchange_respond(exchange, status, "text/plain", text_slice("refused"));
}

static void start(struct fixture *fixture, size_t max_connections, int64_t head_ms)
{
    struct http_service service = {handle, refuse, fixture, max_connections, head_ms};
    struct error err = {0};
    assert_true(http_server_start(fixture->listener, &service, &fixture->server, &err));
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = must_alloc(sizeof(*fixture));
    struct error err = {0};
    text_copy(fixture->folder, sizeof(fixture->folder), "/tmp/airlock-http-XXXXXX");
    assert_non_null(mkdtemp(fixture->folder));
    text_format(fixture->path, sizeof(fixture->path), "%s/socket", fixture->folder);
    assert_true(unix_listen(fixture->path, SOCK_STREAM, &fixture->listener, &err));
    assert_true(event_open(&fixture->canceled, &err));
    return 0;
}

static int tear_down(void **state)
{
    autofree struct fixture *fixture = *state;
    http_server_stop(fixture->server);
    fd_drop(&fixture->listener);
    fd_drop(&fixture->canceled);
    return unlink(fixture->path) || rmdir(fixture->folder);
}

static void say(struct peer *peer, const char *text)
{
    struct error err = {0};
    assert_true(
        stream_write_all(&peer->stream, text_slice(text), GUARD_MS, wait_for(GUARD_MS), &err));
}

static void peer_open(struct peer *peer, const struct fixture *fixture, const char *text)
{
    int fd = -1;
    struct error err = {0};
    assert_true(unix_connect(fixture->path, SOCK_STREAM, &fd, &err));
    peer->stream = stream_on_socket(fd);
    peer->reader = http_reader_on(&peer->stream, HTTP_RESPONSES);
    say(peer, text);
}

static void peer_close(struct peer *peer)
{
    http_reader_free(&peer->reader);
    fd_drop(&peer->stream.fd);
}

/* With `text` NULL, the body is left unread. */
static const struct http_head *expect(struct peer *peer, int status, const char *text)
{
    const struct http_head *head = NULL;
    autobuf struct buf body = {0};
    struct error err = {0};
    assert_true(http_read_head(&peer->reader, &head, wait_for(GUARD_MS), &err));
    assert_int_equal(head->status, status);
    if (text) {
        assert_true(http_read_whole_body(&peer->reader, KIB, &body, wait_for(GUARD_MS), &err));
        assert_string_equal(buf_text(&body), text);
    }
    return head;
}

static void expect_end(struct peer *peer)
{
    const struct http_head *head = NULL;
    struct error err = {0};
    assert_false(http_read_head(&peer->reader, &head, wait_for(GUARD_MS), &err));
    assert_int_equal(err.kind, ERR_CLOSED);
}

static void one_connection_serves_many_requests(void **state)
{
    autopeer struct peer peer = {.stream.fd = -1};
    start(*state, 0, 0);
    peer_open(&peer, *state, POST("/hello") "Content-Length: 6\r\n\r\nunread");
    say(&peer, POST("/echo") "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n");
    say(&peer, "HEAD /hello HTTP/1.1\r\nHost: a\r\n\r\nGET /hello HTTP/1.0\r\n\r\n");
    expect(&peer, 200, "hello");
    expect(&peer, 200, "ab");
    http_parser_expect_no_body(peer.reader.parser);
    assert_int_equal(expect(&peer, 200, "")->content_length, strlen("hello"));
    assert_false(expect(&peer, 200, "hello")->keep_alive);
    expect_end(&peer);
}

static void a_body_is_invited_only_if_it_is_wanted(void **state)
{
    autopeer struct peer peer = {.stream.fd = -1};
    start(*state, 0, 0);
    peer_open(&peer, *state, POST("/echo") "Expect: 100-Continue\r\nContent-Length: 2\r\n\r\n");
    expect(&peer, 100, "");
    say(&peer, "hi");
    expect(&peer, 200, "hi");
    say(&peer, POST("/echo") "Expect: 100-continue\r\nContent-Length: 9\r\n\r\n");
    expect(&peer, 413, "");
    expect_end(&peer);
}

static void the_service_words_each_refusal(void **state)
{
    static const struct {
        const char *request;
        int status;
    } cases[] = {
        {"nonsense\r\n", 400},
        {GET("/%zz"), 400},
        {POST("/echo") "Expect: more\r\n\r\n", 417},
        {GET("/unanswered"), 500},
        {POST("/echo") "Transfer-Encoding: gzip, chunked\r\n\r\n", 501},
    };
    start(*state, 0, 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autopeer struct peer peer = {.stream.fd = -1};
        peer_open(&peer, *state, cases[i].request);
        expect(&peer, cases[i].status, "refused");
        expect_end(&peer);
    }
}

static void a_slow_head_is_cut_off(void **state)
{
    autopeer struct peer peer = {.stream.fd = -1};
    start(*state, 0, 200);
    peer_open(&peer, *state, "");
    expect(&peer, 408, "refused");
    expect_end(&peer);
}

/* A connection yields only after a moment, so this may take a few tries. */
static void expect_room_soon(const struct fixture *fixture)
{
    struct wait guard = wait_for(GUARD_MS);
    struct error err = {0};
    for (const struct http_head *head = NULL;; assert_true(wait_sleep(10, guard, &err))) {
        autopeer struct peer peer = {.stream.fd = -1};
        peer_open(&peer, fixture, GET("/hello"));
        assert_true(http_read_head(&peer.reader, &head, guard, &err));
        if (head->status == 200)
            return;
    }
}

static void busy_connections_do_not_make_way(void **state)
{
    autopeer struct peer first = {.stream.fd = -1}, second = first, third = first;
    start(*state, CONNECTION_LIMIT, 0);
    peer_open(&first, *state, GET("/hold"));
    expect(&first, 200, NULL);
    peer_open(&second, *state, GET("/hold"));
    expect(&second, 200, NULL);
    peer_open(&third, *state, GET("/hello"));
    assert_non_null(http_header(&expect(&third, 503, "refused")->headers, "Retry-After"));
}

/* Left alone, each of these would outlast the guard. */
static void a_client_that_keeps_the_server_waiting_makes_way(void **state)
{
    static const char *const stalls[] = {
        "",
        "GET /hel",
        GET("/hello"),
        GET("/hello") "GET /hel",
        POST("/echo") "Content-Length: 2\r\n\r\nh",
        GET("/large"),
    };
    struct fixture *fixture = *state;
    struct error err = {0};
    for (size_t i = 0; i < COUNT_OF(stalls); i++) {
        autopeer struct peer holding = {.stream.fd = -1}, stalled = holding;
        start(fixture, CONNECTION_LIMIT, 2 * (int64_t)GUARD_MS);
        peer_open(&holding, fixture, GET("/hold"));
        expect(&holding, 200, NULL);
        peer_open(&stalled, fixture, stalls[i]);
        expect_room_soon(fixture);
        assert_true(wait_fd(stalled.stream.fd, POLLRDHUP, wait_for(0), &err));
        assert_false(wait_fd(holding.stream.fd, POLLRDHUP, wait_for(0), &err));
        http_server_stop(pointer_move(&fixture->server));
    }
}

static void waiting_clients_make_way_before_descriptors_run_out(void **state)
{
    autopeer struct peer idle = {.stream.fd = -1};
    struct error err = {0};
    struct scarcity scarcity;
    start(*state, 0, 0);
    peer_open(&idle, *state, GET("/hello"));
    expect(&idle, 200, "hello");
    scarcity_begin(&scarcity, FEW_DESCRIPTORS / 8);
    for (struct wait guard = wait_for(GUARD_MS);
         !wait_fd(idle.stream.fd, POLLRDHUP, wait_for(100), &err);
         assert_true(wait_sleep(1, guard, &err)))
        expect_room_soon(*state);
    scarcity_end(&scarcity);
}

static void the_last_descriptors_serve_only_to_refuse(void **state)
{
    autopeer struct peer late = {.stream.fd = -1};
    struct scarcity scarcity;
    start(*state, 0, 0);
    scarcity_begin(&scarcity, FEW_DESCRIPTORS / 32);
    peer_open(&late, *state, GET("/hello"));
    expect(&late, 503, NULL);
    scarcity_end(&scarcity);
    expect_room_soon(*state);
}

static void a_handler_learns_that_its_client_left(void **state)
{
    struct fixture *fixture = *state;
    struct peer peer;
    struct error err = {0};
    start(fixture, 0, 0);
    peer_open(&peer, fixture, GET("/hold"));
    expect(&peer, 200, NULL);
    assert_false(wait_fd(fixture->canceled, POLLIN, wait_for(0), &err));
    peer_close(&peer);
    assert_true(wait_fd(fixture->canceled, POLLIN, wait_for(GUARD_MS), &err));
}

static void a_stop_leaves_time_for_last_words(void **state)
{
    struct fixture *fixture = *state;
    autopeer struct peer holding = {.stream.fd = -1}, idle = holding;
    autobuf struct buf body = {0};
    struct error err = {0};
    start(fixture, 0, 0);
    peer_open(&holding, fixture, GET("/hold"));
    peer_open(&idle, fixture, GET("/hello"));
    expect(&holding, 200, NULL);
    expect(&idle, 200, "hello");
    http_server_stop(pointer_move(&fixture->server));
    assert_true(http_read_whole_body(&holding.reader, KIB, &body, wait_for(GUARD_MS), &err));
    assert_string_equal(buf_text(&body), "first last");
    expect_end(&idle);
}

static bool echo(const struct fixture *fixture, size_t size, struct error *err)
{
    autopeer struct peer peer = {.stream.fd = -1};
    autowebsocket struct websocket *socket = NULL;
    autobuf struct buf refusal = {0};
    autofree uint8_t *text = memset(must_alloc(size), 'a', size);
    struct websocket_request request = {"a", "/socket", .refusal_body = &refusal};
    struct websocket_message message;
    peer_open(&peer, fixture, "");
    assert_true(websocket_connect(&peer.stream, &request, &socket, wait_for(GUARD_MS), err));
    websocket_queue_ping(socket);
    websocket_queue_text(socket, (struct slice){text, size});
    while (!websocket_receive(socket, &message, wait_for(0), err)) {
        short events = websocket_backlog(socket) ? POLLIN | POLLOUT : POLLIN;
        if (err->kind != ERR_TIMEOUT || !websocket_flush(socket, err))
            return false;
        assert_true(wait_fd(websocket_fd(socket), events, wait_for(GUARD_MS), err));
    }
    return message.data.size == size && memcmp(message.data.data, text, size) == 0;
}

static void websocket_messages_pass_up_to_their_limit(void **state)
{
    struct error err = {0};
    start(*state, 0, 0);
    assert_true(echo(*state, 1, &err));
    assert_true(echo(*state, WEBSOCKET_MAX_MESSAGE_SIZE, &err));
    assert_false(echo(*state, WEBSOCKET_MAX_MESSAGE_SIZE + 1, &err));
    assert_int_equal(err.kind, ERR_CLOSED);
}

static void listening_names_what_is_wrong(void **state)
{
    (void)state;
    autoclose int first = -1, second = -1;
    char bound[HTTP_ADDRESS_SIZE], again[HTTP_ADDRESS_SIZE];
    struct error err = {0};
    assert_true(http_listen("127.0.0.1:0", &first, bound, &err));
    assert_true(text_starts(bound, "127.0.0.1:"));
    assert_false(http_listen(bound, &second, again, &err));
    assert_int_equal(err.kind, ERR_CONFLICT);
    assert_false(http_listen("127.0.0.1:65536", &second, again, &err));
    assert_int_equal(err.kind, ERR_INVALID);
}

#define WITH_SERVER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        WITH_SERVER(one_connection_serves_many_requests),
        WITH_SERVER(a_body_is_invited_only_if_it_is_wanted),
        WITH_SERVER(the_service_words_each_refusal),
        WITH_SERVER(a_slow_head_is_cut_off),
        WITH_SERVER(busy_connections_do_not_make_way),
        WITH_SERVER(a_client_that_keeps_the_server_waiting_makes_way),
        WITH_SERVER(waiting_clients_make_way_before_descriptors_run_out),
        WITH_SERVER(the_last_descriptors_serve_only_to_refuse),
        WITH_SERVER(a_handler_learns_that_its_client_left),
        WITH_SERVER(a_stop_leaves_time_for_last_words),
        WITH_SERVER(websocket_messages_pass_up_to_their_limit),
        cmocka_unit_test(listening_names_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
