/* Words: text whose variables a build fills in. */
#include "quoted_json.h"

#include "image/plan/word.h"

static const char variables_text[] = "{'A': 'one', 'A_2': '$A', 'EMPTY': ''}";
static struct error err;

static void variables_are_filled_in_as_a_shell_would(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"$A/${A}b $Ab.", "one/oneb ."},
        {"$A_2", "$A"},
        {"\\$A \\\\$A \\x \\", "$A \\one x \\"},
        {"'$A' \"$A\"", "'one' \"one\""},
        {"$ $1 $$ ${} ${A#o} } ${A", "$ $1 $$ ${} ${A#o} } ${A"},
        {"${A:-x} ${EMPTY:-x} ${NONE:-x}", "one x x"},
        {"${A-x} ${EMPTY-x} ${NONE-x}", "one  x"},
        {"${A:+x},${EMPTY:+x},${NONE:+x}", "x,,"},
        {"${A+x},${EMPTY+x},${NONE+x}", "x,x,"},
        {"${A:?x}${EMPTY?x}", "one"},
        {"${NONE:-${EMPTY:-$A\\}}}}", "one}}"},
        {"${A:-${NONE:?not reached}}", "one"},
    };
    json_auto_t *variables = json_of(variables_text);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autobuf struct buf out = {0};
        assert_true(word_check(cases[i][0], &err));
        assert_true(word_expand(&out, cases[i][0], variables, &err));
        assert_string_equal(buf_text(&out), cases[i][1]);
    }
}

static void refusals_name_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"${NONE?}", "NONE is not set"},
        {"${EMPTY:?give $A}", "EMPTY is empty: give one"},
        {"${A:-x", "a \"${\" has no closing brace"},
    };
    json_auto_t *variables = json_of(variables_text);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autobuf struct buf out = {0};
        assert_false(word_expand(&out, cases[i][0], variables, &err));
        assert_string_equal(err.text, cases[i][1]);
    }
    assert_true(word_check("${NONE?}", &err));
    assert_false(word_check("${A:-x", &err));
}

static void depth_and_size_are_bounded(void **state)
{
    (void)state;
    autobuf struct buf word = {0}, out = {0}, half = {0};
    for (int i = 0; i <= WORD_MAX_DEPTH; i++)
        buf_append_text(&word, "${A:-");
    assert_false(word_check(buf_text(&word), &err));
    assert_int_equal(err.kind, ERR_LIMIT);

    buf_printf(&half, "%*s", WORD_MAX_SIZE / 2, "");
    json_auto_t *variables = json_pack("{s:s}", "A", buf_text(&half));
    assert_true(word_expand(&out, "$A$A", variables, &err));
    assert_int_equal(out.size, WORD_MAX_SIZE);
    assert_false(word_expand(&out, "$A$A.", variables, &err));
    assert_int_equal(err.kind, ERR_LIMIT);

    assert_false(word_expand(&out, "${NONE:?give $A$A$A.}", variables, &err));
    assert_int_equal(err.kind, ERR_INVALID);
    assert_non_null(strstr(err.text, "NONE is not set: give "));
}

static void quoted_text_stays_as_it_is_even_within_braces(void **state)
{
    (void)state;
    static const char text[] = "$A ${A:-x} \\ } \\";
    autobuf struct buf word = {0}, out = {0};
    buf_append_text(&word, "${NONE:-");
    word_quote(&word, text);
    buf_append_text(&word, "}");
    assert_true(word_expand(&out, buf_text(&word), NULL, &err));
    assert_string_equal(buf_text(&out), text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_are_filled_in_as_a_shell_would),
        cmocka_unit_test(refusals_name_the_cause),
        cmocka_unit_test(depth_and_size_are_bounded),
        cmocka_unit_test(quoted_text_stays_as_it_is_even_within_braces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
