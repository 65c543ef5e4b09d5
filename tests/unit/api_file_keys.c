#include "unit.h"

#include "api/native/file_keys.h"
#include "base/text.h"

enum outcome {
    RUNS,
    REPEATS,
    WAITS,
    CONFLICTS,
};

/* One that runs succeeds. */
static enum outcome attempt(const char *key, const char *request, int64_t now_ms)
{
    struct request_key asked;
    text_copy(asked.key, sizeof(asked.key), key);
    text_copy(asked.request, sizeof(asked.request), request);
    autoturn struct file_turn turn = {0};
    struct refusal why = {0};
    if (!file_turn_begin(&asked, now_ms, &turn, wait_for(0), &why))
        return why.error.kind == ERR_TIMEOUT ? WAITS : CONFLICTS;
    if (turn.repeats)
        return REPEATS;
    file_turn_succeeded(&turn, now_ms);
    return RUNS;
}

static void a_result_is_replayed_for_a_minute(void **state)
{
    (void)state;
    assert_int_equal(attempt("replay", "a", 1), RUNS);
    assert_int_equal(attempt("replay", "a", FILE_KEY_REPLAY_MS), REPEATS);
    assert_int_equal(attempt("replay", "a", FILE_KEY_REPLAY_MS + 1), RUNS);
}

static void a_key_is_tied_until_it_has_been_unused(void **state)
{
    (void)state;
    const int64_t kept = FILE_KEY_KEPT_MS;
    assert_int_equal(attempt("tied", "a", 0), RUNS);
    assert_int_equal(attempt("tied", "a", kept - 1), RUNS);
    assert_int_equal(attempt("tied", "b", 2 * kept - 2), CONFLICTS);
    assert_int_equal(attempt("tied", "b", 2 * kept - 1), RUNS);
    assert_int_equal(attempt("tied", "a", 2 * kept), CONFLICTS);
}

static void a_full_table_drops_its_oldest_key_but_no_running_one(void **state)
{
    (void)state;
    const int64_t now = INT64_C(10) * FILE_KEY_KEPT_MS;
    struct file_turn turn = {0};
    struct refusal why = {0};
    assert_true(file_turn_begin(&(struct request_key){"busy", "a"}, now, &turn, wait_for(0), &why));
    for (int i = 0; i < FILE_KEYS_MAX; i++) {
        autofree char *key = must_format("%d", i);
        assert_int_equal(attempt(key, "a", now + i), RUNS);
    }
    assert_int_equal(attempt("busy", "a", now + FILE_KEYS_MAX), WAITS);
    assert_int_equal(attempt("1", "a", now + FILE_KEYS_MAX), REPEATS);
    assert_int_equal(attempt("0", "a", now + FILE_KEYS_MAX), RUNS);
    file_turn_end(&turn);
    assert_int_equal(attempt("busy", "a", now + FILE_KEYS_MAX), RUNS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_is_replayed_for_a_minute),
        cmocka_unit_test(a_key_is_tied_until_it_has_been_unused),
        cmocka_unit_test(a_full_table_drops_its_oldest_key_but_no_running_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
