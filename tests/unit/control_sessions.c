#include "fake_node.h"
#include "scarcity.h"

#include "base/clock.h"
#include "control/internal.h"
#include "control/update.h"

static void create_session(struct operation create, struct session *out, char token[TOKEN_SIZE])
{
    json_auto_t *argv = json_pack("[s]", "true");
    assert_true(control_create_session(fake.control, &fake.caller, create.sandbox_id,
                                       &(struct session_target){.command.argv = argv},
                                       &(struct request_key){0}, out, token, &(struct refusal){0}));
}

static void rewrite(const struct session *session)
{
    struct error err = {0};
    autorollback struct transaction tx = {0};
    assert_true(store_begin(fake.control->store, ACCESS_NOTE, &tx, &err) &&
                store_put_session(&tx, session, &err) && store_commit(&tx, &err));
}

static void expect_reason(const char *session_id, const char *token, const char *reason)
{
    autosession struct session session = {0};
    struct refusal why = {0};
    bool ok = control_authenticate_session(fake.control, session_id, token, &session, &why);
    assert_int_equal(ok, !reason[0]);
    assert_string_equal(why.reason, reason);
}

static void a_token_opens_one_session_for_a_while(void **unused)
{
    (void)unused;
    struct operation create = succeed(begin_create());
    autosession struct session first = {0};
    autosession struct session second = {0};
    char first_token[TOKEN_SIZE];
    char second_token[TOKEN_SIZE];
    create_session(create, &first, first_token);
    create_session(create, &second, second_token);
    expect_reason(first.id, first_token, "");
    expect_reason(first.id, second_token, REASON_WRONG_SESSION);
    assert_false(
        control_authenticate(fake.control, first_token, &(struct caller){0}, &(struct error){0}));

    first.token_expires_at = clock_wall_ms() - 1;
    rewrite(&first);
    expect_reason(first.id, first_token, REASON_BAD_TOKEN);
    succeed(begin(VERB_DELETE, create));
    expect_reason(second.id, second_token, REASON_NO_SESSION);
}

static bool would_start(const struct session *session)
{
    bool starts = false;
    assert_true(session_begin_start(fake.control, session->org_id, session->id, false, &starts,
                                    &(struct refusal){0}));
    return starts;
}

static void a_command_is_never_offered_once_the_agent_could_have_forgotten_it(void **unused)
{
    (void)unused;
    autosession struct session session = {0};
    char token[TOKEN_SIZE];
    create_session(succeed(begin_create()), &session, token);
    assert_true(would_start(&session));
    assert_true(would_start(&session));

    session.state = SESSION_ATTACHING;
    session.updated_at = clock_wall_ms() - HOUR_MS;
    rewrite(&session);
    assert_false(would_start(&session));

    session_advance(fake.control, session.org_id, session.id, SESSION_PENDING);
    assert_true(would_start(&session));
    session_advance(fake.control, session.org_id, session.id, SESSION_OPEN);
    session_advance(fake.control, session.org_id, session.id, SESSION_PENDING);
    assert_false(would_start(&session));
}

static struct refusal failed_attach(const struct session *session, struct wait wait)
{
    autodetach struct attachment attachment = {0};
    struct refusal why = {0};
    assert_false(control_attach(fake.control, session, &(struct attach_request){0}, &attachment,
                                wait, &why));
    return why;
}

static void an_attach_says_what_stands_in_its_way(void **unused)
{
    (void)unused;
    event_clear(fake.gate[VERB_CREATE]);
    struct operation create = begin_create();
    autosession struct session session = {0};
    char token[TOKEN_SIZE];
    create_session(create, &session, token);
    struct refusal why = failed_attach(&session, wait_for(10));
    assert_string_equal(why.reason, REASON_NOT_READY);

    event_raise(fake.gate[VERB_CREATE]);
    fake.agent_reply = "nonsense";
    assert_int_equal(failed_attach(&session, wait_for(HANG_GUARD_MS)).error.kind, ERR_PROTOCOL);
    fake.agent_reply = NULL;
    assert_int_equal(failed_attach(&session, wait_for(10)).error.kind, ERR_TIMEOUT);

    succeed(begin(VERB_PAUSE, create));
    assert_int_equal(failed_attach(&session, wait_for(HANG_GUARD_MS)).state, SANDBOX_PAUSED);
    succeed(begin(VERB_DELETE, create));
    why = failed_attach(&session, wait_for(HANG_GUARD_MS));
    assert_string_equal(why.reason, REASON_NO_SESSION);
}

