#include "fake_node.h"
#include "quoted_json.h"

#include "control/checkpoints.h"
#include "control/internal.h"
#include "control/limits.h"
#include "control/pools.h"
#include "control/refusal.h"
#include "control/update.h"

#define AT_ONCE (&(struct submission){.patience = wait_for(0)})

enum {
    CAPTURE_SIZE = 3 * MIB + 1,
    SEEDS = 3,
    ROUNDS = 40,
    BURST = 8,
};

/* The most that VMs have held at once, by the node's own account. */
static struct resources peak;
static struct refusal why;

/* This node also keeps each machine's shape. A rollback's old VM stands still, and does not count.
 */
static bool settle_as(const char *id, enum machine_state state, uint32_t vcpus, uint32_t memory_mib,
                      const char *predecessor_id)
{
    HOLD(&fake.mutex);
    if (predecessor_id)
        fake_status(predecessor_id)->state = MACHINE_STOPPED;
    *fake_status(id) = (struct machine_status){state, "", vcpus, memory_mib};
    struct resources held = {0};
    for (size_t i = 0; i < fake.machine_count; i++) {
        const struct machine_status *status = &fake.machine[i].status;
        held.vcpus += status->state == MACHINE_LIVE ? status->vcpus : 0;
        held.memory_mib += status->state == MACHINE_LIVE ? status->memory_mib : 0;
    }
    peak = (struct resources){MAX_OF(peak.vcpus, held.vcpus),
                              MAX_OF(peak.memory_mib, held.memory_mib)};
    return true;
}

static struct machine_status status_of(const char *id)
{
    struct machine_status status;
    fake_inspect(NULL, id, &status);
    return status;
}

static bool create(struct node *node, const struct tenancy *tenancy, char id[ID_SIZE],
                   struct wait wait, struct error *err)
{
    return fake_create(node, tenancy, id, wait, err) &&
           settle_as(id, MACHINE_LIVE, tenancy->spec.vcpus, tenancy->spec.memory_mib, NULL);
}

static bool branch(struct node *node, const struct branch *from, const struct tenancy *tenancy,
                   char id[ID_SIZE], struct wait wait, struct error *err)
{
    const struct machine_status saved = status_of(from->capture_id);
    enum machine_state rest = from->memory ? MACHINE_SUSPENDED : MACHINE_STOPPED;
    return fake_create(node, tenancy, id, wait, err) &&
           settle_as(id, from->at_rest ? rest : MACHINE_LIVE,
                     from->memory ? saved.vcpus : tenancy->spec.vcpus,
                     from->memory ? saved.memory_mib : tenancy->spec.memory_mib,
                     from->predecessor_id);
}

static bool capture(struct node *node, const char *id, struct capture *out, struct wait wait,
                    struct error *err)
{
    const struct machine_status source = status_of(id);
    out->size = CAPTURE_SIZE;
    return fake_capture(node, id, out, wait, err) &&
           settle_as(out->id, MACHINE_SUSPENDED, source.vcpus, source.memory_mib, NULL);
}

static bool wake(struct node *node, const char *id, struct slice egress, struct wait wait,
                 struct error *err)
{
    const struct machine_status saved = status_of(id);
    return fake_wake(node, id, egress, wait, err) &&
           settle_as(id, MACHINE_LIVE, saved.vcpus, saved.memory_mib, NULL);
}

static bool halt(struct node *node, const char *id, bool flush, struct wait wait, struct error *err)
{
    (void)node, (void)flush;
    const struct machine_status last = status_of(id);
    return fake_pass_gate(VERB_STOP, wait, err) &&
           settle_as(id, MACHINE_STOPPED, last.vcpus, last.memory_mib, NULL);
}

static bool boot(struct node *node, const char *id, const struct tenancy *tenancy, struct wait wait,
                 struct error *err)
{
    if (status_of(id).state != MACHINE_STOPPED)
        return wake(node, id, tenancy->egress, wait, err);
    return settle_as(id, MACHINE_LIVE, tenancy->spec.vcpus, tenancy->spec.memory_mib, NULL);
}

static uint32_t none_ready(struct node *node, const struct machine_spec *spec)
{
    (void)node, (void)spec;
    return 0;
}

static int set_up(void **state)
{
    static struct node_operations operations;
    fake_set_up(state);
    stop_control();
    operations = *fake.node.op;
    operations.create = create;
    operations.branch = branch;
    operations.capture = capture;
    operations.wake = wake;
    operations.halt = halt;
    operations.boot = boot;
    operations.pool_ready = none_ready;
    fake.node.op = &operations;
    peak = (struct resources){0};
    start_control();
    return 0;
}

