#include "unit.h"

#include "base/text.h"
#include "control/lifecycle.h"

#define SETTINGS(state)                                                                            \
    "update " state ">" state, "enable_snapshots " state ">" state,                                \
        "disable_snapshots " state ">" state, "rollback restoring>" state,                         \
        "delete deleting>deleted"
#define STOPS "stop stopping>stopped", "kill stopping>stopped"

/* Each verb that a state allows; "=" has nothing to do. */
static const char *const allowed[SANDBOX_STATE_COUNT][VERB_COUNT] = {
    [SANDBOX_CREATING] = {"create creating>running"},
    [SANDBOX_RUNNING] = {"pause pausing>paused", "suspend suspending>suspended",
                         "wake =", "resume =", "restore =", "start =", STOPS,
                         "checkpoint suspending>running", "fork suspending>running",
                         "migrate migrating>running", SETTINGS("running")},
    [SANDBOX_PAUSED] = {"pause =", "suspend suspending>suspended", "wake resuming>running",
                        "resume resuming>running", "start resuming>running", STOPS,
                        "checkpoint suspending>paused", "fork suspending>paused",
                        "migrate migrating>paused", SETTINGS("paused")},
    [SANDBOX_SUSPENDED] = {"suspend =", "wake restoring>running", "restore restoring>running",
                           "start starting>running", STOPS, "checkpoint suspended>suspended",
                           "fork suspended>suspended", SETTINGS("suspended")},
    [SANDBOX_STOPPED] = {"start starting>running", "stop =", "kill =", "checkpoint stopped>stopped",
                         "fork stopped>stopped", SETTINGS("stopped")},
    [SANDBOX_FAILED] = {"start starting>running", STOPS, SETTINGS("failed")},
    [SANDBOX_DELETING] = {"delete deleting>deleted"},
    [SANDBOX_DELETED] = {"delete ="},
};

static const char *expected(enum sandbox_state state, enum verb verb)
{
    autofree char *prefix = must_format("%s ", verb_names[verb]);
    for (size_t i = 0; i < VERB_COUNT && allowed[state][i]; i++)
        if (text_starts(allowed[state][i], prefix))
            return allowed[state][i] + strlen(prefix);
    return "-";
}

static void every_cell_is_as_documented(void **unused)
{
    (void)unused;
    for (enum sandbox_state state = 0; state < SANDBOX_STATE_COUNT; state++) {
        for (enum verb verb = 0; verb < VERB_COUNT; verb++) {
            struct transition cell = lifecycle_transition(state, verb);
            autofree char *actual = cell.during
                                        ? must_format("%s>%s", sandbox_state_names[cell.during],
                                                      sandbox_state_names[cell.after])
                                        : must_strdup(cell.after ? "=" : "-");
            assert_string_equal(actual, expected(state, verb));
            if (cell.after)
                assert_int_equal(cell.after, lifecycle_goal(verb) ? lifecycle_goal(verb) : state);
            if (cell.after && !cell.during)
                assert_int_equal(cell.after, state);
        }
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
    assert_true(arriving(SANDBOX_STOPPED, SANDBOX_RUNNING));
    assert_false(arriving(SANDBOX_FAILED, SANDBOX_FAILED));
    assert_false(arriving(SANDBOX_STOPPING, SANDBOX_STOPPED));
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
