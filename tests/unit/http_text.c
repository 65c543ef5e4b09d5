#include "unit.h"

#include "base/text.h"
#include "http/sse.h"

static void paths_are_split_before_they_are_decoded(void **state)
{
    (void)state;
    autourl struct url url = {0};
    struct error err = {0};
    const char *captures[ROUTE_MAX_CAPTURES] = {0};
    assert_true(url_parse("/v1/things/a%2Fb+%3a/?x=1+2%203&&flag&x=9#end", &url, &err));
    assert_true(url_matches(&url, 1, "/things/{id}", captures));
    assert_string_equal(captures[0], "a/b+:");
    assert_false(url_matches(&url, 0, "/v1/things", captures));
    assert_false(url_matches(&url, 0, "/v1/thing/{id}", captures));
    assert_false(url_matches(&url, 0, "/v1/things/{id}/{more}", captures));
    assert_string_equal(url_query(&url, "x"), "1 2 3");
    assert_string_equal(url_query(&url, "flag"), "");
    assert_null(url_query(&url, "y"));
}

static void a_target_may_name_its_host(void **state)
{
    (void)state;
    autourl struct url url = {0};
    struct error err = {0};
    assert_true(url_parse("HTTP://example.com:80?a=/b", &url, &err));
    assert_true(url_matches(&url, 0, "/", NULL));
    assert_string_equal(url_query(&url, "a"), "/b");
}

static void bad_targets_are_refused(void **state)
{
    (void)state;
    static const char *const targets[] = {"", "*", "a/b", "/%", "/%4", "/%zz", "/%00", "/?a=%0"};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        struct url url;
        struct error err = {0};
        assert_false(url_parse(targets[i], &url, &err));
        assert_int_equal(err.kind, ERR_INVALID);
    }
}

static void lists_heed_case_and_weight(void **state)
{
    (void)state;
    struct http_header items[] = {{"accept", "a/b;q=0.5 ,, C/D"},
                                  {"Other", "i/j"},
                                  {"ACCEPT", "e/f; x=1; Q=0.00, g/h;q=0.01"}};
    struct http_headers headers = {items, COUNT_OF(items)};
    assert_true(http_header_lists(&headers, "Accept", "a/b"));
    assert_true(http_header_lists(&headers, "Accept", "c/d"));
    assert_true(http_header_lists(&headers, "Accept", "g/h"));
    assert_false(http_header_lists(&headers, "Accept", "e/f"));
    assert_false(http_header_lists(&headers, "Accept", "i/j"));
    assert_false(http_header_lists(&headers, "Accept", "a"));
}

static void text_cannot_add_a_line(void **state)
{
    (void)state;
    autobuf struct buf out = {0};
    http_put_request_line(&out, "GET", "/a b\r\n");
    http_put_header(&out, "A", "b\r\nC: d");
    assert_string_equal(buf_text(&out), "GET /a%20b%0D%0A HTTP/1.1\r\nA: b  C: d\r\n");
    buf_clear(&out);
    sse_put_event(&out, "t\nid: 9", "1", text_slice("a\r\n\rid: 2"));
    assert_string_equal(buf_text(&out), "event: t\nid: 1\ndata: a\ndata: \ndata: id: 2\n\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_are_split_before_they_are_decoded),
        cmocka_unit_test(a_target_may_name_its_host),
        cmocka_unit_test(bad_targets_are_refused),
        cmocka_unit_test(lists_heed_case_and_weight),
        cmocka_unit_test(text_cannot_add_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
