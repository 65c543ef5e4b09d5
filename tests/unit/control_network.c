#include "fake_node.h"
#include "quoted_json.h"

#include "control/network.h"
#include "control/update.h"
#include "control/vault.h"

#include <sys/stat.h>

#define FIRST "first-value-4be1c0"
#define SECOND "second-value-90d7aa"
#define ALLOW(host) "{'egress':{'default_action':'deny','allow':[{'domain':'" host "'}]}}"
#define SEND(secret, host)                                                                         \
    "{'egress':{'default_action':'deny'},'tls_interception':'on','network_credential_rules':[{"    \
    "'rule_id':'r','destination':{'exact_host':'" host "'},'supported_http_methods':['*'],"        \
    "'credential_header_bindings':[{'header_name':'X-Key','credential_reference_id':'" secret      \
    "'}]}]}"

static struct refusal why;

static bool gateway_has(const char *text)
{
    HOLD(&fake.mutex);
    return strstr(buf_text(&fake.egress), text);
}

static struct operation begin_create_with(const char *policy)
{
    json_auto_t *json = json_of(policy);
    return begin_create_as((struct sandbox_request){.network_policy = json});
}

static bool try_update(struct operation earlier, const char *policy, struct operation *out)
{
    json_auto_t *json = json_of(policy);
    why = (struct refusal){0};
    return control_update(fake.control, &fake.caller, earlier.sandbox_id,
                          &(struct sandbox_update){.network_policy = json},
                          &(struct submission){.patience = wait_for(0)}, out, &why);
}

static struct operation begin_update(struct operation earlier, const char *policy)
{
    struct operation update;
    assert_true(try_update(earlier, policy, &update));
    return update;
}

static void store_token(const char *hosts)
{
    json_auto_t *value = json_string(FIRST), *list = json_of(hosts);
    autostored struct stored_secret secret = {0};
    assert_true(control_create_secret(fake.control, &fake.caller,
                                      &(struct secret_request){"request", "token", list, value},
                                      &secret, &why));
}

static bool rotate_token(int64_t patience_ms)
{
    json_auto_t *value = json_string(SECOND);
    autostored struct stored_secret secret = {0};
    why = (struct refusal){0};
    return control_rotate_secret(fake.control, &fake.caller, "token",
                                 &(struct secret_request){.value = value}, &secret,
                                 wait_for(patience_ms), &why);
}

static bool delete_token(void)
{
    why = (struct refusal){0};
    return control_delete_secret(fake.control, &fake.caller, "token", &why);
}

static void restart_control(void)
{
    stop_control();
    buf_clear(&fake.egress);
    start_control();
}

static void the_policy_reaches_the_node_at_create_restart_and_wake(void **unused)
{
    (void)unused;
    struct operation create = succeed(begin_create_with(ALLOW("A.Test.")));
    assert_true(gateway_has("\"a.test\""));
    restart_control();
    assert_true(gateway_has("\"a.test\""));

    succeed(begin(VERB_SUSPEND, create));
    assert_int_equal(succeed(begin_update(create, ALLOW("b.test"))).outcome, SANDBOX_SUSPENDED);
    assert_int_equal(sandbox_of(create).desired, SANDBOX_SUSPENDED);
    restart_control();
    succeed(begin(VERB_WAKE, create));
    assert_true(gateway_has("b.test") && !gateway_has("a.test"));
    succeed(begin_update(create, "null"));
    assert_int_equal(fake.egress.size, 0);
}

static void an_update_ends_only_with_the_node_and_outlives_the_server(void **unused)
{
    (void)unused;
    struct operation create = succeed(begin_create());
    event_clear(fake.gate[VERB_UPDATE]);
    struct operation update = begin_update(create, ALLOW("a.test"));
    EVENTUALLY(fake_entered(VERB_UPDATE) == 1);
    restart_control();
    EVENTUALLY(fake_entered(VERB_UPDATE) == 2);
    assert_true(control_get_operation(fake.control, &fake.caller, update.id, wait_for(0), &update,
                                      &why.error));
    assert_int_equal(update.state, OPERATION_RUNNING);
    event_raise(fake.gate[VERB_UPDATE]);
    succeed(update);

    fake.failure[VERB_UPDATE] = ERR_TIMEOUT;
    assert_int_equal(finish(begin_update(create, ALLOW("b.test"))).state, OPERATION_FAILED);
    assert_int_equal(sandbox_of(create).state, SANDBOX_RUNNING);
}

