#include "fake_node.h"

#include "control/scheduler.h"

static bool try_create(struct request_key key, struct operation *out, struct refusal *why)
{
    *why = (struct refusal){0};
    return control_create(fake.control, &fake.caller,
                          &(struct sandbox_request){.template_reference = "seed"},
                          &(struct submission){key, wait_for(0)}, out, why);
}

static void restart_control(void)
{
    stop_control();
    start_control();
}

static void set_machine(struct sandbox sandbox, enum machine_state state, const char *cause)
{
    HOLD(&fake.mutex);
    struct machine_status *status = fake_status(sandbox.machine_id);
    status->state = state;
    text_copy(status->cause, sizeof(status->cause), cause);
}

static void operations_run_in_the_order_they_came(void **unused)
{
    (void)unused;
    event_clear(fake.gate[VERB_CREATE]);
    struct operation create = begin_create();
    begin(VERB_PAUSE, create);
    struct operation again = begin(VERB_PAUSE, create);
    begin(VERB_WAKE, create);
    begin(VERB_SUSPEND, create);
    struct operation refused = begin(VERB_PAUSE, create);
    struct operation last = begin(VERB_WAKE, create);
    assert_string_equal(begin(VERB_WAKE, create).id, last.id);
    assert_int_equal(sandbox_of(create).state, SANDBOX_CREATING);

    event_raise(fake.gate[VERB_CREATE]);
    assert_int_equal(succeed(last).outcome, SANDBOX_RUNNING);
    assert_string_equal(buf_text(&fake.calls), "create pause wake suspend wake ");
    assert_true(succeed(again).already_done);
    assert_string_equal(finish(refused).refusal.reason, REASON_NOT_RUNNING);
    assert_int_equal(finish(refused).refusal.state, SANDBOX_SUSPENDED);
    assert_int_equal(sandbox_of(create).generation, 2);
}

static void slow_creates_starve_nothing_and_their_queue_is_bounded(void **unused)
{
    (void)unused;
    struct operation other = succeed(begin_create());
    succeed(begin(VERB_PAUSE, other));
    event_clear(fake.gate[VERB_CREATE]);
    struct operation running = begin_create();
    struct operation queued = running;
    for (int i = 1; i < CREATE_QUEUE_MAX; i++)
        queued = begin_create();
    EVENTUALLY(fake_entered(VERB_CREATE) == 1 + CREATE_WORKERS);

    struct operation extra;
    struct refusal why;
    assert_false(try_create((struct request_key){0}, &extra, &why));
    assert_int_equal(why.error.kind, ERR_CAPACITY);

    succeed(begin(VERB_WAKE, other));
    succeed(begin(VERB_DELETE, other));
    const struct operation canceled[] = {queued, running};
    for (size_t i = 0; i < COUNT_OF(canceled); i++) {
        succeed(begin(VERB_DELETE, canceled[i]));
        assert_int_equal(finish(canceled[i]).state, OPERATION_CANCELED);
        assert_int_equal(sandbox_of(canceled[i]).state, SANDBOX_DELETED);
    }
    assert_int_equal(fake_machines_in_use(), 0);
    assert_true(try_create((struct request_key){0}, &extra, &why));
}

static void a_full_sandbox_queue_still_takes_a_delete(void **unused)
{
    (void)unused;
    event_clear(fake.gate[VERB_CREATE]);
    struct operation create = begin_create();
    for (int i = 1; i < SANDBOX_QUEUE_MAX; i++)
        begin(VERB_PAUSE, create);
    struct operation extra;
    struct refusal why = {0};
    assert_false(control_change(fake.control, &fake.caller, create.sandbox_id, VERB_PAUSE,
                                &(struct submission){.patience = wait_for(0)}, &extra, &why));
    assert_int_equal(why.error.kind, ERR_LIMIT);
    succeed(begin(VERB_DELETE, create));
}

static void what_follows_a_delete_is_refused(void **unused)
{
    (void)unused;
    struct operation create = succeed(begin_create());
    event_clear(fake.gate[VERB_DELETE]);
    struct operation first = begin(VERB_DELETE, create);
    assert_string_equal(begin(VERB_DELETE, create).id, first.id);
    struct operation pause = begin(VERB_PAUSE, create);
    struct operation second = begin(VERB_DELETE, create);
    event_raise(fake.gate[VERB_DELETE]);
    assert_true(succeed(second).already_done);
    assert_int_equal(finish(pause).refusal.state, SANDBOX_DELETING);
    assert_string_equal(buf_text(&fake.calls), "create delete ");
}

