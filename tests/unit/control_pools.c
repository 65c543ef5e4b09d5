/* Which pools the node is told to keep, and how templates are listed. */
#include "fake_node.h"

#include "control/internal.h"
#include "control/templates.h"

#define ROOTFS(end) "00000000000000000000000000000000000000000000000000000000000000" end
#define MANIFEST(end) "{\"format\":1,\"rootfs\":\"" ROOTFS(end) "\"}"

enum {
    CAPACITY_MIB = 16384,
    SHELVES_MAX = 32,
};

static struct shelf {
    struct machine_spec spec;
    uint32_t target, missing;
} shelves[SHELVES_MAX];

static struct shelf *shelf_of(const char *rootfs, uint32_t vcpus)
{
    struct shelf *shelf = shelves;
    while (shelf->spec.vcpus &&
           !(text_equal(shelf->spec.rootfs, rootfs) && shelf->spec.vcpus == vcpus))
        assert_true(++shelf < shelves + SHELVES_MAX);
    text_copy(shelf->spec.rootfs, DIGEST_SIZE, rootfs);
    shelf->spec.vcpus = vcpus;
    return shelf;
}

static void keep_target(struct node *node, const struct machine_spec *spec, uint32_t count)
{
    (void)node;
    shelf_of(spec->rootfs, spec->vcpus)->target = count;
}

static uint32_t tell_ready(struct node *node, const struct machine_spec *spec)
{
    (void)node;
    const struct shelf *shelf = shelf_of(spec->rootfs, spec->vcpus);
    return shelf->target - shelf->missing;
}

static void tell_usage(struct node *node, struct node_usage *out)
{
    (void)node;
    *out = (struct node_usage){.memory_capacity_mib = CAPACITY_MIB};
}

static void tell_template(struct node *node, const struct machine_spec *spec,
                          struct template_usage *out)
{
    (void)node;
    *out = (struct template_usage){.image_size = strtoul(spec->rootfs, NULL, 16)};
}

static void restart(uint32_t flag)
{
    stop_control();
    memset(shelves, 0, sizeof(shelves));
    fake.options.pool_size = flag;
    start_control();
}

static int set_up(void **unused)
{
    static struct node_operations operations;
    fake_set_up(unused);
    stop_control();
    operations = *fake.node.op;
    operations.set_pool = keep_target;
    operations.pool_ready = tell_ready;
    operations.usage = tell_usage;
    operations.inspect_template = tell_template;
    fake.node.op = &operations;
    restart(0);
    return 0;
}

static uint32_t target(const char *rootfs, uint32_t vcpus)
{
    return shelf_of(rootfs, vcpus)->target;
}

static struct pool_status set(const char *reference, uint32_t vcpus, uint32_t size)
{
    struct pool_status pool;
    struct refusal why = {0};
    struct pool_request request = {reference, {vcpus}, size};
    IGNORE(control_set_pool(fake.control, &fake.caller, &request, &pool, &why));
    assert_string_equal(why.error.text, "");
    return pool;
}

static struct refusal refused(const char *reference, uint32_t vcpus, uint32_t size)
{
    struct refusal why = {0};
    struct pool_request request = {reference, {vcpus}, size};
    assert_false(
        control_set_pool(fake.control, &fake.caller, &request, &(struct pool_status){0}, &why));
    return why;
}

static struct pool_list listed(void)
{
    struct pool_list list;
    struct error err;
    assert_true(control_list_pools(fake.control, &fake.caller, &list, &err));
    return list;
}

static void move_tag(const char *name, const char *tag, const char *manifest)
{
    char digest[DIGEST_SIZE];
    digest_bytes(digest, text_slice(manifest));
    struct error err;
    struct transaction tx = {0};
    assert_true(store_begin(fake.control->store, ACCESS_PROMISE, &tx, &err));
    assert_true(store_put_template(&tx, fake.caller.org_id, name, tag, digest, manifest, &err));
    assert_true(store_commit(&tx, &err));
    assert_true(pools_follow_tags(fake.control->pools, &err));
}

static void a_pool_follows_its_tag_and_one_by_digest_stays(void **unused)
{
    (void)unused;
    struct pool_status by_tag = set("seed", 0, 3);
    autofree char *prefix = must_format("seed@sha256:%.12s", by_tag.template_digest);
    autofree char *whole = must_format("seed@sha256:%s", by_tag.template_digest);
    assert_string_equal(set(prefix, 0, 5).setting.template_reference, whole);
    set(whole, 1, 1);
    assert_int_equal(target(ROOTFS("ff"), 1), 4);

    move_tag("seed", "latest", MANIFEST("01"));
    assert_int_equal(target(ROOTFS("ff"), 1), 1);
    assert_int_equal(target(ROOTFS("01"), 1), 3);
    assert_string_not_equal(listed().pool[0].template_digest, by_tag.template_digest);
    move_tag("seed", "latest", MANIFEST("02"));
    assert_int_equal(target(ROOTFS("01"), 1), 0);

    fake.options.stock_manifest = text_slice(MANIFEST("03"));
    restart(0);
    assert_int_equal(target(ROOTFS("03"), 1), 3);
    assert_int_equal(target(ROOTFS("02"), 1), 0);
    assert_int_equal(target(ROOTFS("ff"), 1), 1);
}