static void set_limits(struct amounts quota, json_t *bounds)
{
    autolimits struct limits limits = {quota, bounds};
    assert_true(control_set_limits(fake.control, fake.caller.org_id, &limits,
                                   wait_for(HANG_GUARD_MS), &why.error));
}

static void limit_only(enum amount amount, int64_t limit)
{
    struct amounts quota = {{QUOTA_NONE, QUOTA_NONE, QUOTA_NONE, QUOTA_NONE}};
    quota.of[amount] = limit;
    set_limits(quota, NULL);
}

static struct org_usage usage(void)
{
    autolimits struct limits limits = {0};
    assert_true(control_get_limits(fake.control, fake.caller.org_id, &limits, &why.error));
    return limits.usage;
}

static void expect_refusal(bool accepted, const char *reason)
{
    assert_false(accepted);
    assert_string_equal(why.reason, reason);
    why = (struct refusal){0};
}

static bool try_create(struct sandbox_request request, struct operation *out)
{
    request.template_reference = request.template_reference ? request.template_reference : "seed";
    return control_create(fake.control, &fake.caller, &request, AT_ONCE, out, &why);
}

static bool try_change(enum verb verb, const char *id, struct operation *out)
{
    return control_change(fake.control, &fake.caller, id, verb, AT_ONCE, out, &why);
}

static bool try_resize(const char *id, uint32_t vcpus, uint32_t memory_mib, struct operation *out)
{
    return control_update(fake.control, &fake.caller, id,
                          &(struct sandbox_update){.resources = {vcpus, memory_mib}}, AT_ONCE, out,
                          &why);
}

static bool try_fork(const char *id, uint32_t count, struct operation *out)
{
    return control_fork(fake.control, &fake.caller, id, &(struct fork_request){count}, AT_ONCE, out,
                        &why);
}

static bool try_checkpoint(const char *id, struct checkpoint_request request, struct operation *out)
{
    return control_checkpoint(fake.control, &fake.caller, id, &request, AT_ONCE, out, &why);
}

static bool try_rollback(const char *id, struct rollback_request request, struct operation *out)
{
    return control_rollback(fake.control, &fake.caller, id, &request, AT_ONCE, out, &why);
}

static bool try_pool(uint32_t size)
{
    return control_set_pool(fake.control, &fake.caller, &(struct pool_request){"seed", {0}, size},
                            &(struct pool_status){0}, &why);
}

static void each_way_to_a_vm_is_refused_at_the_quota(void **unused)
{
    (void)unused;
    struct operation next;
    const struct operation asleep = succeed(begin(VERB_SUSPEND, begin_create()));
    const struct operation stopped = succeed(begin(VERB_STOP, begin_create()));
    const struct operation paused = succeed(begin(VERB_PAUSE, begin_create()));
    limit_only(AMOUNT_VCPUS, 1);
    assert_false(try_create((struct sandbox_request){0}, &next));
    assert_string_equal(why.error.text, "the organisation's quota of vCPUs has no room for 1: 1 of "
                                        "1 are in use; suspend, stop or delete a sandbox first");
    expect_refusal(try_change(VERB_WAKE, asleep.sandbox_id, &next), REASON_VCPU_QUOTA);
    expect_refusal(try_change(VERB_START, stopped.sandbox_id, &next), REASON_VCPU_QUOTA);
    expect_refusal(try_fork(asleep.sandbox_id, 1, &next), REASON_VCPU_QUOTA);
    expect_refusal(try_resize(paused.sandbox_id, 2, 0, &next), REASON_VCPU_QUOTA);
    expect_refusal(try_pool(1), REASON_VCPU_QUOTA);
    assert_true(try_checkpoint(asleep.sandbox_id, (struct checkpoint_request){"c", true}, &next));
    expect_refusal(
        try_rollback(asleep.sandbox_id, (struct rollback_request){"c", true, true}, &next),
        REASON_VCPU_QUOTA);
    assert_true(try_rollback(asleep.sandbox_id, (struct rollback_request){"c", true}, &next));
    succeed(next);

    /* Over its quota, it keeps what it has and can give it up. */
    limit_only(AMOUNT_VCPUS, 0);
    succeed(begin(VERB_RESUME, paused));
    succeed(begin(VERB_SUSPEND, paused));
    succeed(begin(VERB_STOP, asleep));
    succeed(begin(VERB_DELETE, stopped));

    limit_only(AMOUNT_VCPUS, 2);
    assert_true(try_pool(2));
    expect_refusal(try_change(VERB_WAKE, paused.sandbox_id, &next), REASON_VCPU_QUOTA);
    assert_true(try_pool(1));
    succeed(begin(VERB_WAKE, paused));
    assert_int_equal(usage().used.of[AMOUNT_VCPUS], 2);
}