static void only_sandboxes_that_hold_something_count_against_the_quota(void **unused)
{
    (void)unused;
    fake.options.max_sandboxes = 1;
    restart_control();
    fake.failure[VERB_CREATE] = ERR_CAPACITY;
    struct operation failed = finish(begin_create());
    assert_int_equal(failed.refusal.error.kind, ERR_CAPACITY);
    assert_int_equal(sandbox_of(failed).state, SANDBOX_FAILED);
    struct sandbox shown = sandbox_of(failed);
    assert_string_equal(shown.failure, "the node says no");

    fake.failure[VERB_CREATE] = ERR_NONE;
    const struct request_key key = {"key", "request"};
    struct operation held;
    struct operation extra;
    struct refusal why;
    assert_true(try_create(key, &held, &why));
    succeed(held);
    succeed(begin(VERB_DELETE, failed));
    assert_false(try_create((struct request_key){0}, &extra, &why));
    assert_string_equal(why.reason, REASON_QUOTA);

    restart_control();
    assert_true(try_create(key, &extra, &why));
    assert_string_equal(extra.id, held.id);
    assert_false(try_create((struct request_key){"key", "another"}, &extra, &why));
    assert_string_equal(why.reason, REASON_KEY_REUSED);
    succeed(begin(VERB_DELETE, held));
    succeed(begin_create());
}

static void a_failed_call_leaves_the_sandbox_as_it_was(void **unused)
{
    (void)unused;
    struct operation create = succeed(begin_create());
    succeed(begin(VERB_PAUSE, create));
    fake.failure[VERB_SUSPEND] = ERR_NO_SPACE;
    assert_int_equal(finish(begin(VERB_SUSPEND, create)).refusal.error.kind, ERR_CAPACITY);
    fake.failure[VERB_WAKE] = ERR_NOT_FOUND;
    assert_int_equal(finish(begin(VERB_WAKE, create)).refusal.error.kind, ERR_SYSTEM);
    assert_int_equal(sandbox_of(create).state, SANDBOX_PAUSED);
    assert_int_equal(sandbox_of(create).desired, SANDBOX_PAUSED);

    fake.failure[VERB_DELETE] = ERR_SYSTEM;
    assert_int_equal(finish(begin(VERB_DELETE, create)).outcome, SANDBOX_FAILED);
    fake.failure[VERB_DELETE] = ERR_NONE;
    succeed(begin(VERB_DELETE, create));
    assert_int_equal(fake_machines_in_use(), 0);
}

static void unfinished_operations_resume_at_the_next_start(void **unused)
{
    (void)unused;
    struct operation kept = succeed(begin_create());
    event_clear(fake.gate[VERB_CREATE]);
    event_clear(fake.gate[VERB_SUSPEND]);
    struct operation create = begin_create();
    struct operation suspend = begin(VERB_SUSPEND, kept);
    struct operation wake = begin(VERB_WAKE, kept);
    EVENTUALLY(fake_entered(VERB_CREATE) == 2 && fake_entered(VERB_SUSPEND) == 1);
    assert_int_equal(sandbox_of(kept).state, SANDBOX_SUSPENDING);
    stop_control();

    /* The node had made a machine that no record names. */
    event_raise(fake.gate[VERB_CREATE]);
    event_raise(fake.gate[VERB_SUSPEND]);
    char orphan[ID_SIZE];
    assert_true(fake_create(NULL, &(struct tenancy){0}, orphan, wait_for(0), &(struct error){0}));
    start_control();
    succeed(create);
    assert_int_equal(succeed(suspend).outcome, SANDBOX_SUSPENDED);
    assert_int_equal(succeed(wake).outcome, SANDBOX_RUNNING);
    assert_int_equal(fake_machines_in_use(), 2);
}

static void a_start_learns_what_became_of_each_machine(void **unused)
{
    (void)unused;
    static const struct {
        enum machine_state machine;
        enum sandbox_state sandbox;
        const char *failure;
    } cases[] = {
        {MACHINE_LIVE, SANDBOX_RUNNING, ""},
        {MACHINE_STOPPED, SANDBOX_STOPPED, ""},
        {MACHINE_CRASHED, SANDBOX_FAILED, "panic"},
        {MACHINE_MISSING, SANDBOX_FAILED, "its VM and its files are gone"},
    };
    struct operation created[COUNT_OF(cases)];
    struct sandbox before[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        created[i] = succeed(begin_create());
        before[i] = sandbox_of(created[i]);
    }
    struct operation busy = succeed(begin_create());
    struct sandbox busy_before = sandbox_of(busy);
    event_clear(fake.gate[VERB_PAUSE]);
    struct operation pause = begin(VERB_PAUSE, busy);
    EVENTUALLY(fake_entered(VERB_PAUSE));
    stop_control();

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        set_machine(before[i], cases[i].machine, "panic");
    set_machine(busy_before, MACHINE_STOPPED, "");
    event_raise(fake.gate[VERB_PAUSE]);
    start_control();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sandbox after = sandbox_of(created[i]);
        assert_int_equal(after.state, cases[i].sandbox);
        assert_string_equal(after.failure, cases[i].failure);
    }
    assert_int_equal(finish(pause).state, OPERATION_FAILED);
    assert_int_equal(sandbox_of(busy).state, SANDBOX_STOPPED);
}

