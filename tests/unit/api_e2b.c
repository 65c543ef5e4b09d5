#include "quoted_json.h"

#include "api/e2b/errors.h"
#include "api/e2b/objects.h"
#include "api/e2b/requests.h"
#include "base/text.h"

static void metadata_is_decoded_twice_more(void **unused)
{
    (void)unused;
    json_auto_t *metadata = NULL;
    assert_true(e2b_parse_metadata("a%2520b=c%2526d&plus=%252B&less=100%25&none=", &metadata,
                                   &(struct problem){0}));
    assert_json(metadata, "{'a b':'c&d','plus':'+','less':'100%','none':''}");
}

static bool fits(const char *text, const char *id, const char *stored)
{
    struct e2b_name name;
    struct checkpoint checkpoint = {0};
    text_copy(checkpoint.id, ID_SIZE, id);
    text_copy(checkpoint.name, sizeof(checkpoint.name), stored);
    assert_true(e2b_parse_name(text, &name, &(struct problem){0}));
    return e2b_name_fits(&name, &checkpoint);
}

static void a_snapshot_is_found_by_its_id_or_its_name(void **unused)
{
    (void)unused;
    static const char id[] = "snap_01234567-89ab-cdef-0123-456789abcdef";
    assert_true(fits("0123456789ABCDEF0123456789abcdef:default", id, ""));
    assert_true(fits(id, id, ""));
    assert_true(fits("team/app:v1", id, "app:v1"));
    assert_true(fits("app", id, "app:v1"));
    assert_false(fits("app:v2", id, "app:v1"));
    assert_false(fits("ap", id, "app:v1"));
    /* Such a name is only one sandbox's. */
    assert_false(fits("app", id, "app"));
}

static void a_sandbox_is_paused_until_its_resume_is_done(void **unused)
{
    (void)unused;
    static const struct {
        enum sandbox_state state, desired;
        int64_t rested_at;
        enum e2b_state seen;
    } cases[] = {
        {SANDBOX_CREATING, SANDBOX_RUNNING, 0, E2B_RUNNING},
        {SANDBOX_SUSPENDING, SANDBOX_RUNNING, 0, E2B_RUNNING},
        {SANDBOX_SUSPENDING, SANDBOX_SUSPENDED, 0, E2B_PAUSED},
        {SANDBOX_RESTORING, SANDBOX_RUNNING, 1, E2B_PAUSED},
        {SANDBOX_FAILED, SANDBOX_FAILED, 0, E2B_PAUSED},
        {SANDBOX_RUNNING, SANDBOX_DELETED, 0, E2B_GONE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct sandbox sandbox = {.state = cases[i].state,
                                        .desired = cases[i].desired,
                                        .deadline.rested_at = cases[i].rested_at};
        assert_int_equal(e2b_state_of(&sandbox), cases[i].seen);
    }
}

static void an_error_speaks_in_the_clients_terms(void **unused)
{
    (void)unused;
    struct refusal why = {0};
    error_set(
        &why.error, ERR_PRECONDITION,
        "sbx_01234567-89ab-cdef-0123-456789abcdef: damaged; or start it to boot from its disk");
    json_auto_t *error = e2b_render_error(STATUS_CONFLICT, &why);
    assert_json(error, "{'code':409,'message':'0123456789abcdef0123456789abcdef: damaged; or "
                       "connect with memory: false to boot from its disk'}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(metadata_is_decoded_twice_more),
        cmocka_unit_test(a_snapshot_is_found_by_its_id_or_its_name),
        cmocka_unit_test(a_sandbox_is_paused_until_its_resume_is_done),
        cmocka_unit_test(an_error_speaks_in_the_clients_terms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
