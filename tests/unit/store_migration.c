#include "quoted_json.h"

#include "base/file.h"
#include "store/limits.h"
#include "store/secrets.h"
#include "store/sessions.h"
#include "store/teams.h"

#include <sqlite3.h>

#define SANDBOX "sbx_01900000-0000-7000-8000-0123456789ab"

/* As the first release wrote it, with a row in each table. This never changes. */
static const char schema_1[] =
    "CREATE TABLE migrations (version BIGINT PRIMARY KEY);"
    "CREATE TABLE orgs ("
    "  id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, sandbox_count BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL);"
    "CREATE TABLE tokens ("
    "  hash TEXT PRIMARY KEY, org_id TEXT NOT NULL, created_at BIGINT NOT NULL);"
    "CREATE TABLE request_keys ("
    "  org_id TEXT NOT NULL, key TEXT NOT NULL, request TEXT NOT NULL, result_id TEXT NOT NULL,"
    "  expires_at BIGINT NOT NULL, PRIMARY KEY (org_id, key));"
    "CREATE INDEX request_keys_by_expiry ON request_keys (expires_at);"
    "CREATE TABLE releases ("
    "  org_id TEXT NOT NULL, name TEXT NOT NULL, digest TEXT NOT NULL, manifest TEXT NOT NULL,"
    "  created_at BIGINT NOT NULL, PRIMARY KEY (org_id, name, digest));"
    "CREATE INDEX releases_by_digest ON releases (org_id, digest);"
    "CREATE TABLE tags ("
    "  org_id TEXT NOT NULL, name TEXT NOT NULL, tag TEXT NOT NULL, digest TEXT NOT NULL,"
    "  PRIMARY KEY (org_id, name, tag));"
    "CREATE TABLE sandboxes ("
    "  org_id TEXT NOT NULL, id TEXT NOT NULL, short_id TEXT NOT NULL, name TEXT NOT NULL,"
    "  state TEXT NOT NULL, desired_state TEXT NOT NULL,"
    "  template_reference TEXT NOT NULL, template_digest TEXT NOT NULL,"
    "  wanted_runtime TEXT NOT NULL, runtime TEXT NOT NULL,"
    "  requested_vcpus BIGINT NOT NULL, requested_memory_mib BIGINT NOT NULL,"
    "  requested_disk_mib BIGINT NOT NULL,"
    "  vcpus BIGINT NOT NULL, memory_mib BIGINT NOT NULL, disk_mib BIGINT NOT NULL,"
    "  node_id TEXT NOT NULL, machine_id TEXT NOT NULL, generation BIGINT NOT NULL,"
    "  failure TEXT NOT NULL,"
    "  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, forget_at BIGINT NOT NULL,"
    "  env TEXT NOT NULL, metadata TEXT NOT NULL, PRIMARY KEY (org_id, id));"
    "CREATE INDEX sandboxes_by_name ON sandboxes (org_id, name, id) WHERE name <> '';"
    "CREATE INDEX sandboxes_by_short_id ON sandboxes (org_id, short_id);"
    "CREATE UNIQUE INDEX sandboxes_by_machine ON sandboxes (machine_id) WHERE machine_id <> '';"
    "CREATE INDEX sandboxes_by_expiry ON sandboxes (forget_at) WHERE forget_at > 0;"
    "CREATE TABLE operations ("
    "  org_id TEXT NOT NULL, id TEXT NOT NULL, sandbox_id TEXT NOT NULL, verb TEXT NOT NULL,"
    "  state TEXT NOT NULL, position BIGINT NOT NULL, origin TEXT NOT NULL, outcome TEXT NOT NULL,"
    "  already_done BIGINT NOT NULL, error_kind BIGINT NOT NULL, error_text TEXT NOT NULL,"
    "  error_reason TEXT NOT NULL, error_state TEXT NOT NULL,"
    "  created_at BIGINT NOT NULL, started_at BIGINT NOT NULL, completed_at BIGINT NOT NULL,"
    "  PRIMARY KEY (org_id, id));"
    "CREATE INDEX operations_unfinished ON operations (sandbox_id, position)"
    "  WHERE completed_at = 0;"
    "CREATE INDEX operations_by_end ON operations (completed_at) WHERE completed_at > 0;"
    "CREATE TABLE sessions ("
    "  id TEXT PRIMARY KEY, org_id TEXT NOT NULL, sandbox_id TEXT NOT NULL, state TEXT NOT NULL,"
    "  token_hash TEXT NOT NULL UNIQUE, token_expires_at BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, expires_at BIGINT NOT NULL,"
    "  command TEXT NOT NULL);"
    "CREATE INDEX sessions_by_sandbox ON sessions (sandbox_id, id);"
    "CREATE INDEX sessions_by_expiry ON sessions (expires_at);";

static const char rows_1[] =
    "INSERT INTO migrations VALUES (1);"
    "INSERT INTO orgs VALUES ('org_a', 'default', 1, 5);"
    "INSERT INTO tokens VALUES ('hash', 'org_a', 5);"
    "INSERT INTO request_keys VALUES ('org_a', 'key', 'request', 'op_a', 99999999999999);"
    "INSERT INTO releases VALUES ('org_a', 'seed', 'digest', '{\"format\":1}', 5);"
    "INSERT INTO tags VALUES ('org_a', 'seed', 'latest', 'digest');"
    "INSERT INTO sandboxes VALUES ('org_a', '" SANDBOX "', '0123456789ab', 'dev', 'suspended',"
    " 'running', 'seed', 'digest', '', 'qemu-tcg', 2, 0, 0, 2, 512, 10240, 'node', 'vm_a', 3, '',"
    " 6, 7, 0, '{\"A\":\"b\"}', '{\"n\":1}');"
    "INSERT INTO operations VALUES ('org_a', 'op_a', '" SANDBOX "', 'wake', 'queued', 1, '', '',"
    " 0, 0, '', '', '', 8, 0, 0);"
    "INSERT INTO sessions VALUES ('proc_a', 'org_a', '" SANDBOX
    "', 'open', 'attach', 9, 8, 8, 99999999999999,"
    " '{\"argv\":[\"true\"]}');";

