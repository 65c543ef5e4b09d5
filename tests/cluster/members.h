/* Two stores on one new database. `far` reaches it through the relay. */
#pragma once

#include "relay.h"

#include "base/wait.h"
#include "store/query.h"
#include "store/sharing.h"

enum {
    HANG_GUARD_MS = 120 * 1000
};

/* Repeats until the condition holds. */
#define EVENTUALLY(condition)                                                                      \
    for (struct wait guard = wait_for(HANG_GUARD_MS); !(condition);)                               \
    assert_true(wait_sleep(2, guard, &(struct error){0}))

static struct store *near, *far;
static struct error err;

static inline int set_up(void **unused)
{
    (void)unused;
    assert_non_null(database_server());
    database_make();
    relay_start();
    if (!store_open(test_database, &near, &err) || !store_open(relay.url, &far, &err))
        assert_string_equal(err.text, "");
    return 0;
}

static inline int tear_down(void **unused)
{
    (void)unused;
    store_close(near);
    store_close(far);
    near = far = NULL;
    relay_stop();
    database_drop();
    return 0;
}

#define members_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
