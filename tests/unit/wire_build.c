/* The host's build calls, against a guest whose whole answer is waiting. */
#include "unit.h"

#include "base/text.h"
#include "wire/build.h"
#include "wire/build_messages.h"

#include <sys/mman.h>
#include <sys/socket.h>

static struct buf script;
static int ends[2] = {-1, -1}, file = -1;
static struct error err;

static void say_chunk(const char *text)
{
    size_t start = wire_begin(&script, FILE_CHUNK);
    wire_put_number(&script, FILE_TAG_SIZE, strlen(text));
    wire_end(&script, start);
    buf_append_text(&script, text);
}

static void say_ok(void)
{
    size_t start = wire_begin(&script, WIRE_OK);
    wire_put_number(&script, TAG_VERSION, AGENT_VERSION);
    wire_end(&script, start);
}

static int tear_down(void **state)
{
    (void)state;
    fd_drop(&ends[0]);
    fd_drop(&ends[1]);
    fd_drop(&file);
    buf_free(&script);
    return 0;
}

static int connect_to_script(void)
{
    fd_drop(&ends[0]);
    fd_drop(&ends[1]);
    fd_drop(&file);
    file = memfd_create("file", 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    assert_int_equal(write(ends[1], script.data, script.size), script.size);
    assert_int_equal(shutdown(ends[1], SHUT_WR), 0);
    return ends[0];
}

static bool take_layer(uint64_t max_size)
{
    const int fd = connect_to_script();
    return guest_take_layer(fd, file, max_size, wait_until_canceled(-1), &err);
}

static void a_layer_is_kept_whole_up_to_its_limit(void **state)
{
    (void)state;
    wire_put_empty(&script, FILE_BUSY);
    say_chunk("abc");
    wire_put_empty(&script, FILE_BUSY);
    say_chunk("de");
    assert_false(take_layer(5));
    assert_int_equal(err.kind, ERR_CLOSED);

    say_ok();
    assert_true(take_layer(5));
    char kept[8] = "";
    assert_int_equal(pread(file, kept, sizeof(kept) - 1, 0), 5);
    assert_string_equal(kept, "abcde");

    assert_false(take_layer(4));
    assert_int_equal(err.kind, ERR_LIMIT);
    assert_true(lseek(file, 0, SEEK_END) <= 4);

    assert_false(guest_take_layer(connect_to_script(), -1, 5, wait_until_canceled(-1), &err));
    assert_int_equal(err.kind, ERR_PROTOCOL);
}

static void a_copy_must_be_invited(void **state)
{
    (void)state;
    const struct copy_request request = {"/dest", .name = "name"};
    say_ok();
    const int fd = connect_to_script();
    assert_false(guest_copy(fd, &request, file, wait_until_canceled(-1), &err));
    assert_int_equal(err.kind, ERR_PROTOCOL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_layer_is_kept_whole_up_to_its_limit, tear_down),
        cmocka_unit_test_teardown(a_copy_must_be_invited, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
