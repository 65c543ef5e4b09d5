/* The refillers' choices. The calls that would make VMs are this file's own. */
#include "unit.h"

#include "base/text.h"
#include "node/machine.h"
#include "node/pool.h"

#include <stdatomic.h>

enum {
    HANG_GUARD_MS = 30 * 1000
};

/* A spec's vCPU count says how it behaves. */
enum behaviour {
    WORKS = 1,
    WORKS_TOO,
    BOOTS_FOR_EVER,
    FAILS_THEN_HANGS,
    NEEDS_ROOM,
    BEHAVIOUR_END
};

static struct pool pool;
static atomic_int attempts[BEHAVIOUR_END], machines, hanging;
static atomic_bool has_room;

#define SPEC(behaviour) (&(struct machine_spec){"rootfs", behaviour, 512, 1024})
#define EVENTUALLY(condition)                                                                      \
    for (struct wait guard = wait_for(HANG_GUARD_MS); !(condition);)                               \
    assert_true(wait_sleep(1, guard, &(struct error){0}))

bool bases_have(struct bases *bases, const struct machine_spec *spec)
{
    (void)bases;
    return spec->vcpus != BOOTS_FOR_EVER;
}

bool bases_clone(struct bases *bases, const struct machine_spec *spec, bool spare_only,
                 char id[ID_SIZE], struct wait wait, struct error *err)
{
    (void)bases, (void)spare_only;
    int earlier = attempts[spec->vcpus]++;
    if (spec->vcpus == NEEDS_ROOM && !has_room)
        return fail(err, ERR_CAPACITY, "full");
    if (spec->vcpus == FAILS_THEN_HANGS && !earlier)
        return fail(err, ERR_SYSTEM, "broken");
    if (spec->vcpus == FAILS_THEN_HANGS || spec->vcpus == BOOTS_FOR_EVER) {
        hanging++;
        IGNORE(wait_fd(-1, POLLIN, wait, err));
        hanging--;
        return false;
    }
    id_new(id, MACHINE_ID_PREFIX);
    machines++;
    return true;
}

bool machine_warm_up(struct site *site, const char *id, const struct machine_spec *spec,
                     struct wait wait, struct error *err)
{
    (void)site, (void)id, (void)spec, (void)wait, (void)err;
    return true;
}

void machine_discard(struct site *site, const char *id)
{
    (void)site, (void)id;
    machines--;
}

static int set_up(void **unused)
{
    (void)unused;
    static struct bases bases;
    for (int i = 0; i < BEHAVIOUR_END; i++)
        attempts[i] = 0;
    has_room = false;
    return !pool_start(&pool, &bases, &(struct error){0});
}

static int tear_down(void **unused)
{
    (void)unused;
    pool_stop(&pool);
    return machines || hanging || pool.first;
}

static bool has_shelves(void)
{
    HOLD(&pool.lock);
    return pool.first;
}

static void fill(enum behaviour behaviour, uint32_t count)
{
    pool_set(&pool, SPEC(behaviour), count);
    EVENTUALLY(pool_count_ready(&pool, SPEC(behaviour)) == count);
}

static void a_slow_boot_holds_up_no_other_pool(void **unused)
{
    (void)unused;
    pool_set(&pool, SPEC(BOOTS_FOR_EVER), 1);
    EVENTUALLY(hanging == 1);
    fill(WORKS, 3);
    char id[ID_SIZE];
    assert_true(pool_take(&pool, SPEC(WORKS), id));
    machines--;
    EVENTUALLY(pool_count_ready(&pool, SPEC(WORKS)) == 3);
    assert_int_equal(attempts[BOOTS_FOR_EVER], 1);
}

static void a_pool_that_failed_is_tried_again_beside_the_others(void **unused)
{
    (void)unused;
    pool_set(&pool, SPEC(FAILS_THEN_HANGS), 1);
    EVENTUALLY(hanging == 1);
    fill(WORKS, 2);
}

static void one_without_room_holds_up_none_that_fits(void **unused)
{
    (void)unused;
    pool_set(&pool, SPEC(NEEDS_ROOM), 1);
    fill(WORKS, 2);
    assert_int_equal(pool_count_ready(&pool, SPEC(NEEDS_ROOM)), 0);
    has_room = true;
    pool_retry(&pool);
    EVENTUALLY(pool_count_ready(&pool, SPEC(NEEDS_ROOM)) == 1);
}

static void a_removed_pool_ends_its_boot_and_leaves_nothing(void **unused)
{
    (void)unused;
    fill(WORKS, 2);
    pool_set(&pool, SPEC(BOOTS_FOR_EVER), 1);
    EVENTUALLY(hanging == 1);
    pool_set(&pool, SPEC(BOOTS_FOR_EVER), 0);
    pool_set(&pool, SPEC(WORKS), 0);
    EVENTUALLY(!has_shelves() && !machines);
    assert_int_equal(hanging, 0);
}

static void a_refill_gives_way_first_and_then_the_fullest_pool(void **unused)
{
    (void)unused;
    fill(WORKS, 1);
    fill(WORKS_TOO, 3);
    pool_set(&pool, SPEC(BOOTS_FOR_EVER), 1);
    EVENTUALLY(hanging == 1);
    assert_true(pool_yield(&pool));
    assert_int_equal(hanging, 0);
    assert_int_equal(machines, 4);
    assert_true(pool_yield(&pool));
    assert_int_equal(pool_count_ready(&pool, SPEC(WORKS)), 1);
    assert_int_equal(pool_count_ready(&pool, SPEC(WORKS_TOO)), 2);
}

#define pool_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        pool_test(a_slow_boot_holds_up_no_other_pool),
        pool_test(a_pool_that_failed_is_tried_again_beside_the_others),
        pool_test(one_without_room_holds_up_none_that_fits),
        pool_test(a_removed_pool_ends_its_boot_and_leaves_nothing),
        pool_test(a_refill_gives_way_first_and_then_the_fullest_pool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
