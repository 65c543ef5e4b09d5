#include "database.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "store/exposures.h"
#include "store/query.h"
#include "store/sessions.h"
#include "store/teams.h"

#include <sqlite3.h>
#include <sys/stat.h>

#define ORG "org_a"

enum {
    NOBODY = 65534
};

static char folder[ID_SIZE];
static struct store *store;
static struct transaction tx;
static struct error err;
static sqlite3 *connection;

static int remember_connection(sqlite3 *opened)
{
    connection = opened;
    return SQLITE_OK;
}

static void open_store(void)
{
    assert_true(store_open(test_database, &store, &err));
    assert_true(store_begin(store, ACCESS_PROMISE, &tx, &err));
}

static void close_store(void)
{
    store_rollback(&tx);
    store_close(store);
    store = NULL;
}

static int set_up(void **unused)
{
    (void)unused;
    text_copy(folder, sizeof(folder), "/tmp/airlock-unit-XXXXXX");
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    sqlite3_auto_extension((void (*)(void))remember_connection);
    database_make();
    open_store();
    return 0;
}

static int tear_down(void **unused)
{
    (void)unused;
    close_store();
    database_drop();
    return !file_remove_tree(AT_FDCWD, folder, &err);
}

static void put_sandbox(struct sandbox *sandbox)
{
    json_auto_t *empty = json_object();
    if (!sandbox->id[0])
        id_new(sandbox->id, SANDBOX_ID_PREFIX);
    if (!sandbox->org_id[0])
        text_copy(sandbox->org_id, ID_SIZE, ORG);
    struct sandbox complete = *sandbox;
    complete.env = empty;
    complete.metadata = sandbox->metadata ? sandbox->metadata : empty;
    assert_true(store_put_sandbox(&tx, &complete, &err));
}

static bool has_sandbox(const char *id)
{
    autosandbox struct sandbox found = {0};
    return store_get_sandbox(&tx, ORG, id, &found, &err);
}

static void what_is_committed_comes_back_and_the_rest_does_not(void **unused)
{
    (void)unused;
    autosandbox struct sandbox kept = {
        .name = "'); DROP TABLE sandboxes; -- $1 é",
        .state = SANDBOX_PAUSED,
        .failure = "123",
        .allocated = {2, 1024, 3},
        .metadata = json_pack("{sI sb}", "big", (json_int_t)INT64_MAX, "flag", true)};
    struct sandbox lost = {0};
    put_sandbox(&kept);
    assert_true(store_commit(&tx, &err) && store_sync(store, &err));
    assert_true(store_begin(store, ACCESS_NOTE, &tx, &err));
    put_sandbox(&lost);
    close_store();

    open_store();
    autosandbox struct sandbox found = {0};
    assert_true(store_get_sandbox(&tx, ORG, kept.id, &found, &err));
    assert_string_equal(found.name, kept.name);
    assert_string_equal(found.failure, kept.failure);
    assert_int_equal(found.state, SANDBOX_PAUSED);
    assert_memory_equal(&found.allocated, &kept.allocated, sizeof(kept.allocated));
    assert_true(json_equal(found.metadata, kept.metadata));
    assert_false(has_sandbox(lost.id));
    assert_false(store_get_sandbox(&tx, "org_b", kept.id, &found, &err));
    assert_int_equal(err.kind, ERR_NOT_FOUND);
}

static void a_newer_schema_and_a_damaged_record_are_refused(void **unused)
{
    (void)unused;
    struct sandbox sandbox = {0};
    put_sandbox(&sandbox);
    assert_true(query_script(&tx, "UPDATE sandboxes SET state = 'levitating'", &err));
    assert_false(has_sandbox(sandbox.id));
    assert_int_equal(err.kind, ERR_SYSTEM);

    assert_true(query_script(&tx, "INSERT INTO migrations VALUES (9999)", &err));
    assert_true(store_commit(&tx, &err));
    close_store();
    assert_false(store_open(test_database, &store, &err));
    assert_int_equal(err.kind, ERR_PRECONDITION);
    assert_non_null(strstr(err.text, "newer Airlock"));
}

