#include "fake_node.h"
#include "quoted_json.h"

#include "control/checkpoints.h"
#include "control/scheduler.h"
#include "control/update.h"

#define NOW (&(struct submission){.patience = wait_for(0)})

static struct operation begin_fork(struct operation earlier, uint32_t count)
{
    struct operation fork;
    assert_true(control_fork(fake.control, &fake.caller, earlier.sandbox_id,
                             &(struct fork_request){count}, NOW, &fork, &(struct refusal){0}));
    return fork;
}

/* Stands for the child, as an earlier operation does for its sandbox. */
static struct operation await_child(struct operation fork, size_t number)
{
    autonames struct names ids = {0};
    EVENTUALLY(control_list_children(fake.control, &fork, &ids, &(struct error){0}) && ids.count);
    struct operation child = {0};
    text_copy(child.sandbox_id, ID_SIZE, ids.name[number]);
    return child;
}

static void the_source_does_not_wait_for_its_children(void **unused)
{
    (void)unused;
    struct operation source = succeed(begin_create());
    event_clear(fake.gate[VERB_CREATE]);
    struct operation fork = begin_fork(source, 3);
    succeed(begin(VERB_SUSPEND, source));
    succeed(begin(VERB_DELETE, source));
    stop_control();
    event_raise(fake.gate[VERB_CREATE]);
    start_control();
    succeed(fork);
    assert_int_equal(sandbox_of(await_child(fork, 2)).state, SANDBOX_RUNNING);
    EVENTUALLY(fake_machines_in_use() == 3);
}

static void a_later_change_does_not_reach_the_children(void **unused)
{
    (void)unused;
    struct operation source = succeed(begin_create()), update;
    json_auto_t *open = json_of("{'egress':{'default_action':'allow'}}");
    event_clear(fake.gate[VERB_CHECKPOINT]);
    struct operation fork = begin_fork(source, 1);
    assert_true(control_update(fake.control, &fake.caller, source.sandbox_id,
                               &(struct sandbox_update){.network_policy = open}, NOW, &update,
                               &(struct refusal){0}));
    event_raise(fake.gate[VERB_CHECKPOINT]);
    autosandbox struct sandbox child = {0};
    assert_true(control_get_sandbox(fake.control, &fake.caller,
                                    await_child(succeed(fork), 0).sandbox_id, &child,
                                    &(struct error){0}));
    assert_json(child.network_policy, "null");
}

static void failing_forks_whose_children_fork_all_end(void **unused)
{
    (void)unused;
    struct operation forks[CHANGE_WORKERS + 1];
    for (size_t i = 0; i < COUNT_OF(forks); i++)
        forks[i] = succeed(begin_create());
    event_clear(fake.gate[VERB_CREATE]);
    fake.failure[VERB_CREATE] = ERR_CAPACITY;
    for (size_t i = 0; i < COUNT_OF(forks); i++) {
        forks[i] = begin_fork(forks[i], 2);
        begin_fork(await_child(forks[i], 0), 1);
    }
    event_raise(fake.gate[VERB_CREATE]);
    for (size_t i = 0; i < COUNT_OF(forks); i++) {
        assert_int_equal(finish(forks[i]).refusal.error.kind, ERR_CAPACITY);
        assert_int_equal(sandbox_of(await_child(forks[i], 1)).state, SANDBOX_DELETED);
    }
    EVENTUALLY(fake_machines_in_use() == COUNT_OF(forks));
}

static void a_source_that_cannot_be_thawed_reads_paused(void **unused)
{
    (void)unused;
    struct operation source = succeed(begin_create());
    fake.failure[VERB_CHECKPOINT] = fake.failure[VERB_WAKE] = ERR_TIMEOUT;
    assert_int_equal(finish(begin_fork(source, 1)).outcome, SANDBOX_RUNNING);
    fake.stays_frozen = true;
    assert_int_equal(finish(begin_fork(source, 1)).outcome, SANDBOX_PAUSED);
    fake.failure[VERB_WAKE] = ERR_NONE;
    assert_false(succeed(begin(VERB_WAKE, source)).already_done);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fake_node_test(the_source_does_not_wait_for_its_children),
        fake_node_test(a_later_change_does_not_reach_the_children),
        fake_node_test(failing_forks_whose_children_fork_all_end),
        fake_node_test(a_source_that_cannot_be_thawed_reads_paused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
