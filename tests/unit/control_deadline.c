#include "fake_node.h"

#include "base/clock.h"
#include "control/checkpoints.h"
#include "control/deadline.h"
#include "control/update.h"

#define NOW (&(struct submission){.patience = wait_for(0)})

enum {
    START = 1000 * 1000,
    FIRST_RUN_MS = 2 * HOUR_MS,
    USUAL_RUN_MS = 5 * HOUR_MS,
};

static const char *due_after(const struct sandbox *sandbox, int64_t ms)
{
    enum verb verb = VERB_COUNT;
    enum trigger trigger = TRIGGER_REQUEST;
    if (!idle_due(sandbox, START + ms, &verb, &trigger))
        return "nothing";
    assert_int_equal(trigger, TRIGGER_DEADLINE);
    return verb_names[verb];
}

static void move(struct sandbox *sandbox, enum sandbox_state state, int64_t ms)
{
    enum sandbox_state origin = sandbox->state;
    sandbox->state = state;
    deadline_follow(sandbox, origin, START + ms);
}

static struct sandbox running_until(enum sandbox_state goal, int64_t retention_ms)
{
    struct sandbox sandbox = {
        .state = SANDBOX_CREATING,
        .idle_policy = json_object(),
        .deadline = {goal, .next_run_ms = 10, .usual_run_ms = 50, .retention_ms = retention_ms}};
    move(&sandbox, SANDBOX_RUNNING, 0);
    return sandbox;
}

static void use_does_not_move_a_deadline(void **unused)
{
    (void)unused;
    static const enum sandbox_state goals[] = {SANDBOX_DELETED, SANDBOX_SUSPENDED, SANDBOX_STOPPED};
    static const char *const verbs[] = {"delete", "suspend", "stop"};
    for (size_t i = 0; i < COUNT_OF(goals); i++) {
        autosandbox struct sandbox sandbox = running_until(goals[i], 0);
        idle_restart_clocks(&sandbox.clocks, START + 9);
        assert_int_equal(idle_next_time(&sandbox), START + 10);
        assert_string_equal(due_after(&sandbox, 9), "nothing");
        assert_string_equal(due_after(&sandbox, 10), verbs[i]);
    }
}

static void a_rest_has_no_deadline_and_the_next_run_a_new_one(void **unused)
{
    (void)unused;
    autosandbox struct sandbox sandbox = running_until(SANDBOX_DELETED, 0);
    move(&sandbox, SANDBOX_SUSPENDED, 5);
    assert_int_equal(idle_next_time(&sandbox), 0);
    move(&sandbox, SANDBOX_RUNNING, 100);
    assert_int_equal(idle_next_time(&sandbox), START + 150);
}

static void retention_counts_from_the_end_of_the_run(void **unused)
{
    (void)unused;
    autosandbox struct sandbox sandbox = running_until(SANDBOX_SUSPENDED, 3);
    assert_string_equal(due_after(&sandbox, 9), "nothing");
    move(&sandbox, SANDBOX_SUSPENDED, 10);
    move(&sandbox, SANDBOX_STOPPED, 12);
    assert_string_equal(due_after(&sandbox, 12), "nothing");
    assert_string_equal(due_after(&sandbox, 13), "delete");
}

static void a_crash_leaves_only_a_delete_due(void **unused)
{
    (void)unused;
    autosandbox struct sandbox doomed = running_until(SANDBOX_DELETED, 0);
    autosandbox struct sandbox kept = running_until(SANDBOX_SUSPENDED, 0);
    doomed.state = kept.state = SANDBOX_FAILED;
    assert_string_equal(due_after(&doomed, 10), "delete");
    assert_int_equal(idle_next_time(&kept), 0);
}

static struct operation create_with(enum sandbox_state goal)
{
    return succeed(begin_create_as((struct sandbox_request){
        .deadline = {goal, .next_run_ms = FIRST_RUN_MS, .usual_run_ms = USUAL_RUN_MS}}));
}

static bool change(struct operation target, enum deadline_change how, int64_t ms)
{
    return control_change_deadline(fake.control, &fake.caller, target.sandbox_id, how, ms,
                                   &(struct refusal){0});
}

static struct operation begin_restore(struct operation target, int64_t run_ms)
{
    struct operation operation;
    assert_true(control_start_for(fake.control, &fake.caller, target.sandbox_id, VERB_RESTORE,
                                  run_ms, NOW, &operation, &(struct refusal){0}));
    return operation;
}