/* What version 2 added, likewise. */
static const char version_2[] =
    "ALTER TABLE sandboxes ADD COLUMN network_policy TEXT NOT NULL DEFAULT 'null';"
    "CREATE TABLE secrets ("
    "  org_id TEXT NOT NULL, id TEXT NOT NULL, name TEXT NOT NULL, hosts TEXT NOT NULL,"
    "  sealed TEXT NOT NULL, version BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, PRIMARY KEY (org_id, id));"
    "CREATE UNIQUE INDEX secrets_by_name ON secrets (org_id, name) WHERE name <> '';"
    "CREATE TABLE secret_uses ("
    "  org_id TEXT NOT NULL, secret_id TEXT NOT NULL, sandbox_id TEXT NOT NULL,"
    "  PRIMARY KEY (org_id, secret_id, sandbox_id));"
    "CREATE INDEX secret_uses_by_sandbox ON secret_uses (sandbox_id);"
    "INSERT INTO migrations VALUES (2);"
    "UPDATE sandboxes SET network_policy = '{\"version\":\"v1\"}';"
    "INSERT INTO secrets VALUES ('org_a', 'id', 'git', '[]', '{}', 4, 5, 6);";

static struct error err;

static void expect_sandbox(struct transaction *tx, int version)
{
    autosandbox struct sandbox sandbox = {0};
    assert_true(store_get_sandbox_on(tx, "vm_a", &sandbox, &err));
    assert_string_equal(sandbox.id, SANDBOX);
    assert_string_equal(sandbox.name, "dev");
    assert_int_equal(sandbox.state, SANDBOX_SUSPENDED);
    assert_int_equal(sandbox.generation, 3);
    assert_int_equal(sandbox.allocated.disk_mib, 10240);
    assert_json(sandbox.env, "{'A':'b'}");
    assert_json(sandbox.metadata, "{'n':1}");
    assert_json(sandbox.network_policy, version == 1 ? "null" : "{'version':'v1'}");
    /* Not the default, which would suspend it. */
    assert_json(sandbox.idle_policy, "{}");
    assert_int_equal(sandbox.clocks.due_at, 0);
    autostored struct stored_secret secret = {0};
    assert_int_equal(store_get_secret(tx, "org_a", "git", &secret, &err), version > 1);
    assert_true(store_add_secret_use(tx, &sandbox, "secret", &err));
}

static void expect_the_rest(struct transaction *tx)
{
    char org_id[ID_SIZE], digest[DIGEST_SIZE];
    struct key_record key;
    struct operation last = {0};
    size_t backlog = 0;
    struct org_usage usage;
    autosession struct session session = {0};
    json_auto_t *manifest = NULL;
    struct token token;
    struct org org;
    assert_true(store_find_token(tx, "hash", &token, &org, &err));
    text_copy(org_id, ID_SIZE, token.org_id);
    assert_true(store_get_usage(tx, org_id, &usage, NULL, &err) &&
                store_get_key(tx, org_id, "key", &key, &err) &&
                store_get_tag(tx, org_id, "seed", "latest", digest, &err) &&
                store_get_manifest(tx, org_id, digest, &manifest, &err) &&
                store_get_backlog(tx, SANDBOX, &backlog, &last, &err) &&
                store_get_session_by_token(tx, "attach", &session, &err));
    /* Its wake is queued, so its VM counts. */
    assert_memory_equal(&usage, &((struct org_usage){{{1, 2, 512, 10240LL * MIB}}, 1}),
                        sizeof(usage));
    assert_string_equal(key.result_id, last.id);
    assert_int_equal(last.verb, VERB_WAKE);
    assert_json(manifest, "{'format':1}");
    assert_json(session.target, "{'argv':['true']}");
    assert_int_equal(session.kind, SESSION_PROCESS);
}

static void expect_to_open_whole(int version)
{
    char folder[] = "/tmp/airlock-unit-XXXXXX";
    sqlite3 *old = NULL;
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    assert_int_equal(sqlite3_open("airlock.db", &old), SQLITE_OK);
    assert_int_equal(sqlite3_exec(old, schema_1, NULL, NULL, NULL), SQLITE_OK);
    assert_int_equal(sqlite3_exec(old, rows_1, NULL, NULL, NULL), SQLITE_OK);
    if (version > 1)
        assert_int_equal(sqlite3_exec(old, version_2, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(old);

    for (int opening = 0; opening < 2; opening++) {
        struct store *store = NULL;
        struct transaction tx = {0};
        assert_true(store_open("airlock.db", &store, &err) &&
                    store_begin(store, ACCESS_PROMISE, &tx, &err));
        expect_sandbox(&tx, version);
        expect_the_rest(&tx);
        assert_true(store_commit(&tx, &err));
        store_close(store);
    }
    assert_true(file_remove_tree(AT_FDCWD, folder, &err));
}

static void each_released_database_opens_whole(void **unused)
{
    (void)unused;
    expect_to_open_whole(1);
    expect_to_open_whole(2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_released_database_opens_whole)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
