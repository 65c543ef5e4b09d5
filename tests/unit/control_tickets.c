#include "fake_node.h"

#include "base/clock.h"
#include "control/tickets.h"

static void expect_denied(const char *ticket, const char *deed, const char *cause)
{
    struct caller bearer = {0};
    struct error err = {0};
    assert_false(control_redeem_ticket(fake.control, ticket, deed, &bearer, &err));
    assert_int_equal(err.kind, ERR_DENIED);
    assert_non_null(strstr(err.text, cause));
    assert_string_equal(bearer.org_id, "");
}

static void a_ticket_is_for_one_deed_of_one_organisation(void **unused)
{
    (void)unused;
    char ticket[TICKET_SIZE];
    struct caller bearer = {0};
    control_issue_ticket(fake.control, &fake.caller, "a", clock_wall_ms() + HOUR_MS, ticket);
    assert_true(control_redeem_ticket(fake.control, ticket, "a", &bearer, &(struct error){0}));
    assert_string_equal(bearer.org_id, fake.caller.org_id);
    expect_denied(ticket, "b", "did not issue");
    for (size_t i = 0; ticket[i]; i++) {
        autofree char *changed = must_strdup(ticket);
        changed[i] = changed[i] == '1' ? '2' : '1';
        expect_denied(changed, "a", "did not issue");
        changed[i] = '\0';
        expect_denied(changed, "a", "did not issue");
    }
}

static void a_ticket_expires(void **unused)
{
    (void)unused;
    char ticket[TICKET_SIZE];
    control_issue_ticket(fake.control, &fake.caller, "a", clock_wall_ms() - 1, ticket);
    expect_denied(ticket, "a", "expired");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fake_node_test(a_ticket_is_for_one_deed_of_one_organisation),
        fake_node_test(a_ticket_expires),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