static void a_command_undoes_a_pause_that_has_not_begun(void **unused)
{
    (void)unused;
    const struct idle_policy policy = {.wake_on_command = true};
    struct operation create =
        succeed(begin_create_as((struct sandbox_request){.idle_policy = &policy}));
    struct operation update;
    event_clear(fake.gate[VERB_UPDATE]);
    assert_true(control_update(fake.control, &fake.caller, create.sandbox_id,
                               &(struct sandbox_update){.network_policy = json_null()},
                               &(struct submission){.patience = wait_for(0)}, &update,
                               &(struct refusal){0}));
    struct operation pause = begin(VERB_PAUSE, create);

    autosession struct session session = {0};
    char token[TOKEN_SIZE];
    create_session(create, &session, token);
    assert_int_equal(sandbox_of(create).state, SANDBOX_RUNNING);
    assert_int_equal(sandbox_of(create).desired, SANDBOX_RUNNING);
    /* It must not reach a guest that is about to stand still, whatever follows the wake. */
    assert_true(control_update(fake.control, &fake.caller, create.sandbox_id,
                               &(struct sandbox_update){.network_policy = json_null()},
                               &(struct submission){.patience = wait_for(0)}, &update,
                               &(struct refusal){0}));
    assert_string_equal(failed_attach(&session, wait_for(10)).reason, REASON_NOT_READY);

    event_raise(fake.gate[VERB_UPDATE]);
    fake.agent_reply = "nonsense";
    assert_int_equal(failed_attach(&session, wait_for(HANG_GUARD_MS)).error.kind, ERR_PROTOCOL);
    succeed(pause);
    assert_int_equal(fake_entered(VERB_WAKE), 1);
}

static bool claim(struct watch **watch, const char *sandbox_id, const char *sole_session_id,
                  struct refusal *why)
{
    assert_true(watch_open(&fake.control->watches, "org", sandbox_id, watch, &why->error));
    return watch_claim_stream(*watch, sole_session_id, why);
}

static void streams_are_limited_by_sandbox_and_websockets_by_session(void **unused)
{
    (void)unused;
    static struct watch *open[STREAMS_PER_SANDBOX];
    struct refusal why = {0};
    for (size_t i = 0; i < COUNT_OF(open); i++)
        assert_true(claim(&open[i], "busy", NULL, &why));
    autowatch struct watch *extra = NULL;
    assert_false(claim(&extra, "busy", NULL, &why));
    assert_string_equal(why.reason, REASON_TOO_MANY_STREAMS);

    autowatch struct watch *first = NULL;
    autowatch struct watch *second = NULL;
    assert_true(claim(&first, "quiet", "session", &why));
    assert_false(claim(&second, "quiet", "session", &why));
    assert_string_equal(why.reason, REASON_ALREADY_ATTACHED);

    for (size_t i = 0; i < COUNT_OF(open); i++)
        watch_drop(&open[i]);
    assert_true(watch_claim_stream(extra, NULL, &why));
}

static void an_organisation_s_streams_are_counted_over_its_sandboxes(void **unused)
{
    (void)unused;
    /* Holds have no descriptors, of which a test may have few. */
    static struct watch *open[STREAMS_PER_ORG + 1];
    struct refusal why = {0};
    struct session session = {.org_id = "org"};
    for (size_t i = 0; i < COUNT_OF(open); i++) {
        text_format(session.sandbox_id, ID_SIZE, "sandbox-%zu", i);
        open[i] = watch_open_hold(&fake.control->watches, &session, -1);
        assert_int_equal(watch_claim_stream(open[i], NULL, &why), i < STREAMS_PER_ORG);
    }
    assert_non_null(strstr(why.error.text, "organisation"));

    autowatch struct watch *other =
        watch_open_hold(&fake.control->watches, &(struct session){.org_id = "other"}, -1);
    assert_true(watch_claim_stream(other, NULL, &why));
    watch_drop(&open[0]);
    assert_true(watch_claim_stream(open[STREAMS_PER_ORG], NULL, &why));
    for (size_t i = 0; i < COUNT_OF(open); i++)
        watch_drop(&open[i]);
}

static void a_stream_may_not_take_the_last_descriptors(void **unused)
{
    (void)unused;
    autowatch struct watch *refused = NULL, *admitted = NULL;
    struct refusal why = {0};
    struct scarcity scarcity;
    scarcity_begin(&scarcity, FEW_DESCRIPTORS / 16);
    bool claimed = claim(&refused, "sandbox", NULL, &why);
    scarcity_end(&scarcity);
    assert_false(claimed);
    assert_string_equal(why.reason, REASON_TOO_MANY_STREAMS);
    assert_non_null(strstr(why.error.text, "descriptors"));
    assert_true(claim(&admitted, "sandbox", NULL, &why));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fake_node_test(a_token_opens_one_session_for_a_while),
        fake_node_test(a_command_is_never_offered_once_the_agent_could_have_forgotten_it),
        fake_node_test(an_attach_says_what_stands_in_its_way),
        fake_node_test(a_command_undoes_a_pause_that_has_not_begun),
        fake_node_test(streams_are_limited_by_sandbox_and_websockets_by_session),
        fake_node_test(a_stream_may_not_take_the_last_descriptors),
        fake_node_test(an_organisation_s_streams_are_counted_over_its_sandboxes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
