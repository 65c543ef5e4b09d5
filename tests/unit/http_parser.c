#include "unit.h"

#include "base/text.h"
#include "http/parser.h"

#define POST "POST / HTTP/1.1\r\nHost: a\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"

static void describe_headers(struct buf *out, const struct http_headers *headers)
{
    for (size_t i = 0; i < headers->count; i++)
        buf_printf(out, "[%s=%s]", headers->item[i].name, headers->item[i].value);
}

static void describe(struct buf *out, const struct http_parser *parser, struct http_part part)
{
    const struct http_head *head = http_parser_head(parser);
    if (part.type == HTTP_PART_HEAD && head->method)
        buf_printf(out, "%s %s ", head->method, head->target);
    else if (part.type == HTTP_PART_HEAD)
        buf_printf(out, "%d ", head->status);
    if (part.type == HTTP_PART_HEAD)
        describe_headers(out, &head->headers);
    buf_append(out, part.body.data, part.body.size);
    if (part.type == HTTP_PART_END) {
        describe_headers(out, http_parser_trailers(parser));
        buf_append_text(out, head->keep_alive ? ";" : ".");
    }
}

static enum error_kind parse(enum http_side side, const char *text, size_t step, struct buf *out)
{
    struct http_parser *parser = http_parser_new(side);
    struct error err = {0};
    struct http_part part = {0};
    for (size_t at = 0, size = strlen(text); at < size && !err.kind; at += step) {
        struct slice input = {(const uint8_t *)text + at, MIN_OF(step, size - at)};
        while (http_parse(parser, &input, &part, &err) && part.type != HTTP_PART_NONE)
            describe(out, parser, part);
    }
    struct error at_end = {0};
    if (http_parse_end(parser, &part, &at_end))
        describe(out, parser, part);
    http_parser_free(parser);
    return err.kind;
}

/* The outcome must not depend on how the bytes arrive. */
static void expect(enum http_side side, const char *text, enum error_kind kind, const char *parts)
{
    static const size_t steps[] = {1, 2, 7, MIB};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        autobuf struct buf seen = {0};
        enum error_kind got = parse(side, text, steps[i], &seen);
        if (got != kind)
            print_error("for: %.200s\n", text);
        assert_int_equal(got, kind);
        if (parts)
            assert_string_equal(buf_text(&seen), parts);
    }
}

static void reads_requests(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"GET /a?b HTTP/1.1\r\nhOsT:  a \t\r\nEmpty:\r\nX: caf\xe9\r\n\r\n",
         "GET /a?b [hOsT=a][Empty=][X=caf\xe9];"},
        {"\r\nQUERY / HTTP/1.0\r\n\r\n", "QUERY / ."},
        {"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", "GET / [Connection=Keep-Alive];"},
        {POST "Content-Length: 4\r\n\r\n \n\r\x01" POST "Connection: x, CLOSE\r\n\r\n",
         "POST / [Host=a][Content-Length=4] \n\r\x01;POST / [Host=a][Connection=x, CLOSE]."},
        {CHUNKED "2;x=y\r\nab\r\nA\r\n\n23456789\r\r\n0\r\nSum: 1\r\n\r\n",
         "POST / [Host=a][Transfer-Encoding=chunked]ab\n23456789\r[Sum=1];"},
        {POST "Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n\r\nx" POST "\r\n",
         "POST / [Host=a][Connection=Upgrade][Upgrade=h2c][Content-Length=1]x;POST / [Host=a];"},
        {"CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n", "CONNECT a:443 [Host=a];"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(HTTP_REQUESTS, cases[i][0], ERR_NONE, cases[i][1]);
}

static void reads_responses(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 \r\nContent-Length: 2\r\n\r\nhi",
         "100 ;200 [Content-Length=2]hi;"},
        {"HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\nHTTP/1.1 204\r\n\r\n",
         "304 [Content-Length=9];204 ;"},
        {"HTTP/1.1 200 OK\r\n\r\nuntil\nthe end", "200 until\nthe end."},
        {"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", "200 [Content-Length=9]cut"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(HTTP_RESPONSES, cases[i][0], ERR_NONE, cases[i][1]);
}

static void an_answer_to_head_has_no_body(void **state)
{
    (void)state;
    struct http_parser *parser = http_parser_new(HTTP_RESPONSES);
    struct slice input = text_slice("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nnext");
    struct http_part part;
    struct error err = {0};
    http_parser_expect_no_body(parser);
    assert_true(http_parse(parser, &input, &part, &err) && part.type == HTTP_PART_HEAD);
    assert_true(http_parse(parser, &input, &part, &err) && part.type == HTTP_PART_END);
    assert_int_equal(input.size, strlen("next"));
    http_parser_free(parser);
}

static void refuses_what_could_be_read_two_ways(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "GET / HTTP/1.1\nHost: a\n\n",
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/2.0\r\nHost: a\r\n\r\n",
        "GET /\r\n\r\n",
        "G(T / HTTP/1.1\r\nHost: a\r\n\r\n",
        POST "Host: b\r\n\r\n",
        POST "A: b\rC: d\r\n\r\n",
        POST "A: b\r\n c\r\n\r\n",
        POST "A: \x01\r\n\r\n",
        POST "Content-Length : 1\r\n\r\nx",
        POST "Content-Length: +1\r\n\r\nx",
        POST "Content-Length: 1, 1\r\n\r\nx",
        POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\nx",
        POST "Content-Length: 99999999999999999999\r\n\r\n",
        POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        CHUNKED "1\nx\r\n0\r\n\r\n",
        CHUNKED "1\r\nxyz0\r\n\r\n",
        CHUNKED "1\r\nx\n0\r\n\r\n",
        CHUNKED "0x1\r\nx\r\n0\r\n\r\n",
        CHUNKED "fffffffffffffffff\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(HTTP_REQUESTS, cases[i], ERR_PROTOCOL, NULL);
    expect(HTTP_REQUESTS, POST "Transfer-Encoding: gzip, chunked\r\n\r\n", ERR_UNSUPPORTED, "");
}

static void expect_limit(const char *before, const char *piece, size_t count, const char *after)
{
    autobuf struct buf text = {0};
    buf_append_text(&text, before);
    for (size_t i = 0; i < count; i++)
        buf_append_text(&text, piece);
    buf_append_text(&text, after);
    expect(HTTP_REQUESTS, buf_text(&text), ERR_LIMIT, NULL);
}

static void bounds_everything_but_the_body(void **state)
{
    (void)state;
    expect_limit(POST, "A: b\r\n", HTTP_MAX_HEADERS, "\r\n");
    expect_limit(POST "A: ", "b", HTTP_MAX_HEAD_SIZE, "");
    expect_limit("", "\r\n", HTTP_MAX_HEAD_SIZE, "");
    expect_limit("GET /", "a", HTTP_MAX_TARGET_SIZE, " HTTP/1.1\r\nHost: a\r\n\r\n");
    expect_limit(CHUNKED "1;", "a", HTTP_MAX_HEAD_SIZE, "");
    expect_limit(CHUNKED "0\r\n", "A: b\r\n", HTTP_MAX_HEADERS + 1, "\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_requests),
        cmocka_unit_test(reads_responses),
        cmocka_unit_test(an_answer_to_head_has_no_body),
        cmocka_unit_test(refuses_what_could_be_read_two_ways),
        cmocka_unit_test(bounds_everything_but_the_body),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
