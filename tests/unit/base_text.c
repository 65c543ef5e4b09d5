#include "unit.h"

#include "base/base64.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/id.h"
#include "base/json.h"
#include "base/reader.h"
#include "base/text.h"

#define BYTES(literal) ((struct slice){(const uint8_t *)(literal), sizeof(literal) - 1})
#define REPLACEMENT "\xef\xbf\xbd"

static void copying_and_formatting_report_a_cut(void **state)
{
    (void)state;
    char out[4];
    assert_true(text_copy(out, sizeof(out), "abc"));
    assert_false(text_copy(out, sizeof(out), "wxyz"));
    assert_string_equal(out, "wxy");
    assert_true(text_format(out, sizeof(out), "%d", 123));
    assert_false(text_format(out, sizeof(out), "%d", 4567));
    assert_string_equal(out, "456");
}

static void numbers_are_plain_digits_up_to_a_limit(void **state)
{
    (void)state;
    uint64_t value = 0;
    assert_true(text_to_number("18446744073709551615", UINT64_MAX, &value));
    assert_true(value == UINT64_MAX);
    assert_true(text_to_number("0255", 255, &value));
    assert_false(text_to_number("256", 255, &value));
    assert_false(text_to_number("7", 5, &value));
    const char *bad[] = {"", "-1", "+1", " 1", "1 ", "0x1", "1.0", "\xb1", "18446744073709551616"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_to_number(bad[i], UINT64_MAX, &value));
    assert_int_equal(value, 255);
}

