#include "unit.h"

#include "base/text.h"
#include "gateway/answers.h"
#include "gateway/decisions.h"

#include <sys/mman.h>

static json_t *read_after(int fd, uint64_t after, size_t limit)
{
    json_t *entries = NULL;
    struct error err = {0};
    assert_true(decisions_read(fd, after, limit, &entries, &err));
    return entries;
}

static json_int_t seq_at(const json_t *entries, size_t index)
{
    return json_integer_value(json_object_get(json_array_get(entries, index), "seq"));
}

static void entries_outlive_their_writer_and_damage(void **state)
{
    (void)state;
    autoclose int fd = memfd_create("log", 0);
    json_auto_t *none = read_after(fd, 0, 10);
    assert_int_equal(json_array_size(none), 0);
    for (int i = 0; i < 4; i++) {
        struct decision_log *log = decisions_open(fd);
        decisions_write(log, &(struct decision){true, PROTOCOL_HTTPS, "a.test", "192.0.2.1", 443,
                                                "GET", "/x\x1b[2J?key=1", "allow", "rule"});
        decisions_close(log);
    }
    assert_int_equal(pwrite(fd, "!", 1, 2 * DECISION_SLOT_SIZE + 100), 1);
    json_auto_t *entries = read_after(fd, 1, 1);
    assert_int_equal(decisions_last(fd), 4);
    assert_int_equal(json_array_size(entries), 1);
    assert_int_equal(seq_at(entries, 0), 3);
    const json_t *entry = json_array_get(entries, 0);
    assert_string_equal(json_text_at(entry, "protocol"), "https");
    assert_string_equal(json_text_at(entry, "credential_rule"), "rule");
    assert_true(text_starts(json_text_at(entry, "path"), "/x"));
    assert_null(strpbrk(json_text_at(entry, "path"), "\x1b="));
}

static void the_longest_entry_fits_its_slot(void **state)
{
    (void)state;
    autoclose int fd = memfd_create("log", 0);
    autofree char *text = must_format("%04000d", 0);
    struct decision_log *log = decisions_open(fd);
    decisions_write(
        log, &(struct decision){false, PROTOCOL_HTTP, text, text, 1, text, text, text, text});
    decisions_close(log);
    json_auto_t *entries = read_after(fd, 0, 1);
    assert_true(json_is_true(json_object_get(json_array_get(entries, 0), "path_truncated")));
    assert_true(strlen(json_text_at(json_array_get(entries, 0), "path")) >= 100);
}

static void a_flood_erases_only_itself(void **state)
{
    (void)state;
    autoclose int fd = memfd_create("log", 0);
    struct decision_log *log = decisions_open(fd);
    decisions_write(log, &(struct decision){.protocol = PROTOCOL_TLS, .host = "rare.test"});
    for (int i = 0; i < 2 * DECISIONS_MAX_ENTRIES; i++) {
        autofree char *host = must_format("%d.flood.test", i);
        decisions_write(log, &(struct decision){.protocol = PROTOCOL_DNS, .host = host});
        decisions_write(log, &(struct decision){.protocol = PROTOCOL_TLS, .host = "flood.test"});
    }
    decisions_close(log);
    json_auto_t *entries = read_after(fd, 0, SIZE_MAX);
    assert_int_equal(json_array_size(entries), DECISIONS_MAX_ENTRIES);
    assert_string_equal(json_text_at(json_array_get(entries, 0), "host"), "rare.test");
    assert_int_equal(seq_at(entries, DECISIONS_MAX_ENTRIES - 1), 1 + 4 * DECISIONS_MAX_ENTRIES);
    assert_true(lseek(fd, 0, SEEK_END) <= DECISIONS_SIZE);
}

static void a_new_writer_of_a_full_log_erases_the_oldest(void **state)
{
    (void)state;
    enum {
        TURNS = 5,
        PER_TURN = DECISIONS_MAX_ENTRIES / 3
    };
    autoclose int fd = memfd_create("log", 0);
    for (int turn = 0; turn < TURNS; turn++) {
        struct decision_log *log = decisions_open(fd);
        for (int i = 0; i < PER_TURN; i++)
            decisions_write(log, &(struct decision){.protocol = PROTOCOL_TLS, .host = "a.test"});
        decisions_close(log);
    }
    json_auto_t *entries = read_after(fd, 0, SIZE_MAX);
    assert_int_equal(json_array_size(entries), DECISIONS_MAX_ENTRIES);
    assert_int_equal(seq_at(entries, 0), TURNS * PER_TURN - DECISIONS_MAX_ENTRIES + 1);
}

static void answers_outlive_their_gateway_but_not_as_a_cache(void **state)
{
    (void)state;
    autoclose int fd = memfd_create("log", 0);
    struct resolution given = {{address_from_ipv4((uint8_t[]){192, 0, 2, 1})}, 1, 60}, cached;
    struct answers *answers = answers_open(fd, DECISIONS_SIZE);
    answers_add(answers, "db.test", &given);
    struct address stand_in = answers_add_stand_in(answers, "far.test");
    assert_true(answers_cached(answers, "db.test", &cached));
    assert_false(answers_cached(answers, "far.test", &cached));
    answers_close(answers);

    answers = answers_open(fd, DECISIONS_SIZE);
    struct answered_name names[ANSWERS_MAX_NAMES];
    assert_int_equal(answers_names(answers, &given.address[0], names), 1);
    assert_string_equal(names[0].name, "db.test");
    assert_true(names[0].still_there);
    assert_false(answers_cached(answers, "db.test", &cached));
    assert_true(answers_is_stand_in(answers, &stand_in));
    assert_non_null(address_blocked(&stand_in));
    answers_close(answers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_outlive_their_writer_and_damage),
        cmocka_unit_test(the_longest_entry_fits_its_slot),
        cmocka_unit_test(a_flood_erases_only_itself),
        cmocka_unit_test(a_new_writer_of_a_full_log_erases_the_oldest),
        cmocka_unit_test(answers_outlive_their_gateway_but_not_as_a_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
