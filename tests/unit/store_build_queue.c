#include "database.h"

#include "store/builds.h"

static char folder[] = "/tmp/airlock-unit-XXXXXX";
static struct store *store;
static struct transaction tx;
static struct error err;
static int64_t now;

static int set_up(void **unused)
{
    (void)unused;
    text_copy(folder, sizeof(folder), "/tmp/airlock-unit-XXXXXX");
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    database_make();
    return !store_open(test_database, &store, &err) || !store_begin(store, ACCESS_NOTE, &tx, &err);
}

static int tear_down(void **unused)
{
    (void)unused;
    store_rollback(&tx);
    store_close(store);
    database_drop();
    return !file_remove_tree(AT_FDCWD, folder, &err);
}

/* An id's first letter is its organisation. */
static struct build_key key_of(const char *id)
{
    struct build_key key = {.org_id = {id[0]}};
    text_copy(key.id, ID_SIZE, id);
    return key;
}

static void add(const char *id, enum build_state state)
{
    autobuild struct build build = {
        .org_id = {id[0]}, .state = state, .plan = json_pack("{s[]}", "steps")};
    text_copy(build.id, ID_SIZE, id);
    assert_true(store_put_build(&tx, &build, &err));
}

static void finish(const char *id)
{
    autobuild struct build build = {0};
    assert_true(store_get_build(&tx, key_of(id).org_id, id, &build, &err));
    build_end(&build, NULL);
    assert_true(store_put_build(&tx, &build, &err));
}

static void expect_claim(const char *worker_id, const char *id)
{
    struct build_key next;
    assert_true(store_find_next_build(&tx, worker_id, &next, &err));
    assert_string_equal(next.id, id);
    assert_true(store_claim_build(&tx, worker_id, &next, ++now, &err));
}

static void expect_on(const char *worker_id, const char *ids)
{
    struct build_key keys[8];
    size_t listed = 0;
    int64_t count = 0;
    autobuf struct buf text = {0};
    assert_true(store_list_builds_on(&tx, worker_id, COUNT_OF(keys), keys, &listed, &err) &&
                store_count_builds_on(&tx, worker_id, &count, &err));
    for (size_t i = 0; i < listed; i++)
        buf_printf(&text, "%s ", keys[i].id);
    assert_string_equal(buf_text(&text), ids);
    assert_int_equal(count, listed);
}

static void organisations_take_turns(void **unused)
{
    (void)unused;
    const char *const ids[] = {"a1", "a2", "a3", "b1", "b2", "c1"};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        add(ids[i], BUILD_PENDING);
    add("a0", BUILD_WAITING);
    expect_claim("", "a1");
    finish("a1");
    expect_claim("", "b1");
    expect_claim("", "c1");
    expect_claim("", "a2");
    /* It has the latest start, but nothing running. */
    finish("a2");
    expect_claim("", "a3");
    expect_claim("", "b2");
    expect_claim("", "");
    expect_on("", "b1 c1 a3 b2 ");
}

static void a_build_has_one_worker_until_it_is_released(void **unused)
{
    (void)unused;
    add("a1", BUILD_PENDING);
    add("a2", BUILD_PENDING);
    expect_claim("one", "a1");
    expect_claim("one", "a2");
    finish("a2");
    const struct build_key taken = key_of("a1");
    assert_true(store_claim_build(&tx, "two", &taken, ++now, &err));
    expect_on("one", "a1 ");
    expect_on("two", "");
    assert_true(store_release_builds(&tx, "one", &err));
    expect_claim("two", "a1");
    expect_claim("two", "");
    expect_on("one", "");
    expect_on("two", "a1 ");
}

static void a_cluster_takes_up_what_a_single_machine_was_running(void **unused)
{
    (void)unused;
    add("a1", BUILD_RUNNING);
    expect_on("", "a1 ");
    expect_claim("one", "a1");
    expect_on("one", "a1 ");
}

static void a_status_has_the_plan_only_while_that_is_small(void **unused)
{
    (void)unused;
    autobuild struct build build = {0};
    add("a1", BUILD_RUNNING);
    assert_true(store_get_build_status(&tx, "a", "a1", &build, &err) && json_is_null(build.plan));
    finish("a1");
    assert_true(store_get_build_status(&tx, "a", "a1", &build, &err) && json_is_object(build.plan));
}

#define store_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(organisations_take_turns),
        store_test(a_build_has_one_worker_until_it_is_released),
        store_test(a_cluster_takes_up_what_a_single_machine_was_running),
        store_test(a_status_has_the_plan_only_while_that_is_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