/* To the nearest hour; -1 for no deadline. */
static int64_t hours_left(struct operation target)
{
    int64_t at = sandbox_of(target).deadline.at;
    return at ? (at - clock_wall_ms() + HOUR_MS / 2) / HOUR_MS : -1;
}

static void an_extension_never_shortens_or_makes_a_deadline(void **unused)
{
    (void)unused;
    struct operation timed = create_with(SANDBOX_DELETED), endless = succeed(begin_create());
    assert_true(change(timed, DEADLINE_EXTEND, HOUR_MS));
    assert_int_equal(hours_left(timed), 2);
    assert_true(change(timed, DEADLINE_EXTEND, 3L * HOUR_MS));
    assert_int_equal(hours_left(timed), 3);
    assert_true(change(timed, DEADLINE_SET, HOUR_MS));
    assert_int_equal(hours_left(timed), 1);

    assert_true(change(endless, DEADLINE_EXTEND, HOUR_MS));
    succeed(begin(VERB_SUSPEND, endless));
    succeed(begin_restore(endless, HOUR_MS));
    assert_int_equal(hours_left(endless), -1);
    assert_true(change(endless, DEADLINE_SET, 0));
    EVENTUALLY(sandbox_of(endless).state == SANDBOX_DELETED);
}

static void a_deadline_outlasts_a_restart(void **unused)
{
    (void)unused;
    struct operation sandbox = create_with(SANDBOX_SUSPENDED);
    assert_true(change(sandbox, DEADLINE_SET, 200));
    stop_control();
    start_control();
    EVENTUALLY(sandbox_of(sandbox).state == SANDBOX_SUSPENDED);
    assert_false(change(sandbox, DEADLINE_SET, HOUR_MS));
    succeed(begin(VERB_WAKE, sandbox));
    assert_int_equal(hours_left(sandbox), 5);
    succeed(begin(VERB_SUSPEND, sandbox));
    assert_true(change(sandbox, DEADLINE_RETAIN, 1));
    EVENTUALLY(sandbox_of(sandbox).state == SANDBOX_DELETED);
}

static void a_resume_that_meets_the_deadline_gets_its_whole_run(void **unused)
{
    (void)unused;
    struct operation sandbox = create_with(SANDBOX_SUSPENDED);
    event_clear(fake.gate[VERB_SUSPEND]);
    assert_true(change(sandbox, DEADLINE_SET, 0));
    EVENTUALLY(fake_entered(VERB_SUSPEND) == 1);
    struct operation restore = begin_restore(sandbox, 7L * HOUR_MS);
    event_raise(fake.gate[VERB_SUSPEND]);
    succeed(restore);
    assert_int_equal(hours_left(sandbox), 7);
}

static struct operation fork_child(struct operation source, int64_t run_ms)
{
    struct operation fork, child = {0};
    autonames struct names ids = {0};
    assert_true(control_fork(fake.control, &fake.caller, source.sandbox_id,
                             &(struct fork_request){1, .run_ms = run_ms}, NOW, &fork,
                             &(struct refusal){0}));
    succeed(fork);
    assert_true(control_list_children(fake.control, &fork, &ids, &(struct error){0}));
    text_copy(child.sandbox_id, ID_SIZE, ids.name[0]);
    return child;
}

static void a_child_inherits_the_action_and_has_a_time_of_its_own(void **unused)
{
    (void)unused;
    struct operation timed = create_with(SANDBOX_SUSPENDED), endless = succeed(begin_create());
    struct operation child = fork_child(timed, HOUR_MS);
    assert_int_equal(hours_left(child), 1);
    assert_int_equal(sandbox_of(child).deadline.goal, SANDBOX_SUSPENDED);
    assert_int_equal(hours_left(fork_child(timed, 0)), 5);
    assert_int_equal(hours_left(timed), 2);
    assert_int_equal(hours_left(fork_child(endless, 0)), -1);
    assert_int_equal(sandbox_of(fork_child(endless, HOUR_MS)).deadline.goal, SANDBOX_DELETED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(use_does_not_move_a_deadline),
        cmocka_unit_test(a_rest_has_no_deadline_and_the_next_run_a_new_one),
        cmocka_unit_test(retention_counts_from_the_end_of_the_run),
        cmocka_unit_test(a_crash_leaves_only_a_delete_due),
        fake_node_test(an_extension_never_shortens_or_makes_a_deadline),
        fake_node_test(a_deadline_outlasts_a_restart),
        fake_node_test(a_resume_that_meets_the_deadline_gets_its_whole_run),
        fake_node_test(a_child_inherits_the_action_and_has_a_time_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
