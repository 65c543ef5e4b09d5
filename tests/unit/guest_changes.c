#include "unit.h"

#include "base/text.h"
#include "guest/change_log.h"
#include "guest/globs.h"
#include "wire/watches_decode.h"

static void globs_match_as_people_expect(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *path;
        bool matches;
    } cases[] = {
        {"*.py", "a.py", true},
        {"*.py", "a/b/.c.py", true},
        {"*.py", "a.pyc", false},
        {"build", "a/build/b", true},
        {"build/", "a/build/b", true},
        {"build", "rebuild/b", false},
        {"/build", "a/build/b", false},
        {"./build", "build/b", true},
        {"src/*.c", "src/a.c", true},
        {"src/*.c", "src/x/a.c", false},
        {"src/*.c", "x/src/a.c", false},
        {"src/**/*.c", "src/a.c", true},
        {"src/**", "src/x/y", true},
        {"**/a/b", "a/a/x/a/b", true},
        {"**/a/b", "a/x/b", false},
        {"*.{js,ts}", "a/b.ts", true},
        {"*.{js,ts}", "b.tsx", false},
        {"*(1).txt", "copy (1).txt", true},
        {"a{b", "a{b", true},
        {"[a-c]?", "bx", true},
        {"\\*", "a", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autoglobs struct globs globs = {0};
        globs_add(&globs, cases[i].pattern);
        if (globs_match(&globs, cases[i].path) != cases[i].matches) {
            print_error("%s against %s\n", cases[i].pattern, cases[i].path);
            fail_test();
        }
    }
}

struct listing {
    size_t count;
    uint32_t last_types;
    struct change_status status;
};

static struct listing list(struct change_log *log, int64_t after_ns)
{
    autobuf struct buf frames = {0};
    change_log_put_changes(log, after_ns, &frames);
    assert_true(frames.size <= CHANGES_MAX_SIZE);
    size_t start = wire_begin(&frames, WIRE_OK);
    wire_put_number(&frames, TAG_VERSION, AGENT_VERSION);
    change_log_put_status(log, after_ns, 0, &frames);
    wire_end(&frames, start);

    struct listing listing = {0};
    struct wire_message message;
    struct error err;
    for (size_t at = 0, used = 0;; at += used, listing.count++) {
        assert_true(
            wire_parse((struct slice){frames.data + at, frames.size - at}, &message, &used, &err));
        if (message.type != AGENT_CHANGE)
            break;
        struct file_change change;
        assert_true(watch_decode_change(&message, &change, &err));
        listing.last_types = change.types;
    }
    assert_true(watch_decode_status(&message, &listing.status, &err));
    return listing;
}

static void a_cursor_holds_when_the_clock_steps_back(void **state)
{
    (void)state;
    const char *root = "/";
    struct change_log log = change_log_start(1000);
    change_log_add(&log, root, "a", FILE_EVENT_CREATED, 2000);
    change_log_add(&log, root, "b", FILE_EVENT_CREATED, 2000);
    int64_t cursor = list(&log, 0).status.cursor_ns;
    change_log_add(&log, root, "a", FILE_EVENT_CHMOD, 5);
    struct listing since = list(&log, cursor), all = list(&log, 0);
    assert_int_equal(since.count, 1);
    assert_int_equal(since.last_types, 1 << FILE_EVENT_CHMOD);
    assert_int_equal(all.count, 2);
    assert_int_equal(all.last_types, 1 << FILE_EVENT_CHMOD | 1 << FILE_EVENT_CREATED);
    change_log_free(&log);
}

static void only_who_missed_something_hears_of_an_overflow(void **state)
{
    (void)state;
    const char *root = "/";
    for (int width = 8; width <= 1024; width *= 128) {
        struct change_log log = change_log_start(1);
        int64_t cursor = 0;
        for (int i = 0; i < CHANGES_MAX + 1; i++) {
            autofree char *name = must_format("%0*d", width, i);
            if (i == CHANGES_MAX)
                cursor = list(&log, 0).status.cursor_ns;
            change_log_add(&log, root, name, FILE_EVENT_CREATED, 1);
        }
        struct listing all = list(&log, 0), since = list(&log, cursor);
        assert_in_range(all.count, CHANGES_MAX / 3, CHANGES_MAX);
        assert_true(all.status.overflowed && !since.status.overflowed);
        assert_true(all.status.retained_since_ns > all.status.observed_since_ns);
        assert_int_equal(since.count, 1);
        change_log_free(&log);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs_match_as_people_expect),
        cmocka_unit_test(a_cursor_holds_when_the_clock_steps_back),
        cmocka_unit_test(only_who_missed_something_hears_of_an_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
