#include "quoted_json.h"

#include "api/native/idle_policy.h"

enum {
    START = 1000 * 1000
};

#define SETS                                                                                       \
    "'condition_sets':{'access_idle':{'kind':'inactivity','activity_source':'access'},"            \
    "'command_idle':{'kind':'inactivity','activity_source':'command'},"                            \
    "'guest_activity':{'kind':'guest_activity','max_guest_idle_extension':'100.25s'}}"
#define STAGE(set, at, action) "{'condition_set':'" set "','at':'" at "','action':'" action "'}"

static int status_of(const char *text, struct idle_policy *out)
{
    json_auto_t *json = json_of(text);
    struct problem problem = {0};
    return parse_idle_policy(json, out, &problem) && idle_policy_check(out, &problem.why)
               ? 0
               : problem_verdict(&problem).status;
}

static struct sandbox sandbox_under(const char *text)
{
    struct idle_policy policy;
    assert_int_equal(status_of(text, &policy), 0);
    struct sandbox sandbox = {
        .state = SANDBOX_RUNNING, .created_at = START, .idle_policy = idle_policy_to_json(&policy)};
    idle_restart_clocks(&sandbox.clocks, START);
    return sandbox;
}

static const char *due_after(const struct sandbox *sandbox, int64_t ms)
{
    enum verb verb = VERB_COUNT;
    enum trigger trigger = TRIGGER_REQUEST;
    return idle_due(sandbox, START + ms, &verb, &trigger) ? verb_names[verb] : "nothing";
}

static void a_policy_comes_back_as_it_was_given(void **unused)
{
    (void)unused;
    static const char text[] = "{'wake':{'on':['access','command']}," SETS ",'stages':[" STAGE(
        "command_idle", "0.5s", "none") "," STAGE("guest_activity", "90s", "stop") "]}";
    autosandbox struct sandbox sandbox = sandbox_under(text);
    const struct idle_policy stored = idle_policy_of(&sandbox);
    json_auto_t *rendered = render_idle_policy(&stored);
    assert_json(rendered, text);
}

static void wrong_policies_are_refused(void **unused)
{
    (void)unused;
    static const struct {
        const char *text;
        int status;
    } cases[] = {
        {"{'stages':[" STAGE("access_idle", "1s", "pause") "]}", 400},
        {"{" SETS ",'stages':[" STAGE("access_idle", "1m", "pause") "," STAGE("access_idle", "60s",
                                                                              "stop") "]}",
         400},
        {"{" SETS ",'stages':[" STAGE("access_idle", "1s", "stop") "," STAGE("access_idle", "2s",
                                                                             "pause") "]}",
         400},
        {"{" SETS ",'stages':[" STAGE("access_idle", "2s", "stop") "," STAGE("command_idle", "1s",
                                                                             "pause") "]}",
         0},
        {"{" SETS ",'stages':[" STAGE("access_idle", "1s", "nap") "]}", 422},
        {"{" SETS ",'stages':[7]}", 422},
        {"{'condition_sets':{'access_idle':{'kind':'inactivity','activity_source':'command'}}}",
         422},
        {"{'condition_sets':{'other':{}}}", 422},
        {"{'wake':{'on':['traffic']}}", 422},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(status_of(cases[i].text, &(struct idle_policy){0}), cases[i].status);
}

static void the_strongest_stage_that_has_come_is_due(void **unused)
{
    (void)unused;
    autosandbox struct sandbox sandbox =
        sandbox_under("{" SETS ",'stages':[" STAGE("access_idle", "1s", "pause") "," STAGE(
            "access_idle", "5s", "suspend") "," STAGE("command_idle", "9s", "delete") "]}");
    assert_int_equal(idle_next_time(&sandbox), START + 1000);
    assert_string_equal(due_after(&sandbox, 999), "nothing");
    assert_string_equal(due_after(&sandbox, 1000), "pause");
    assert_string_equal(due_after(&sandbox, 6000), "suspend");
    sandbox.state = SANDBOX_PAUSED;
    assert_string_equal(due_after(&sandbox, 4999), "nothing");
    assert_int_equal(idle_next_time(&sandbox), START + 5000);
    sandbox.state = SANDBOX_FAILED;
    sandbox.clocks.accessed_at += 8000;
    assert_string_equal(due_after(&sandbox, 9000), "delete");
}

static void the_default_suspends_after_six_hours_and_wakes_for_nothing(void **unused)
{
    (void)unused;
    struct sandbox sandbox = {.state = SANDBOX_RUNNING, .clocks.accessed_at = START};
    const struct idle_policy policy = idle_policy_of(&sandbox);
    assert_false(policy.wake_on_access || policy.wake_on_command);
    assert_string_equal(due_after(&sandbox, 21600 * 1000 - 1), "nothing");
    assert_string_equal(due_after(&sandbox, 21600 * 1000), "suspend");
    sandbox.state = SANDBOX_SUSPENDED;
    assert_int_equal(idle_next_time(&sandbox), 0);
}

static void a_busy_guest_puts_its_stage_off_up_to_the_limit(void **unused)
{
    (void)unused;
    autosandbox struct sandbox sandbox =
        sandbox_under("{" SETS ",'stages':[" STAGE("guest_activity", "20s", "suspend") "]}");
    idle_take_sample(&sandbox.clocks, &(struct guest_use){7000000, 9}, START);
    assert_int_equal(idle_next_time(&sandbox), START + 5000);
    idle_take_sample(&sandbox.clocks, &(struct guest_use){7250000, 9}, START + 5000);
    assert_string_equal(due_after(&sandbox, 20000), "suspend");
    idle_take_sample(&sandbox.clocks, &(struct guest_use){7500001, 9}, START + 10000);
    assert_string_equal(due_after(&sandbox, 29999), "nothing");
    idle_take_sample(&sandbox.clocks, &(struct guest_use){7500001, 10}, START + 15000);
    assert_string_equal(due_after(&sandbox, 34999), "nothing");
    idle_take_sample(&sandbox.clocks, NULL, START + 119000);
    assert_string_equal(due_after(&sandbox, 120249), "nothing");
    assert_string_equal(due_after(&sandbox, 120250), "suspend");
}

static void a_lifetime_and_a_schedule_need_no_policy(void **unused)
{
    (void)unused;
    autosandbox struct sandbox sandbox = sandbox_under("{}");
    assert_int_equal(idle_next_time(&sandbox), 0);
    sandbox.lifetime_ms = 5000;
    sandbox.periodic.interval_ms = 2000;
    sandbox.clocks.checkpointed_at = START;
    assert_string_equal(due_after(&sandbox, 2000), "checkpoint");
    assert_string_equal(due_after(&sandbox, 5000), "delete");
    sandbox.state = SANDBOX_PAUSED;
    assert_int_equal(idle_next_time(&sandbox), START + 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_policy_comes_back_as_it_was_given),
        cmocka_unit_test(wrong_policies_are_refused),
        cmocka_unit_test(the_strongest_stage_that_has_come_is_due),
        cmocka_unit_test(the_default_suspends_after_six_hours_and_wakes_for_nothing),
        cmocka_unit_test(a_busy_guest_puts_its_stage_off_up_to_the_limit),
        cmocka_unit_test(a_lifetime_and_a_schedule_need_no_policy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