static void a_repeated_update_does_not_revive_a_sandbox_that_went_down(void **unused)
{
    (void)unused;
    struct operation create = succeed(begin_create());
    event_clear(fake.gate[VERB_UPDATE]);
    struct operation update = begin_update(create, ALLOW("a.test"));
    EVENTUALLY(fake_entered(VERB_UPDATE) == 1);
    stop_control();
    fake.machine[0].status.state = MACHINE_STOPPED;
    event_raise(fake.gate[VERB_UPDATE]);
    start_control();
    assert_int_equal(succeed(update).outcome, SANDBOX_STOPPED);
    assert_int_equal(sandbox_of(create).state, SANDBOX_STOPPED);
}

static void expect_rotation_to_wait_for(enum verb verb, struct operation operation)
{
    EVENTUALLY(fake_entered(verb) == 1);
    assert_false(rotate_token(20));
    assert_int_equal(why.error.kind, ERR_TIMEOUT);
    event_raise(fake.gate[verb]);
    succeed(operation);
    EVENTUALLY(gateway_has(SECOND));
}

static void a_rotation_follows_a_create_that_has_the_old_value(void **unused)
{
    (void)unused;
    store_token("[]");
    event_clear(fake.gate[VERB_CREATE]);
    expect_rotation_to_wait_for(VERB_CREATE, begin_create_with(SEND("token", "a.test")));
}

static void a_rotation_follows_a_wake_that_has_the_old_value(void **unused)
{
    (void)unused;
    store_token("[]");
    struct operation create = succeed(begin_create_with(SEND("token", "a.test")));
    succeed(begin(VERB_SUSPEND, create));
    event_clear(fake.gate[VERB_WAKE]);
    expect_rotation_to_wait_for(VERB_WAKE, begin(VERB_WAKE, create));
}

static void a_rotation_follows_an_update_that_has_the_old_value(void **unused)
{
    (void)unused;
    store_token("[]");
    struct operation create = succeed(begin_create());
    event_clear(fake.gate[VERB_UPDATE]);
    expect_rotation_to_wait_for(VERB_UPDATE, begin_update(create, SEND("token", "a.test")));
}

static void a_secret_is_in_use_until_the_gateway_has_let_it_go(void **unused)
{
    (void)unused;
    store_token("[]");
    fake.failure[VERB_CREATE] = ERR_CAPACITY;
    finish(begin_create_with(SEND("token", "a.test")));
    fake.failure[VERB_CREATE] = ERR_NONE;
    struct operation deleted = succeed(begin_create_with(SEND("token", "a.test")));
    struct operation create = succeed(begin_create_with(SEND("token", "a.test")));
    assert_true(rotate_token(HANG_GUARD_MS) && gateway_has(SECOND));
    assert_int_equal(fake_entered(VERB_UPDATE), 2);
    succeed(begin(VERB_DELETE, deleted));

    event_clear(fake.gate[VERB_UPDATE]);
    struct operation update = begin_update(create, ALLOW("a.test"));
    assert_false(delete_token());
    assert_string_equal(why.reason, REASON_SECRET_IN_USE);
    event_raise(fake.gate[VERB_UPDATE]);
    succeed(update);
    assert_true(delete_token());
    assert_false(try_update(create, SEND("token", "a.test"), &update));
}

static void a_secret_keeps_to_its_hosts_and_its_organisation(void **unused)
{
    (void)unused;
    store_token("['*.A.test.']");
    struct operation create = succeed(begin_create_with(SEND("token", "x.a.test")));
    struct operation refused;
    assert_false(try_update(create, SEND("token", "a.test"), &refused));
    assert_non_null(strstr(why.error.text, "bound to *.a.test"));

    const struct caller stranger = {"org_other"};
    autostored struct stored_secret secret = {0};
    assert_false(control_get_secret(fake.control, &stranger, "token", &secret, &why.error));
    assert_false(control_delete_secret(fake.control, &stranger, "token", &why));
    assert_int_equal(why.error.kind, ERR_NOT_FOUND);
}