static void a_crash_fails_the_sandbox_whenever_it_comes(void **unused)
{
    (void)unused;
    struct operation create = succeed(begin_create());
    struct sandbox sandbox = sandbox_of(create);
    set_machine(sandbox, MACHINE_CRASHED, "panic");
    fake.on_crash(fake.crash_context, sandbox.machine_id);
    fake.on_crash(fake.crash_context, "vm_of_the_pool");
    EVENTUALLY(sandbox_of(create).state == SANDBOX_FAILED);
    assert_int_equal(finish(begin(VERB_WAKE, create)).refusal.state, SANDBOX_FAILED);

    fake.creates_crashed = true;
    struct operation early = begin_create();
    EVENTUALLY(sandbox_of(early).state == SANDBOX_FAILED);
}

static enum error_kind outcome_of(const char *template_reference, const char *runtime)
{
    struct sandbox_request request = {.template_reference = template_reference, .runtime = runtime};
    return finish(begin_create_as(request)).refusal.error.kind;
}

static void templates_and_runtimes_resolve_in_the_operation(void **unused)
{
    (void)unused;
    struct sandbox old = sandbox_of(succeed(begin_create()));
    fake.options.stock_manifest = text_slice(FAKE_MANIFEST("other"));
    restart_control();
    struct sandbox fresh = sandbox_of(succeed(begin_create()));
    assert_string_not_equal(old.template_digest, fresh.template_digest);
    autofree char *pinned = must_format("base@sha256:%.12s", old.template_digest);
    assert_int_equal(outcome_of(pinned, NULL), ERR_NONE);
    assert_int_equal(outcome_of("nothing", NULL), ERR_NOT_FOUND);
    assert_int_equal(outcome_of("seed:old", NULL), ERR_PRECONDITION);
    assert_int_equal(outcome_of("seed@sha256:000000000000", NULL), ERR_PRECONDITION);

    assert_int_equal(outcome_of("seed", "firecracker"), ERR_NONE);
    assert_int_equal(outcome_of("seed", "gvisor"), ERR_PRECONDITION);
    fake.node.info.pinned = true;
    assert_int_equal(outcome_of("seed", "firecracker"), ERR_PRECONDITION);
    assert_int_equal(outcome_of("seed", NULL), ERR_NONE);
}

static void another_organisation_sees_nothing(void **unused)
{
    (void)unused;
    struct operation create = succeed(begin_create());
    const struct caller stranger = {"org_other"};
    struct operation operation;
    struct refusal why = {0};
    assert_false(control_get_operation(fake.control, &stranger, create.id, wait_for(0), &operation,
                                       &why.error));
    assert_int_equal(why.error.kind, ERR_NOT_FOUND);
    assert_false(control_change(fake.control, &stranger, create.sandbox_id, VERB_DELETE,
                                &(struct submission){.patience = wait_for(0)}, &operation, &why));
    assert_int_equal(why.error.kind, ERR_NOT_FOUND);
    assert_int_equal(sandbox_of(create).desired, SANDBOX_RUNNING);
}

static void tokens_outlive_the_run_that_made_them(void **unused)
{
    (void)unused;
    char first[TOKEN_SIZE];
    char second[TOKEN_SIZE];
    struct error err = {0};
    assert_true(control_owner_token(fake.control, first, &err));
    assert_int_equal(strlen(first), strlen("e2b_") + 40);
    restart_control();
    assert_true(control_owner_token(fake.control, second, &err));
    assert_string_not_equal(first, second);
    struct caller caller;
    assert_true(control_authenticate(fake.control, first, &caller, &err));
    assert_string_equal(caller.org_id, fake.caller.org_id);
    assert_false(control_authenticate(fake.control, first + 1, &caller, &err));
    assert_int_equal(err.kind, ERR_DENIED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fake_node_test(operations_run_in_the_order_they_came),
        fake_node_test(slow_creates_starve_nothing_and_their_queue_is_bounded),
        fake_node_test(a_full_sandbox_queue_still_takes_a_delete),
        fake_node_test(what_follows_a_delete_is_refused),
        fake_node_test(only_sandboxes_that_hold_something_count_against_the_quota),
        fake_node_test(a_failed_call_leaves_the_sandbox_as_it_was),
        fake_node_test(unfinished_operations_resume_at_the_next_start),
        fake_node_test(a_start_learns_what_became_of_each_machine),
        fake_node_test(a_crash_fails_the_sandbox_whenever_it_comes),
        fake_node_test(templates_and_runtimes_resolve_in_the_operation),
        fake_node_test(another_organisation_sees_nothing),
        fake_node_test(tokens_outlive_the_run_that_made_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
