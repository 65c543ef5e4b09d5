/* What the CLI does with its standard streams and its signals. */
#include "unit.h"

#include "base/text.h"
#include "cli/input.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "gateway/path.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

enum {
    WAIT_MS = 60 * 1000
};

/* Puts a new file in the place of `fd`, and returns what was there. */
static int divert(int fd)
{
    autoclose int file = memfd_create("stream", 0);
    int before = dup(fd);
    assert_int_equal(dup2(file, fd), fd);
    return before;
}

static void long_lines_and_cells_are_printed_whole(void **state)
{
    (void)state;
    char path[PATH_MAX_PREFIX + 1] = "", printed[4 * PATH_MAX_PREFIX] = "";
    memset(path, 'a', PATH_MAX_PREFIX);
    autofree char *rule = must_format("%s\033 for GET", path);
    autonames struct names cells = {0};
    names_add(&cells, "allow");
    names_add(&cells, rule);

    fflush(stdout);
    autoclose int before = divert(STDOUT_FILENO);
    output_line(rule);
    output_table(&cells, 2);
    fflush(stdout);
    IGNORE(pread(STDOUT_FILENO, printed, sizeof(printed) - 1, 0));
    dup2(before, STDOUT_FILENO);

    autofree char *expected = must_format("%s? for GET\nallow   %s? for GET\n", path, path);
    assert_string_equal(printed, expected);
}

static void expect_password(const char *piped, size_t size, const char *outcome)
{
    json_auto_t *password = NULL;
    struct error err = {0};
    autoclose int before = divert(STDIN_FILENO);
    assert_int_equal(pwrite(STDIN_FILENO, piped, size, 0), size);
    bool ok = read_hidden_string("", "password", KIB, &password, &err);
    dup2(before, STDIN_FILENO);
    assert_string_equal(ok ? json_string_value(password) : err.text, outcome);
}

#define EXPECT_PASSWORD(piped, outcome) expect_password(piped, sizeof(piped) - 1, outcome)

static void a_piped_password_is_taken_whole_or_refused(void **state)
{
    (void)state;
    EXPECT_PASSWORD("\xef\xbb\xbf two words \r\n", " two words ");
    EXPECT_PASSWORD("\xff\xfep\0w\0\n\0", "pw");
    EXPECT_PASSWORD("p\0w\0\n\0", "the password is not UTF-8");
    EXPECT_PASSWORD("\r\n", "the password is empty; it is read from standard input");
}

static void a_signal_waits_through_a_second_catch(void **state)
{
    (void)state;
    struct error err = {0};
    assert_true(interrupts_catch(&err));
    raise(SIGTERM);
    assert_true(interrupts_catch(&err));
    assert_int_equal(interrupts_take(), SIGTERM);
}

static void an_earlier_signal_cancels_nothing_once_they_are_ignored(void **state)
{
    (void)state;
    struct error err = {0};
    assert_true(interrupts_catch(&err));
    raise(SIGTERM);
    assert_false(wait_sleep(0, wait_interruptibly(WAIT_MS), &err));
    assert_int_equal(err.kind, ERR_CANCELED);
    interrupts_ignore();
    assert_true(wait_sleep(0, wait_interruptibly(WAIT_MS), &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_lines_and_cells_are_printed_whole),
        cmocka_unit_test(a_piped_password_is_taken_whole_or_refused),
        cmocka_unit_test(a_signal_waits_through_a_second_catch),
        cmocka_unit_test(an_earlier_signal_cancels_nothing_once_they_are_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
