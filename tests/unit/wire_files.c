/* The host's file calls, against a guest that a child process plays. */
#include "unit.h"

#include "base/text.h"
#include "wire/files_call.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    HANG_GUARD_MS = 60000
};

static const struct file_place place = {"a"};
static struct buf script;
static int host = -1;
static pid_t guest;

static void say_info(const char *path)
{
    size_t start = wire_begin(&script, FILE_INFO);
    wire_put_text(&script, FILE_TAG_PATH, path);
    wire_end(&script, start);
}

static void say_ok(void)
{
    size_t start = wire_begin(&script, WIRE_OK);
    wire_put_number(&script, TAG_VERSION, AGENT_VERSION);
    wire_end(&script, start);
}

/* The guest sends its script, and only then takes all that comes. */
static void start_guest(void)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    host = ends[0];
    guest = fork();
    assert_true(guest >= 0);
    if (guest == 0) {
        struct error err;
        char ignored[4 * KIB];
        const struct wait wait = wait_for(HANG_GUARD_MS);
        bool open = io_write_all(ends[1], script.data, script.size, wait, &err);
        for (size_t got = 1; open && got;)
            open = io_read_some(ends[1], ignored, sizeof(ignored), &got, wait, &err);
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
}

static int tear_down(void **state)
{
    (void)state;
    if (guest > 0 && kill(guest, SIGKILL) == 0)
        waitpid(guest, NULL, 0);
    guest = 0;
    fd_drop(&host);
    buf_free(&script);
    return 0;
}

static void count_entry(void *count, const struct file_info *info)
{
    (void)info;
    ++*(size_t *)count;
}

static void an_upload_waits_for_a_guest_that_is_busy(void **state)
{
    (void)state;
    static const uint8_t contents[4 * MIB];
    /* More than the host reads at once, so that some arrive while it sends. */
    wire_put_empty(&script, FILE_OPENED);
    for (int i = 0; i < 100000; i++)
        wire_put_empty(&script, FILE_BUSY);
    start_guest();
    struct error err;
    const struct wait wait = wait_for(HANG_GUARD_MS);
    autoupload struct upload upload = {0};
    assert_true(
        upload_begin(host, &place, &(struct upload_request){.tar = true}, &upload, wait, &err));
    assert_true(upload_write(&upload, (struct slice){contents, sizeof(contents)}, wait, &err));
}

static void the_end_of_an_upload_waits_for_it_too(void **state)
{
    (void)state;
    wire_put_empty(&script, FILE_OPENED);
    wire_put_empty(&script, FILE_BUSY);
    wire_put_empty(&script, FILE_BUSY);
    say_info("/a");
    say_ok();
    start_guest();
    struct error err;
    size_t count = 0;
    const struct wait wait = wait_for(HANG_GUARD_MS);
    autoupload struct upload upload = {0};
    assert_true(
        upload_begin(host, &place, &(struct upload_request){.tar = true}, &upload, wait, &err));
    assert_true(upload_finish(&upload, &(struct file_visitor){count_entry, &count}, wait, &err));
    assert_int_equal(count, 1);
}

/* Each read ends within a frame, so the inbox is never empty and the socket never dry. */
static enum error_kind end_of_flood(struct wait wait)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    autobuf struct buf busy = {0};
    wire_put_empty(&busy, FILE_BUSY);
    wire_put_empty(&busy, FILE_BUSY);
    autoinbox struct wire_inbox inbox = {0};
    buf_append(&inbox.bytes, busy.data, 1);
    const size_t size = busy.size / 2;
    assert_int_equal(write(theirs, busy.data + 1, size), size);
    struct wire_message message;
    struct error err;
    return files_receive(ours, &inbox, &message, wait, &err) ? ERR_NONE : err.kind;
}

static void a_flood_cannot_outlast_a_wait(void **state)
{
    (void)state;
    autoclose int cancel = -1;
    assert_true(event_open(&cancel, &(struct error){0}));
    assert_int_equal(end_of_flood(wait_until_canceled(cancel)), ERR_NONE);
    event_raise(cancel);
    assert_int_equal(end_of_flood(wait_until_canceled(cancel)), ERR_CANCELED);
    assert_int_equal(end_of_flood(wait_for(-1)), ERR_TIMEOUT);
}

static bool list_20_mib(size_t limit, size_t *count, struct error *err)
{
    autofree char *path = must_format("/%4000s", "");
    while (script.size < 20 * MIB)
        say_info(path);
    say_ok();
    start_guest();
    return guest_list(host, &place, 1, limit, &(struct file_visitor){count_entry, count},
                      wait_for(HANG_GUARD_MS), err);
}

static void a_listing_may_be_as_large_as_its_limit_suggests(void **state)
{
    struct error err;
    size_t count = 0;
    assert_true(list_20_mib(1000000, &count, &err));
    assert_true(count > 5000);
    tear_down(state);
    assert_false(list_20_mib(10000, &count, &err));
    assert_int_equal(err.sys, E2BIG);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(an_upload_waits_for_a_guest_that_is_busy),
        TEST(the_end_of_an_upload_waits_for_it_too),
        TEST(a_flood_cannot_outlast_a_wait),
        TEST(a_listing_may_be_as_large_as_its_limit_suggests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
