#include "members.h"

#include "store/postgres_pool.h"

static int64_t number_in(struct transaction *tx, const char *statement)
{
    int64_t number = -1;
    assert_true(query_rows(tx, statement, SQL_NO_VALUES, read_number, &number, &err));
    return number;
}

static int64_t number_of(const char *statement)
{
    autorollback struct transaction tx = {0};
    assert_true(store_begin(near, ACCESS_READ, &tx, &err));
    return number_in(&tx, statement);
}

static void apply(struct store *store, const char *script)
{
    autorollback struct transaction tx = {0};
    assert_true(store_begin(store, ACCESS_PROMISE, &tx, &err) && query_script(&tx, script, &err) &&
                store_commit(&tx, &err));
}

#define ADD_ORGS                                                                                   \
    "INSERT INTO orgs (id, name, sandbox_count, created_at)"                                       \
    " VALUES ('a', 'a', 0, 0), ('b', 'B', 0, 0), ('~', '~', 0, 0)"
#define COUNT "SELECT sum(sandbox_count) FROM orgs"
#define INCREMENT "UPDATE orgs SET sandbox_count = sandbox_count + 1 WHERE id = 'a'"

static void text_is_bytes_and_numbers_are_numbers(void **unused)
{
    (void)unused;
    apply(near, ADD_ORGS);
    assert_int_equal(number_of("SELECT 'a' < 'B'"), 1);
    assert_int_equal(number_of("SELECT min(name) = 'B' AND max(name) = '~' FROM orgs"), 1);
    assert_int_equal(number_of("SELECT count(*) FROM information_schema.columns"
                               " WHERE table_schema = current_schema AND data_type = 'text'"
                               " AND collation_name IS DISTINCT FROM 'C'"),
                     0);
    assert_int_equal(number_of("SELECT sum(-9223372036854775807)"), -INT64_MAX);

    char id[ID_SIZE];
    autorollback struct transaction tx = {0};
    assert_true(store_begin(near, ACCESS_READ, &tx, &err) &&
                query_one(&tx, "SELECT $2 || '~'",
                          SQL_VALUES(SQL_NUMBER(1), SQL_TEXT("\xc3\xa9\xff\xc3")), read_id, id, "",
                          &err));
    assert_string_equal(id, "\xc3\xa9\x1a\x1a~");
}

static void no_error_repeats_a_password(void **unused)
{
    (void)unused;
    static const char *const logins[] = {"u:hush", "u:x@hush", "u:hush/x", "u:hush%zz",
                                         "u:1/?hush"};
    for (size_t i = 0; i < COUNT_OF(logins); i++) {
        autofree char *url = must_format("PostgreSQL://%s@%%2Fnonexistent/d\r\n", logins[i]);
        struct store *store = NULL;
        assert_false(store_open(url, &store, &err));
        assert_int_equal(err.kind, i ? ERR_INVALID : ERR_UNAVAILABLE);
        assert_null(strstr(err.text, "hush"));
    }
}

static void *open_and_close(void *failures)
{
    struct store *store = NULL;
    *(atomic_int *)failures += !store_open(test_database, &store, &(struct error){0});
    store_close(store);
    return NULL;
}

static void run_together(size_t count, void *(*run)(void *))
{
    pthread_t threads[4 * POOL_SIZE];
    atomic_int failures = 0;
    for (size_t i = 0; i < count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run, &failures), 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(failures, 0);
}

