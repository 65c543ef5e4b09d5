#include "unit.h"

#include "base/text.h"
#include "control/lifecycle.h"

/* For create, pause, suspend, wake, delete and update: "-" refuses and "=" has nothing to do. */
static const char *const expected[SANDBOX_STATE_COUNT] = {
    [SANDBOX_NONE] = "- - - - - -",
    [SANDBOX_CREATING] = "creating>running - - - - -",
    [SANDBOX_RUNNING] = "- pausing>paused suspending>suspended = deleting>deleted running>running",
    [SANDBOX_PAUSING] = "- - - - - -",
    [SANDBOX_PAUSED] = "- = suspending>suspended resuming>running deleting>deleted paused>paused",
    [SANDBOX_RESUMING] = "- - - - - -",
    [SANDBOX_SUSPENDING] = "- - - - - -",
    [SANDBOX_SUSPENDED] = "- - = restoring>running deleting>deleted suspended>suspended",
    [SANDBOX_RESTORING] = "- - - - - -",
    [SANDBOX_STOPPED] = "- - - - deleting>deleted -",
    [SANDBOX_FAILED] = "- - - - deleting>deleted -",
    [SANDBOX_DELETING] = "- - - - deleting>deleted -",
    [SANDBOX_DELETED] = "- - - - = -",
};

static void every_cell_is_as_documented(void **unused)
{
    (void)unused;
    for (enum sandbox_state state = 0; state < SANDBOX_STATE_COUNT; state++) {
        autobuf struct buf row = {0};
        for (enum verb verb = 0; verb < VERB_COUNT; verb++) {
            struct transition cell = lifecycle_transition(state, verb);
            buf_append_text(&row, verb ? " " : "");
            if (cell.during)
                buf_printf(&row, "%s>%s", sandbox_state_names[cell.during],
                           sandbox_state_names[cell.after]);
            else
                buf_append_text(&row, cell.after ? "=" : "-");
            if (cell.after && verb != VERB_UPDATE)
                assert_int_equal(cell.after, lifecycle_goal(verb));
            if (cell.after && !cell.during)
                assert_int_equal(cell.after, state);
        }
        assert_string_equal(buf_text(&row), expected[state]);
    }
}

static void the_machine_has_the_last_word(void **unused)
{
    (void)unused;
    static const enum sandbox_state settled[] = {SANDBOX_RUNNING, SANDBOX_PAUSED,
                                                 SANDBOX_SUSPENDED};
    for (size_t i = 0; i < COUNT_OF(settled); i++) {
        assert_int_equal(lifecycle_observe(settled[i], MACHINE_CRASHED), SANDBOX_FAILED);
        assert_int_equal(lifecycle_observe(settled[i], MACHINE_MISSING), SANDBOX_FAILED);
        assert_int_equal(lifecycle_observe(settled[i], MACHINE_STOPPED), SANDBOX_STOPPED);
        assert_int_equal(lifecycle_observe(settled[i], MACHINE_SUSPENDED), SANDBOX_SUSPENDED);
    }
    assert_int_equal(lifecycle_observe(SANDBOX_RUNNING, MACHINE_LIVE), SANDBOX_RUNNING);
    assert_int_equal(lifecycle_observe(SANDBOX_PAUSED, MACHINE_LIVE), SANDBOX_PAUSED);
    assert_int_equal(lifecycle_observe(SANDBOX_SUSPENDED, MACHINE_LIVE), SANDBOX_PAUSED);
    assert_int_equal(lifecycle_observe(SANDBOX_DELETING, MACHINE_MISSING), SANDBOX_DELETING);
    assert_int_equal(lifecycle_observe(SANDBOX_FAILED, MACHINE_STOPPED), SANDBOX_FAILED);
}

static bool arriving(enum sandbox_state state, enum sandbox_state desired)
{
    return lifecycle_arriving(&(struct sandbox){.state = state, .desired = desired});
}

static void commands_wait_only_for_a_sandbox_that_is_about_to_run(void **unused)
{
    (void)unused;
    assert_true(arriving(SANDBOX_CREATING, SANDBOX_RUNNING));
    assert_true(arriving(SANDBOX_RESTORING, SANDBOX_RUNNING));
    assert_true(arriving(SANDBOX_SUSPENDED, SANDBOX_RUNNING));
    assert_false(arriving(SANDBOX_SUSPENDED, SANDBOX_SUSPENDED));
    assert_false(arriving(SANDBOX_PAUSING, SANDBOX_PAUSED));
    assert_false(arriving(SANDBOX_FAILED, SANDBOX_RUNNING));
    assert_false(arriving(SANDBOX_STOPPED, SANDBOX_RUNNING));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_cell_is_as_documented),
        cmocka_unit_test(the_machine_has_the_last_word),
        cmocka_unit_test(commands_wait_only_for_a_sandbox_that_is_about_to_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
