#include "unit.h"

#include "control/cluster/ranking.h"
#include "control/cluster/report.h"
#include "node/traits.h"

#define ROOTFS "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

enum {
    WORKER_COUNT = 3,
    CAPACITY_MIB = 8192
};

static const struct host_traits usual = {"firecracker", "10.0", "GenuineIntel 6 143", "0f"};
static struct worker_record worker[WORKER_COUNT];
static struct candidate candidate[WORKER_COUNT];
static struct demand demand;

static void report(size_t index, const char *key, json_t *value)
{
    json_object_set_new(worker[index].report, key, value);
}

/* With nothing else to tell them apart, the first has the most room. */
static int begin(void **unused)
{
    (void)unused;
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        worker[i] = (struct worker_record){.state = WORKER_READY};
        text_format(worker[i].id, ID_SIZE, "%c", (char)('a' + i));
        worker[i].report = json_pack("{si si so}", "capacity_mib", CAPACITY_MIB, "reserved_mib",
                                     (int)i * 100, "traits", traits_to_json(&usual));
        candidate[i] = (struct candidate){&worker[i]};
    }
    demand = (struct demand){{ROOTFS, 1, 512, 1024}, .from_template = true};
    return 0;
}

static int end(void **unused)
{
    (void)unused;
    for (size_t i = 0; i < WORKER_COUNT; i++)
        worker_free(&worker[i]);
    return 0;
}

static void assert_chosen(const char *id, bool fits)
{
    struct choice choice = rank_workers(&demand, candidate, WORKER_COUNT);
    assert_string_equal(choice.worker ? choice.worker->id : "", id);
    assert_int_equal(choice.fits, fits);
}

static void each_merit_outweighs_the_next(void **unused)
{
    (void)unused;
    assert_chosen("a", true);
    report(1, "blobs", json_sprintf("%s ", report_key_of_blob(ROOTFS).text));
    assert_chosen("b", true);
    report(2, "pools", json_pack("{si}", report_key_of_spec(&demand.spec).text, 1));
    assert_chosen("c", true);
    report(2, "reserved_mib", json_integer(CAPACITY_MIB));
    assert_chosen("b", true);
    report(2, "pooled_mib", json_integer(512));
    assert_chosen("c", true);

    demand.restores_memory = true;
    demand.needs = usual;
    text_copy(demand.needs.cpu, HOST_TEXT_SIZE, "AuthenticAMD 25 17");
    report(0, "traits", traits_to_json(&demand.needs));
    report(0, "reserved_mib", json_integer(CAPACITY_MIB));
    assert_chosen("a", false);
}

static void saved_memory_needs_every_feature_that_its_guest_has_seen(void **unused)
{
    (void)unused;
    struct host_traits richer = usual;
    text_copy(richer.cpu_features, HOST_TEXT_SIZE, "1f");
    report(2, "traits", traits_to_json(&richer));
    demand.restores_memory = true;
    demand.needs = richer;
    assert_chosen("c", true);
    demand.needs = usual;
    worker[0].drain = worker[1].drain = DRAIN_ASKED;
    assert_chosen("c", true);
}

static void what_is_on_its_way_counts(void **unused)
{
    (void)unused;
    report(2, "pools", json_pack("{si}", report_key_of_spec(&demand.spec).text, 2));
    char order[10] = "";
    for (size_t i = 0; i < sizeof(order) - 1; i++) {
        const struct worker_record *chosen = rank_workers(&demand, candidate, WORKER_COUNT).worker;
        candidate[chosen - worker].starts++;
        order[i] = chosen->id[0];
    }
    assert_string_equal(order, "ccabababc");
}

static void only_a_ready_worker_is_chosen(void **unused)
{
    (void)unused;
    demand.avoided_id = "a";
    worker[1].drain = DRAIN_STOPPING;
    for (enum worker_state state = 0; state < WORKER_STATE_COUNT; state++) {
        worker[2].state = state;
        assert_chosen(state == WORKER_READY ? "c" : "", state == WORKER_READY);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_merit_outweighs_the_next, begin, end),
        cmocka_unit_test_setup_teardown(saved_memory_needs_every_feature_that_its_guest_has_seen,
                                        begin, end),
        cmocka_unit_test_setup_teardown(what_is_on_its_way_counts, begin, end),
        cmocka_unit_test_setup_teardown(only_a_ready_worker_is_chosen, begin, end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