static void no_file_holds_a_value_or_its_hash(void **unused)
{
    (void)unused;
    store_token("[]");
    succeed(begin_create_with(SEND("token", "a.test")));
    assert_true(gateway_has(FIRST) && rotate_token(HANG_GUARD_MS));
    char first_hash[DIGEST_SIZE];
    digest_bytes(first_hash, text_slice(FIRST));
    const char *const files[] = {"airlock.db", "airlock.db-wal", VAULT_KEY_FILE};
    const char *const traces[] = {FIRST, SECOND, first_hash};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        autobuf struct buf contents = {0};
        assert_true(file_read(AT_FDCWD, files[i], 16 * MIB, &contents, &why.error));
        for (size_t j = 0; j < COUNT_OF(traces); j++)
            assert_null(memmem(contents.data, contents.size, traces[j], strlen(traces[j])));
    }
    struct stat status;
    assert_int_equal(stat(VAULT_KEY_FILE, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
}

static void a_sealed_value_opens_only_in_its_own_record(void **unused)
{
    (void)unused;
    struct vault vault;
    json_auto_t *other_hosts = json_array(), *value = NULL;
    autostored struct stored_secret secret = {"id", "org", "name", json_of("['a.test']")};
    assert_true(vault_open(".", &vault, &why.error) &&
                vault_seal(&vault, &secret, text_slice(FIRST), &why.error));
    const struct stored_secret moved[] = {
        {"other", "org", "name", secret.hosts, secret.sealed},
        {"id", "other", "name", secret.hosts, secret.sealed},
        {"id", "org", "other", secret.hosts, secret.sealed},
        {"id", "org", "name", other_hosts, secret.sealed},
    };
    for (size_t i = 0; i < COUNT_OF(moved); i++)
        assert_false(vault_unseal(&vault, &moved[i], &value, &why.error));
    assert_true(vault_unseal(&vault, &secret, &value, &why.error));
    assert_string_equal(json_string_value(value), FIRST);
}

static void without_its_key_a_secret_closes_the_network_until_it_is_set_again(void **unused)
{
    (void)unused;
    store_token("[]");
    struct operation create = succeed(begin_create_with(SEND("token", "a.test")));
    succeed(begin(VERB_PAUSE, create));
    assert_int_equal(unlink(VAULT_KEY_FILE), 0);
    restart_control();
    struct operation wake = finish(begin(VERB_WAKE, create));
    assert_non_null(strstr(wake.refusal.error.text, "restore the server's " VAULT_KEY_FILE));
    fake_keep_egress(text_slice("the old policy"));
    assert_int_equal(finish(begin_update(create, SEND("token", "b.test"))).state, OPERATION_FAILED);
    assert_int_equal(fake.egress.size, 0);

    assert_true(rotate_token(HANG_GUARD_MS));
    succeed(begin(VERB_WAKE, create));
    assert_true(gateway_has(SECOND));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fake_node_test(the_policy_reaches_the_node_at_create_restart_and_wake),
        fake_node_test(an_update_ends_only_with_the_node_and_outlives_the_server),
        fake_node_test(a_repeated_update_does_not_revive_a_sandbox_that_went_down),
        fake_node_test(a_rotation_follows_a_create_that_has_the_old_value),
        fake_node_test(a_rotation_follows_a_wake_that_has_the_old_value),
        fake_node_test(a_rotation_follows_an_update_that_has_the_old_value),
        fake_node_test(a_secret_is_in_use_until_the_gateway_has_let_it_go),
        fake_node_test(a_secret_keeps_to_its_hosts_and_its_organisation),
        fake_node_test(a_sealed_value_opens_only_in_its_own_record),
    };
    const struct CMUnitTest of_files[] = {
        fake_node_test(no_file_holds_a_value_or_its_hash),
        fake_node_test(without_its_key_a_secret_closes_the_network_until_it_is_set_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) +
           (database_server() ? 0 : cmocka_run_group_tests(of_files, NULL, NULL));
}