static void members_that_start_together_migrate_once(void **unused)
{
    (void)unused;
    int64_t versions = number_of("SELECT count(*) FROM migrations");
    apply(near, "DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    run_together(6, open_and_close);
    assert_int_equal(number_of("SELECT count(*) FROM migrations"), versions);
}

enum {
    WRITERS = 3 * POOL_SIZE,
    WRITES_EACH = 4
};

static void *read_and_write(void *failures)
{
    static atomic_int turn;
    for (int i = 0; i < WRITES_EACH; i++) {
        int mine = turn++;
        struct store *store = mine % 2 ? near : far;
        struct error why;
        int64_t count = 0;
        autorollback struct transaction tx = {0};
        *(atomic_int *)failures +=
            !((mine % 3 ? store_begin_for(store, ACCESS_NOTE, "a", &tx, &why)
                        : store_begin(store, ACCESS_NOTE, &tx, &why)) &&
              query_rows(&tx, COUNT, SQL_NO_VALUES, read_number, &count, &why) &&
              query_run(&tx, "UPDATE orgs SET sandbox_count = $1 WHERE id = 'a'",
                        SQL_VALUES(SQL_NUMBER(count + 1)), &why) &&
              store_commit(&tx, &why));
    }
    return NULL;
}

static void writers_that_could_conflict_are_serial(void **unused)
{
    (void)unused;
    apply(near, ADD_ORGS);
    run_together(WRITERS, read_and_write);
    assert_int_equal(number_of(COUNT), WRITERS * WRITES_EACH);
}

static void others_run_side_by_side_and_a_reader_sees_one_moment(void **unused)
{
    (void)unused;
    apply(near, ADD_ORGS);
    autorollback struct transaction a = {0};
    autorollback struct transaction b = {0};
    autorollback struct transaction none = {0};
    autorollback struct transaction reader = {0};
    assert_true(store_begin_for(near, ACCESS_PROMISE, "a", &a, &err) &&
                store_begin_for(near, ACCESS_NOTE, "b", &b, &err) &&
                store_begin_for(far, ACCESS_NOTE, "", &none, &err) &&
                store_begin(near, ACCESS_READ, &reader, &err));
    static const char is_synchronous[] = "SELECT current_setting('synchronous_commit') <> 'off'";
    assert_true(number_in(&a, is_synchronous) && !number_in(&b, is_synchronous));
    assert_int_equal(number_in(&reader, COUNT), 0);
    assert_true(query_script(&a, INCREMENT, &err) && store_commit(&a, &err));
    assert_int_equal(number_in(&reader, COUNT), 0);
    assert_int_equal(number_in(&b, COUNT), 1);
}

static void a_failed_statement_fails_the_commit(void **unused)
{
    (void)unused;
    apply(near, ADD_ORGS);
    autorollback struct transaction tx = {0};
    assert_true(store_begin(near, ACCESS_PROMISE, &tx, &err) && query_script(&tx, INCREMENT, &err));
    assert_false(query_run(&tx, ADD_ORGS, SQL_NO_VALUES, &err));
    assert_false(store_commit(&tx, &err));
    assert_non_null(strstr(err.text, "duplicate key"));
    store_rollback(&tx);
    apply(near, INCREMENT);
    assert_int_equal(number_of(COUNT), 1);
}

static void an_outage_is_unavailable_and_leaves_no_trace(void **unused)
{
    (void)unused;
    apply(far, ADD_ORGS);
    relay_do(RELAY_CUT);
    relay_do(RELAY_MEND);
    apply(far, INCREMENT);

    autorollback struct transaction tx = {0};
    assert_true(store_begin(far, ACCESS_PROMISE, &tx, &err) && query_script(&tx, INCREMENT, &err));
    relay_do(RELAY_CUT);
    assert_false(store_commit(&tx, &err));
    assert_int_equal(err.kind, ERR_UNAVAILABLE);
    store_rollback(&tx);
    assert_false(store_begin(far, ACCESS_READ, &tx, &err));
    assert_int_equal(err.kind, ERR_UNAVAILABLE);
    assert_null(strstr(err.text, relay.folder));
    relay_do(RELAY_MEND);
    apply(far, INCREMENT);
    assert_int_equal(number_of(COUNT), 2);
}

static void a_member_that_falls_silent_loses_its_locks(void **unused)
{
    (void)unused;
    apply(near, ADD_ORGS);
    autorollback struct transaction tx = {0};
    assert_true(store_begin(far, ACCESS_PROMISE, &tx, &err) && query_script(&tx, INCREMENT, &err));
    apply(near, INCREMENT);
    assert_false(store_commit(&tx, &err));
    assert_int_equal(err.kind, ERR_UNAVAILABLE);
    assert_int_equal(number_of(COUNT), 1);
}

static void *write_as_worker(void *why)
{
    autorollback struct transaction tx = {0};
    IGNORE(store_begin_for(far, ACCESS_NOTE, "", &tx, why));
    return NULL;
}

static void the_fence_stops_even_a_writer_that_was_waiting(void **unused)
{
    (void)unused;
    autoclose int fenced = -1;
    assert_true(event_open(&fenced, &err));
    apply(near, ADD_ORGS "; INSERT INTO workers (id, generation, name, address, state, drain,"
                         " renewals, lease_ms, joined_at, renewed_at, report)"
                         " VALUES ('w', 1, '', '', '', '', 0, 0, 0, 0, '')");
    store_set_fence(far, "w", 1, fenced);
    apply(far, INCREMENT);
    assert_false(wait_fd(fenced, POLLIN, wait_for(0), &err));

    autorollback struct transaction tx = {0};
    struct error why = {0};
    pthread_t writer;
    assert_true(store_begin(near, ACCESS_PROMISE, &tx, &err));
    assert_int_equal(pthread_create(&writer, NULL, write_as_worker, &why), 0);
    EVENTUALLY(number_in(&tx, "SELECT count(*) FROM pg_locks l, pg_database d WHERE NOT granted"
                              " AND l.database = d.oid AND datname = current_database()"));
    assert_true(query_script(&tx, "UPDATE workers SET generation = 2", &err) &&
                store_commit(&tx, &err));
    pthread_join(writer, NULL);
    assert_int_equal(why.kind, ERR_CANCELED);
    assert_true(wait_fd(fenced, POLLIN, wait_for(0), &err));
    assert_true(store_begin(far, ACCESS_READ, &tx, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        members_test(text_is_bytes_and_numbers_are_numbers),
        members_test(no_error_repeats_a_password),
        members_test(members_that_start_together_migrate_once),
        members_test(writers_that_could_conflict_are_serial),
        members_test(others_run_side_by_side_and_a_reader_sees_one_moment),
        members_test(a_failed_statement_fails_the_commit),
        members_test(an_outage_is_unavailable_and_leaves_no_trace),
        members_test(a_member_that_falls_silent_loses_its_locks),
        members_test(the_fence_stops_even_a_writer_that_was_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