static void a_wake_that_gave_up_its_room_in_the_queue_fails(void **unused)
{
    (void)unused;
    const struct operation asleep = succeed(begin(VERB_SUSPEND, begin_create()));
    limit_only(AMOUNT_MEMORY, MEMORY_DEFAULT_MIB);
    struct operation blocker;
    event_clear(fake.gate[VERB_CHECKPOINT]);
    assert_true(try_checkpoint(asleep.sandbox_id, (struct checkpoint_request){0}, &blocker));
    const struct operation waking = begin(VERB_WAKE, asleep);
    begin(VERB_SUSPEND, asleep);
    succeed(begin_create());
    event_raise(fake.gate[VERB_CHECKPOINT]);
    const struct operation ended = finish(waking);
    assert_string_equal(ended.refusal.reason, REASON_MEMORY_QUOTA);
    assert_int_equal(peak.memory_mib, MEMORY_DEFAULT_MIB);
}

static void a_resize_needs_room_while_the_sandbox_wakes(void **unused)
{
    (void)unused;
    struct operation next;
    const struct operation asleep = succeed(begin(VERB_SUSPEND, begin_create()));
    limit_only(AMOUNT_MEMORY, 2 * (int64_t)MEMORY_DEFAULT_MIB);
    event_clear(fake.gate[VERB_WAKE]);
    begin(VERB_WAKE, asleep);
    EVENTUALLY(fake_entered(VERB_WAKE) == 1);
    expect_refusal(try_resize(asleep.sandbox_id, 0, MEMORY_MAX_MIB, &next), REASON_MEMORY_QUOTA);
    assert_true(try_resize(asleep.sandbox_id, 0, 2 * MEMORY_DEFAULT_MIB, &next));
    expect_refusal(try_create((struct sandbox_request){0}, &(struct operation){0}),
                   REASON_MEMORY_QUOTA);
    event_raise(fake.gate[VERB_WAKE]);
    succeed(next);
}

static void a_snapshot_s_own_shape_counts_and_a_smaller_boot_fits(void **unused)
{
    (void)unused;
    struct operation next;
    const struct operation large = begin_create_as((struct sandbox_request){.resources = {4}});
    const char *id = large.sandbox_id;
    assert_true(try_checkpoint(id, (struct checkpoint_request){"large", true}, &next));
    succeed(begin(VERB_STOP, large));
    limit_only(AMOUNT_VCPUS, 2);
    expect_refusal(try_change(VERB_START, id, &next), REASON_VCPU_QUOTA);
    assert_true(try_resize(id, 1, 0, &next));
    succeed(begin(VERB_START, large));
    assert_true(try_rollback(id, (struct rollback_request){"large", true}, &next));
    next = finish(next);
    assert_string_equal(next.refusal.reason, REASON_VCPU_QUOTA);
    assert_int_equal(sandbox_of(large).state, SANDBOX_RUNNING);
    assert_int_equal(usage().used.of[AMOUNT_VCPUS], 1);
}

static void a_snapshot_needs_room_for_all_and_keeps_its_size(void **unused)
{
    (void)unused;
    const int64_t disk = (int64_t)DISK_DEFAULT_MIB * MIB;
    struct operation next;
    limit_only(AMOUNT_STORAGE, 2 * disk);
    const struct operation first = succeed(begin_create());
    expect_refusal(try_checkpoint(first.sandbox_id, (struct checkpoint_request){NULL, true}, &next),
                   REASON_STORAGE_QUOTA);
    assert_true(try_checkpoint(first.sandbox_id, (struct checkpoint_request){"c"}, &next));
    succeed(next);
    assert_int_equal(usage().used.of[AMOUNT_STORAGE], disk + CAPTURE_SIZE);
    expect_refusal(try_create((struct sandbox_request){0}, &next), REASON_STORAGE_QUOTA);

    assert_true(control_set_periodic(fake.control, &fake.caller, first.sandbox_id,
                                     &(struct periodic){1, 1}, AT_ONCE, &next, &why));
    const int64_t since = sandbox_of(succeed(next)).clocks.checkpointed_at;
    EVENTUALLY(sandbox_of(first).clocks.checkpointed_at > since);
    assert_int_equal(fake_entered(VERB_CHECKPOINT), 1);
}