static void utf8_follows_rfc_3629(void **state)
{
    (void)state;
    assert_true(utf8_valid(BYTES("\0\x7f\xc2\x80\xe0\xa0\x80\xed\x9f\xbf\xee\x80\x80")));
    assert_true(utf8_valid(BYTES("\xf0\x90\x80\x80\xf4\x8f\xbf\xbf")));
    const char *bad[] = {"\x80",
                         "\xc1\xbf",
                         "\xe0\x9f\xbf",
                         "\xed\xa0\x80",
                         "\xed\xbf\xbf",
                         "\xf0\x8f\xbf\xbf",
                         "\xf4\x90\x80\x80",
                         "\xe2\x82",
                         "\xe2\x82x",
                         "\xf8\x88\x80\x80",
                         "\xff"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(utf8_valid(text_slice(bad[i])));

    autobuf struct buf repaired = {0};
    utf8_repair(&repaired, BYTES("é\xffz\xe2\x82"));
    assert_string_equal(buf_text(&repaired), "é" REPLACEMENT "z" REPLACEMENT REPLACEMENT);
}

static void printable_text_has_no_controls_and_no_half_characters(void **state)
{
    (void)state;
    char out[32];
    struct slice hostile = BYTES("a\r\n\x1b[2J\0\x7f\xc2\x9b\xff€");
    text_printable(out, sizeof(out), hostile.data, hostile.size);
    assert_string_equal(out, "a  ?[2J????€");
    text_printable(out, 6, "€€", 6);
    assert_string_equal(out, "€");
}

static void base64_follows_rfc_4648(void **state)
{
    (void)state;
    const char *encoded[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t size = 0; size < COUNT_OF(encoded); size++) {
        autobuf struct buf text = {0};
        autobuf struct buf bytes = {0};
        base64_encode(&text, (struct slice){(const uint8_t *)"foobar", size});
        assert_string_equal(buf_text(&text), encoded[size]);
        assert_true(base64_decode(&bytes, buf_slice(&text)));
        assert_int_equal(bytes.size, size);
        assert_memory_equal(buf_text(&bytes), "foobar", size);
    }
    const char *bad[] = {"Zg", "Zg=", "Z===", "====", "Zg=a", "Zg==Zg==", " Zg=", "Zm9\n", "-_-_"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        autobuf struct buf bytes = {0};
        assert_false(base64_decode(&bytes, text_slice(bad[i])));
        assert_int_equal(bytes.size, 0);
    }
}

static void json_takes_a_bom_and_nul_but_no_duplicates(void **state)
{
    (void)state;
    struct error err = {0};
    json_auto_t *value = NULL;
    assert_true(
        json_parse(BYTES("\xef\xbb\xbf{\r\n\"a\": \"x\\u0000y\", \"n\": 1}"), &value, &err));
    assert_string_equal(json_text_at(value, "a"), "x");
    assert_null(json_text_at(value, "n"));
    autobuf struct buf text = {0};
    json_append(&text, value);
    assert_string_equal(buf_text(&text), "{\"a\":\"x\\u0000y\",\"n\":1}");

    json_t *refused = NULL;
    assert_false(json_parse((struct slice){0}, &refused, &err));
    assert_false(json_parse(BYTES("{\"a\":1,\n\"a\":2}"), &refused, &err));
    assert_int_equal(err.kind, ERR_INVALID);
    assert_non_null(strstr(err.text, "line 2"));
}

static void buffers_grow_and_stay_terminated(void **state)
{
    (void)state;
    autobuf struct buf buf = {0};
    assert_string_equal(buf_text(&buf), "");
    buf_consume(&buf, 1);
    for (int i = 0; i < 1000; i++)
        buf_printf(&buf, "%03d", i);
    buf_consume(&buf, 2994);
    buf_append_be(&buf, 0x414243, 2);
    assert_string_equal(buf_text(&buf), "998999BC");
    buf_clear(&buf);
    assert_string_equal(buf_text(&buf), "");

    /* Among these is one that fits but for its terminator. */
    for (int width = 1; width < 300; width++) {
        autobuf struct buf fresh = {0};
        buf_printf(&fresh, "%0*d", width, 7);
        assert_string_equal(buf_text(&fresh) + width - 1, "7");
    }
}

static void a_readers_failure_sticks(void **state)
{
    (void)state;
    struct reader reader = rd_start(BYTES("\1\2\3\4\5"));
    assert_int_equal(rd_be(&reader, 2), 0x0102);
    assert_int_equal(rd_le(&reader, 2), 0x0403);
    assert_false(reader.bad);
    assert_int_equal(rd_take(&reader, SIZE_MAX).size, 0);
    assert_int_equal(rd_be(&reader, 1), 0);
    assert_true(reader.bad);
}

static void errors_gain_context_and_stay_printable(void **state)
{
    (void)state;
    struct error err = {0};
    errno = ENOSPC;
    assert_false(fail_errno(&err, "write %s", "a\nb"));
    assert_false(fail_wrap(&err, "save"));
    assert_string_equal(err.text, "save: write a b: No space left on device");
    assert_int_equal(err.kind, ERR_NO_SPACE);
    assert_int_equal(err.sys, ENOSPC);
    for (int i = 0; i < ERROR_TEXT_SIZE; i++) {
        error_wrap(&err, "€");
        assert_true(utf8_valid(text_slice(err.text)));
    }
    assert_null(strchr(err.text, '?'));
    assert_non_null(strstr(err.text, "No space left on device"));

    errno = EACCES;
    error_set_errno(&err, "rename %4096s to %4096s", "a", "b");
    assert_true(text_starts(err.text, "rename "));
    assert_non_null(strstr(err.text, " b: Permission denied"));
}

static void ids_are_uuid7_and_sort_by_age(void **state)
{
    (void)state;
    char previous[ID_SIZE] = "";
    char id[ID_SIZE];
    /* More than the counter of one millisecond holds. */
    for (int i = 0; i < 10000; i++) {
        id_new(id, "sbx_");
        assert_true(id_valid(id, "sbx_"));
        assert_int_equal(id[18], '7');
        assert_non_null(strchr("89ab", id[23]));
        assert_true(strcmp(previous, id) < 0);
        text_copy(previous, sizeof(previous), id);
    }
    assert_false(id_valid(id, "op_"));
    assert_false(id_valid("op_", "op_"));
    assert_false(id_valid("op_0190000A-0000-7000-8000-000000000000", "op_"));
    assert_false(id_valid("op_01900000-0000-7000-8000-000000000000/", "op_"));
    assert_false(id_valid("op_01900000/0000-7000-8000-000000000000", "op_"));
}

static void timestamps_are_rfc_3339(void **state)
{
    (void)state;
    char text[TIMESTAMP_SIZE];
    clock_format(text, INT64_C(951827696007));
    assert_string_equal(text, "2000-02-29T12:34:56.007Z");
    clock_format(text, INT64_MIN);
    assert_string_equal(text, "1970-01-01T00:00:00.000Z");
    clock_format(text, INT64_MAX);
    assert_string_equal(text, "9999-12-31T23:59:59.999Z");
}

static void times_are_read_in_any_zone_and_rounded_up(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        {"1970-01-02T00:00:00Z", 86400000},
        {"1970-01-02t00:00:00.5z", 86400500},
        {"1970-01-02T00:00:00.123000+00:00", 86400123},
        {"1970-01-02T00:00:00.123001Z", 86400124},
        {"1970-01-02T01:30:00+01:30", 86400000},
        {"1970-01-02T01:00:00 01:00", 86400000},
        {"1970-01-01T23:00:00-01:00", 86400000},
    };
    int64_t ms = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(clock_parse(cases[i].text, &ms));
        assert_int_equal(ms, cases[i].ms);
    }
    static const char *const wrong[] = {"", "1970-01-02", "1970-01-02T00:00:00",
                                        "1970-13-02T00:00:00Z", "1970-01-02T00:00:00Zulu"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(clock_parse(wrong[i], &ms));
}

static void digests_are_sha256(void **state)
{
    (void)state;
    char digest[DIGEST_SIZE];
    digest_bytes(digest, BYTES("abc"));
    assert_string_equal(digest, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_true(digest_valid(digest));
    assert_false(digest_valid(digest + 1));
    digest[0] = 'B';
    assert_false(digest_valid(digest));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copying_and_formatting_report_a_cut),
        cmocka_unit_test(numbers_are_plain_digits_up_to_a_limit),
        cmocka_unit_test(utf8_follows_rfc_3629),
        cmocka_unit_test(printable_text_has_no_controls_and_no_half_characters),
        cmocka_unit_test(base64_follows_rfc_4648),
        cmocka_unit_test(json_takes_a_bom_and_nul_but_no_duplicates),
        cmocka_unit_test(buffers_grow_and_stay_terminated),
        cmocka_unit_test(a_readers_failure_sticks),
        cmocka_unit_test(errors_gain_context_and_stay_printable),
        cmocka_unit_test(ids_are_uuid7_and_sort_by_age),
        cmocka_unit_test(timestamps_are_rfc_3339),
        cmocka_unit_test(times_are_read_in_any_zone_and_rounded_up),
        cmocka_unit_test(digests_are_sha256),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