static void the_folders_above_may_be_out_of_reach(void **unused)
{
    (void)unused;
    close_store();
    bool root = geteuid() == 0;
    assert_true(mkdir("inner", 0) == 0 && chmod("inner", 0777) == 0 && chdir("inner") == 0);
    assert_true(chmod(folder, 0) == 0 && (!root || seteuid(NOBODY) == 0));
    bool opened = store_open(test_database, &store, &err);
    assert_true((!root || seteuid(0) == 0) && chmod(folder, 0700) == 0);
    assert_true(opened);
}

static bool add_name(void *names, const struct sandbox *sandbox)
{
    buf_printf(names, "%s ", sandbox->name);
    return true;
}

static void expect_listed(struct sandbox_filter filter, const char *expected)
{
    autobuf struct buf names = {0};
    filter.limit = filter.limit ? filter.limit : 10;
    assert_true(store_list_sandboxes(&tx, ORG, &filter, add_name, &names, &err));
    assert_string_equal(buf_text(&names), expected);
}

static void lists_are_newest_first_and_find_by_name_or_id(void **unused)
{
    (void)unused;
    struct sandbox all[] = {
        {.name = "a", .id = "sbx_01000000-0000-7000-8000-abc000000001"},
        {.name = "b", .id = "sbx_01100000-0000-7000-8000-abd000000002"},
        {.name = "ab", .id = "sbx_02000000-0000-7000-8000-fff000000003"},
        {.name = "b", .id = "sbx_03000000-0000-7000-8000-abc000000004", .org_id = "org_b"},
    };
    for (size_t i = 0; i < COUNT_OF(all); i++)
        put_sandbox(&all[i]);
    expect_listed((struct sandbox_filter){0}, "ab b a ");
    expect_listed((struct sandbox_filter){.before_id = all[2].id, .limit = 1}, "b ");
    expect_listed((struct sandbox_filter){.ref = "ab", .before_id = all[1].id}, "a ");
    expect_listed((struct sandbox_filter){.ref = "0", .before_id = all[2].id, .limit = 1}, "b ");
    const char *const cases[][2] = {
        {"b", "b "},   {"B", ""}, {"01", "b a "},    {"sbx_011", "b "},       {all[2].id, "ab "},
        {"ABC", "a "}, {"%", ""}, {"ab", "ab b a "}, {"fff000000003", "ab "}, {"\xff", ""},
        {"", ""},      {"_", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_listed((struct sandbox_filter){.ref = cases[i][0]}, cases[i][1]);
}

static void a_filter_looks_past_its_first_page(void **unused)
{
    (void)unused;
    for (int i = 0; i < 600; i++) {
        struct sandbox sandbox = {.state = i % 255 ? SANDBOX_RUNNING : SANDBOX_PAUSED};
        text_format(sandbox.name, sizeof(sandbox.name), "n%d", i);
        put_sandbox(&sandbox);
    }
    const unsigned paused = 1U << SANDBOX_PAUSED;
    expect_listed((struct sandbox_filter){.states = paused}, "n510 n255 n0 ");
    expect_listed((struct sandbox_filter){.states = paused, .limit = 2}, "n510 n255 ");
    expect_listed((struct sandbox_filter){.states = paused, .after_id = ""}, "n0 n255 n510 ");
    expect_listed((struct sandbox_filter){.states = paused, .ref = "sbx_0"}, "n510 n255 n0 ");
}

static bool sweep_at(int64_t now)
{
    bool more = false;
    assert_true(store_sweep(&tx, now, &more, &err));
    return more;
}

static int64_t count_rows(const char *statement)
{
    int64_t count = -1;
    assert_true(query_rows(&tx, statement, SQL_NO_VALUES, read_number, &count, &err));
    return count;
}

static void the_sweep_takes_only_what_has_expired(void **unused)
{
    (void)unused;
    const int64_t now = clock_wall_ms();
    struct sandbox live = {0};
    struct sandbox failed = {.forget_at = now};
    put_sandbox(&live);
    put_sandbox(&failed);
    json_auto_t *command = json_object();
    struct session session = {.id = "proc_1", .target = command, .expires_at = now};
    assert_true(store_put_session(&tx, &session, &err));
    assert_true(store_put_operation(&tx, &(struct operation){.id = "op_waiting"}, &err));
    assert_true(store_put_operation(&tx, &(struct operation){.completed_at = now}, &err));
    struct key_record key = {.expires_at = now};
    for (int i = 0; i <= SWEEP_BATCH; i++) {
        text_format(key.key, sizeof(key.key), "%d", i);
        assert_true(store_put_key(&tx, ORG, &key, &err));
    }
    assert_false(store_get_key(&tx, ORG, "0", &key, &err));

    assert_false(sweep_at(now - 1));
    assert_true(has_sandbox(failed.id));
    assert_int_equal(count_rows("SELECT count(*) FROM sessions"), 1);
    assert_true(sweep_at(now));
    assert_false(sweep_at(now));
    assert_int_equal(count_rows("SELECT count(*) FROM request_keys"), 0);
    assert_int_equal(count_rows("SELECT count(*) FROM sessions"), 0);
    assert_int_equal(count_rows("SELECT count(*) FROM operations"), 2);
    assert_false(sweep_at(now + OPERATION_KEPT_MS));
    assert_int_equal(count_rows("SELECT count(*) FROM operations WHERE id = 'op_waiting'"), 1);
    assert_int_equal(count_rows("SELECT count(*) FROM operations"), 1);
    assert_false(has_sandbox(failed.id));
    assert_true(has_sandbox(live.id));
}

static void a_failed_create_leaves_no_exposures(void **unused)
{
    (void)unused;
    struct sandbox sandboxes[] = {{.forget_at = 1}, {.forget_at = 1}, {.forget_at = 0}};
    for (size_t i = 0; i < COUNT_OF(sandboxes); i++) {
        put_sandbox(&sandboxes[i]);
        for (struct exposure each = {1}; each.port < EXPOSURES_MAX; each.port++)
            assert_true(store_put_exposure(&tx, sandboxes[i].id, &each, &err));
    }
    assert_true(sweep_at(1));
    assert_false(sweep_at(1));
    assert_int_equal(count_rows("SELECT count(*) FROM sandboxes"), 1);
    assert_int_equal(count_rows("SELECT count(*) FROM exposures"), EXPOSURES_MAX - 1);
}

static void keys_that_never_expire_go_with_their_organisation(void **unused)
{
    (void)unused;
    struct key_record key = {"key", .expires_at = INT64_MAX};
    assert_true(store_put_key(&tx, ORG, &key, &err));
    assert_true(store_put_key(&tx, "org_other", &key, &err));
    assert_true(store_delete_org(&tx, ORG, &err));
    assert_false(store_get_key(&tx, ORG, "key", &key, &err));
    assert_true(store_get_key(&tx, "org_other", "key", &key, &err));
}

static bool ignore_sandbox(void *context, const struct sandbox *sandbox)
{
    (void)context, (void)sandbox;
    return true;
}

static void ignore_operation(void *context, const struct operation *operation)
{
    (void)context, (void)operation;
}

static void add_history(int count)
{
    json_auto_t *command = json_object();
    for (int i = 0; i < count; i++) {
        struct sandbox sandbox = {.name = "common"};
        struct operation operation = {.org_id = ORG, .completed_at = clock_wall_ms()};
        struct session session = {.target = command, .expires_at = INT64_MAX};
        struct key_record key = {.expires_at = INT64_MAX};
        put_sandbox(&sandbox);
        id_new(operation.id, OPERATION_ID_PREFIX);
        id_new(session.id, COMMAND_ID_PREFIX);
        id_new(session.token_hash, "");
        id_new(key.key, "");
        assert_true(store_put_operation(&tx, &operation, &err) &&
                    store_put_session(&tx, &session, &err) && store_put_key(&tx, ORG, &key, &err));
    }
}

static int take_postgres_rows(void)
{
    static int64_t before;
    int64_t rows = -before;
    before = count_rows("SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
                        " WHERE relnamespace = 'public'::regnamespace");
    return (int)(rows + before);
}

/* Since the last call: the steps of SQLite's virtual machine, or the rows that PostgreSQL read. */
static int take_steps(void)
{
    if (database_server())
        return take_postgres_rows();
    int steps = 0;
    for (sqlite3_stmt *each = NULL; (each = sqlite3_next_stmt(connection, each));)
        steps += sqlite3_stmt_status(each, SQLITE_STMTSTATUS_VM_STEP, true);
    return steps;
}

static int steps_of_everyday_queries(void)
{
    struct sandbox sandbox = {.machine_id = "vm_1"};
    autosandbox struct sandbox found = {0};
    autosession struct session session = {0};
    struct operation operation;
    size_t backlog = 0;
    take_steps();
    put_sandbox(&sandbox);
    assert_true(store_list_sandboxes(&tx, "org_with_none", &(struct sandbox_filter){.limit = 3},
                                     ignore_sandbox, NULL, &err));
    const char *const refs[] = {NULL, "common", "sbx_0", sandbox.id, "no such name"};
    for (size_t i = 0; i < COUNT_OF(refs); i++)
        assert_true(store_list_sandboxes(&tx, ORG,
                                         &(struct sandbox_filter){.ref = refs[i], .limit = 3},
                                         ignore_sandbox, NULL, &err));
    assert_true(has_sandbox(sandbox.id) && store_get_sandbox_on(&tx, "vm_1", &found, &err) &&
                store_get_backlog(&tx, sandbox.id, &backlog, &operation, &err) &&
                store_list_unfinished(&tx, ignore_operation, NULL, &err) &&
                store_list_placed_sandboxes(&tx, NULL, ignore_sandbox, NULL, &err) &&
                store_delete_sandbox(&tx, &sandbox, &err));
    assert_false(store_get_operation(&tx, ORG, "op_1", &operation, &err) ||
                 store_get_key(&tx, ORG, "key", &(struct key_record){0}, &err) ||
                 store_get_session_by_token(&tx, "hash", &session, &err) ||
                 sweep_at(clock_wall_ms()));
    return take_steps();
}

static void queries_do_not_grow_with_the_tables(void **unused)
{
    (void)unused;
    if (database_server()) {
        add_history(1000);
        assert_true(query_script(&tx, "ANALYZE; SET plan_cache_mode = force_generic_plan", &err));
        assert_in_range(steps_of_everyday_queries(), 1, 200);
        return;
    }
    add_history(10);
    int few = steps_of_everyday_queries();
    add_history(1000);
    assert_in_range(steps_of_everyday_queries(), 1, few + few / 10);
}

static void the_log_has_room_set_aside_for_a_full_disk(void **unused)
{
    (void)unused;
    struct stat log;
    assert_int_equal(stat(DATABASE_FILE "-wal", &log), 0);
    assert_true((size_t)log.st_blocks * S_BLKSIZE >= (size_t)log.st_size + 8 * MIB);
}

#define store_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(what_is_committed_comes_back_and_the_rest_does_not),
        store_test(a_newer_schema_and_a_damaged_record_are_refused),
        store_test(lists_are_newest_first_and_find_by_name_or_id),
        store_test(the_sweep_takes_only_what_has_expired),
        store_test(a_failed_create_leaves_no_exposures),
        store_test(keys_that_never_expire_go_with_their_organisation),
        store_test(a_filter_looks_past_its_first_page),
        store_test(queries_do_not_grow_with_the_tables),
    };
    const struct CMUnitTest of_sqlite[] = {
        store_test(the_folders_above_may_be_out_of_reach),
        store_test(the_log_has_room_set_aside_for_a_full_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) +
           (database_server() ? 0 : cmocka_run_group_tests(of_sqlite, NULL, NULL));
}