static void bounds_reach_running_sandboxes_and_later_wakes(void **unused)
{
    (void)unused;
    const struct amounts no_quota = {{QUOTA_NONE, QUOTA_NONE, QUOTA_NONE, QUOTA_NONE}};
    json_auto_t *policy = json_of("{'egress':{'default_action':'allow'}}");
    const struct sandbox_request request = {.network_policy = policy};
    const struct operation asleep = succeed(begin(VERB_SUSPEND, begin_create_as(request)));
    succeed(begin_create_as(request));
    assert_null(strstr(buf_text(&fake.egress), "bounds"));
    set_limits(no_quota, json_of("{'private_ranges':['10.1.0.0/16']}"));
    assert_int_equal(fake_entered(VERB_UPDATE), 1);
    assert_non_null(strstr(buf_text(&fake.egress), "10.1.0.0/16"));
    buf_clear(&fake.egress);
    succeed(begin(VERB_WAKE, asleep));
    assert_non_null(strstr(buf_text(&fake.egress), "10.1.0.0/16"));

    event_clear(fake.gate[VERB_UPDATE]);
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_false(control_set_limits(fake.control, fake.caller.org_id,
                                        &(struct limits){no_quota}, wait_for(0), &why.error));
        assert_int_equal(why.error.kind, ERR_TIMEOUT);
    }
    event_raise(fake.gate[VERB_UPDATE]);
}

struct recount {
    struct org_usage usage;
    struct names sandboxes, checkpoints;
};

static bool recount_sandbox(void *context, const struct sandbox *sandbox)
{
    struct recount *recount = context;
    int64_t *used = recount->usage.used.of;
    names_add(&recount->sandboxes, sandbox->id);
    if (sandbox->forget_at)
        return true;
    used[AMOUNT_SANDBOXES]++;
    used[AMOUNT_STORAGE] += (int64_t)sandbox->allocated.disk_mib * (int64_t)MIB;
    if (sandbox->state != SANDBOX_RUNNING && sandbox->state != SANDBOX_PAUSED)
        return true;
    recount->usage.active_sandboxes++;
    used[AMOUNT_VCPUS] += MAX_OF(sandbox->allocated.vcpus, sandbox->requested.vcpus);
    used[AMOUNT_MEMORY] += MAX_OF(sandbox->allocated.memory_mib, sandbox->requested.memory_mib);
    return true;
}

static bool recount_checkpoint(void *context, const struct checkpoint *checkpoint)
{
    struct recount *recount = context;
    names_add(&recount->checkpoints, checkpoint->id);
    recount->usage.used.of[AMOUNT_STORAGE] += checkpoint->size;
    return true;
}

static void recount_all(struct recount *recount)
{
    names_free(&recount->sandboxes);
    names_free(&recount->checkpoints);
    recount->usage = (struct org_usage){0};
    assert_true(control_list_sandboxes(fake.control, &fake.caller,
                                       &(struct sandbox_filter){.limit = FAKE_MAX_MACHINES},
                                       recount_sandbox, recount, &why.error));
    assert_true(control_list_checkpoints(fake.control, &fake.caller,
                                         &(struct checkpoint_filter){.limit = FAKE_MAX_MACHINES},
                                         recount_checkpoint, recount, &why.error));
}

static unsigned seed;

static uint32_t below(size_t count)
{
    return (uint32_t)((size_t)rand_r(&seed) % count);
}

static const char *any_of(const struct names *names)
{
    return names->count ? names->name[below(names->count)] : "none";
}