static void references_to_one_spec_add_up(void **unused)
{
    (void)unused;
    set("seed:latest", 0, 2);
    set("base", 0, 3);
    assert_int_equal(target(ROOTFS("ff"), 1), 5);
    shelf_of(ROOTFS("ff"), 1)->missing = 1;
    assert_int_equal(listed().pool[0].ready + listed().pool[1].ready, 4);
    shelf_of(ROOTFS("ff"), 1)->missing = 0;
    set("seed", 1, 0);
    assert_int_equal(target(ROOTFS("ff"), 1), 3);
    assert_int_equal(listed().count, 1);
}

static void a_client_overrides_the_flag(void **unused)
{
    (void)unused;
    restart(2);
    assert_true(listed().pool[0].from_flag);
    assert_int_equal(target(ROOTFS("ff"), 1), 2);
    set("seed", 0, 1);
    restart(4);
    assert_int_equal(listed().count, 1);
    assert_false(listed().pool[0].from_flag);
    assert_int_equal(target(ROOTFS("ff"), 1), 1);

    set("seed", 0, 0);
    move_tag("other", "latest", MANIFEST("01"));
    assert_int_equal(listed().count, 0);
    assert_int_equal(target(ROOTFS("ff"), 1), 0);
    restart(4);
    assert_int_equal(target(ROOTFS("ff"), 1), 4);
}

static void the_number_of_pools_is_limited(void **unused)
{
    (void)unused;
    restart(1);
    for (uint32_t i = 0; i < STORED_POOLS_MAX; i++)
        set("seed", 2 + i, 1);
    assert_string_equal(refused("base", 0, 1).reason, REASON_POOL_LIMIT);
    assert_int_equal(listed().count, POOLS_MAX);
    set("seed", 2, 2);
    set("seed", 3, 0);
    set("base", 0, 1);
}

static void pools_that_another_replica_has_just_stored_count(void **unused)
{
    (void)unused;
    struct error err;
    struct transaction tx = {0};
    struct stored_pool pool = {.org_id = "org_other", "seed:latest", .size = 1};
    assert_true(store_begin(fake.control->store, ACCESS_PROMISE, &tx, &err));
    while (pool.resources.vcpus++ < STORED_POOLS_MAX)
        assert_true(store_put_pool(&tx, &pool, &err));
    assert_true(store_commit(&tx, &err));
    assert_string_equal(refused("seed", 0, 1).reason, REASON_POOL_LIMIT);
}

static void what_cannot_fit_is_refused_and_changes_nothing(void **unused)
{
    (void)unused;
    const uint32_t most = CAPACITY_MIB / MEMORY_DEFAULT_MIB;
    restart(1);
    assert_string_equal(refused("seed", 0, most + 1).reason, REASON_POOL_TOO_LARGE);
    assert_string_equal(refused("seed", 2, most).reason, REASON_POOL_TOO_LARGE);
    set("seed", 2, most - 1);
    assert_int_equal(target(ROOTFS("ff"), 1), 1);

    /* Where the flag has made them too large, they can still shrink. */
    restart(most);
    set("seed", 2, 1);
    assert_int_equal(target(ROOTFS("ff"), 1), most);
}

static void a_pool_that_became_unusable_is_empty_and_can_be_removed(void **unused)
{
    (void)unused;
    move_tag("app", "v1", MANIFEST("01"));
    set("app:v1", 0, 2);
    move_tag("app", "v1", "{\"format\":99}");
    assert_int_equal(target(ROOTFS("01"), 1), 0);
    restart(0);
    assert_string_equal(listed().pool[0].template_digest, "");
    assert_int_equal(refused("app:v1", 0, 1).error.kind, ERR_PRECONDITION);
    set("app:v1", 0, 0);
    assert_int_equal(listed().count, 0);
}

static void another_organisation_sees_none(void **unused)
{
    (void)unused;
    set("seed", 0, 1);
    text_copy(fake.caller.org_id, ID_SIZE, "org_other");
    assert_int_equal(listed().count, 0);
    assert_int_equal(refused("seed", 0, 0).error.kind, ERR_NOT_FOUND);
}

static bool note_variants(void *text, const struct template_status *status)
{
    for (size_t i = 0; i < status->variant_count; i++)
        buf_printf(text, "%.11s=%lu ", status->variant[i].reference,
                   status->variant[i].usage.image_size);
    return true;
}

static void a_template_lists_its_tags_and_then_its_other_releases(void **unused)
{
    (void)unused;
    move_tag("app", "a", MANIFEST("01"));
    move_tag("app", "a", MANIFEST("02"));
    move_tag("app", "b", MANIFEST("02"));
    move_tag("new", "a", "{\"format\":99}");
    autobuf struct buf text = {0};
    struct error err;
    assert_true(control_list_templates(fake.control, &fake.caller, "", note_variants, &text, &err));
    assert_string_equal(buf_text(&text),
                        "app:a=2 app:b=2 app@sha256:=1 base:latest=255 new:a=0 seed:latest=255 ");
}

#define pool_test(test) cmocka_unit_test_setup_teardown(test, set_up, fake_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        pool_test(a_pool_follows_its_tag_and_one_by_digest_stays),
        pool_test(references_to_one_spec_add_up),
        pool_test(a_client_overrides_the_flag),
        pool_test(the_number_of_pools_is_limited),
        pool_test(pools_that_another_replica_has_just_stored_count),
        pool_test(what_cannot_fit_is_refused_and_changes_nothing),
        pool_test(a_pool_that_became_unusable_is_empty_and_can_be_removed),
        pool_test(another_organisation_sees_none),
        pool_test(a_template_lists_its_tags_and_then_its_other_releases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