static bool try_anything(const struct recount *known, struct operation *out)
{
    static const enum verb verbs[] = {VERB_PAUSE, VERB_SUSPEND, VERB_SUSPEND, VERB_WAKE,
                                      VERB_WAKE,  VERB_START,   VERB_START,   VERB_STOP,
                                      VERB_KILL,  VERB_DELETE};
    const char *id = any_of(&known->sandboxes);
    const char *checkpoint = any_of(&known->checkpoints);
    bool memory = below(2);
    switch (below(16)) {
    case 0:
    case 1:
        return try_create((struct sandbox_request){.resources = {below(4), 512 * below(4)}}, out);
    case 2:
        return try_create((struct sandbox_request){checkpoint, !memory}, out);
    case 3:
        return try_resize(id, below(4), 512 * below(4), out);
    case 4:
        return try_fork(id, 1 + below(2), out);
    case 5:
        return try_checkpoint(id, (struct checkpoint_request){"c", memory, below(2) ? "t" : NULL},
                              out);
    case 6:
    case 7:
        return try_rollback(id, (struct rollback_request){"c", memory, below(2)}, out);
    case 8:
        IGNORE(control_delete_checkpoint(fake.control, &fake.caller, "", checkpoint, &why.error));
        return false;
    default:
        return try_change(verbs[below(COUNT_OF(verbs))], id, out);
    }
}

static void reuse_machine_slots(void)
{
    HOLD(&fake.mutex);
    size_t kept = 0;
    for (size_t i = 0; i < fake.machine_count; i++)
        if (fake.machine[i].status.state != MACHINE_MISSING)
            fake.machine[kept++] = fake.machine[i];
    fake.machine_count = kept;
}

static void set_failure(enum verb verb, bool fails)
{
    HOLD(&fake.mutex);
    fake.failure[verb] = fails ? ERR_CAPACITY : ERR_NONE;
}

static void keep_usage(void *out, const char *org_id, const char *org_name,
                       const struct org_usage *listed)
{
    assert_string_equal(org_id, fake.caller.org_id);
    assert_string_equal(org_name, "default");
    *(struct org_usage *)out = *listed;
}

static struct org_usage listed_usage(void)
{
    struct org_usage listed = {.active_sandboxes = -1};
    autorollback struct transaction tx = {0};
    assert_true(store_begin(fake.control->store, ACCESS_READ, &tx, &why.error) &&
                store_list_usage(&tx, keep_usage, &listed, &why.error));
    return listed;
}

static void counters_equal_a_recount_and_vms_stay_within_the_quota(void **unused)
{
    (void)unused;
    const struct amounts quota = {{6, 5, 2560, 7LL * DISK_DEFAULT_MIB * MIB}};
    struct recount recount = {0};
    size_t refusals = 0;
    set_limits(quota, NULL);
    for (unsigned round = 0; round < SEEDS * ROUNDS; round++) {
        if (round % ROUNDS == 0)
            seed = 1 + round / ROUNDS;
        set_failure(VERB_CREATE, !below(10));
        set_failure(VERB_SUSPEND, !below(10));
        set_failure(VERB_CHECKPOINT, !below(10));
        struct operation accepted[BURST];
        size_t count = 0;
        for (int i = 0; i < BURST; i++) {
            why = (struct refusal){0};
            count += try_anything(&recount, &accepted[count]);
            refusals += refusal_is_quota(&why);
        }
        if (!below(20)) {
            stop_control();
            start_control();
        }
        for (size_t i = 0; i < count; i++)
            finish(accepted[i]);
        reuse_machine_slots();
        recount_all(&recount);
        const struct org_usage counted = listed_usage();
        assert_int_equal(counted.active_sandboxes, recount.usage.active_sandboxes);
        for (int i = 0; i < AMOUNT_COUNT; i++) {
            assert_int_equal(counted.used.of[i], recount.usage.used.of[i]);
            assert_in_range(counted.used.of[i], 0, quota.of[i]);
        }
    }
    assert_in_range(peak.vcpus, 4, quota.of[AMOUNT_VCPUS]);
    assert_in_range(peak.memory_mib, 2048, quota.of[AMOUNT_MEMORY]);
    assert_true(refusals > ROUNDS);
    names_free(&recount.sandboxes);
    names_free(&recount.checkpoints);
}

#define quota_test(test) cmocka_unit_test_setup_teardown(test, set_up, fake_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        quota_test(each_way_to_a_vm_is_refused_at_the_quota),
        quota_test(a_wake_that_gave_up_its_room_in_the_queue_fails),
        quota_test(a_resize_needs_room_while_the_sandbox_wakes),
        quota_test(a_snapshot_s_own_shape_counts_and_a_smaller_boot_fits),
        quota_test(a_snapshot_needs_room_for_all_and_keeps_its_size),
        quota_test(bounds_reach_running_sandboxes_and_later_wakes),
        quota_test(counters_equal_a_recount_and_vms_stay_within_the_quota),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
