#include "unit.h"

#include "base/text.h"
#include "node/vmm/firecracker_api.h"

#include <sys/socket.h>

static enum error_kind kind_of_refusal(const char *reason)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    autofree char *body = must_format("{\"fault_message\":\"%s\"}", reason);
    autofree char *reply =
        must_format("HTTP/1.1 400 \r\nContent-Length: %zu\r\n\r\n%s", strlen(body), body);
    assert_int_equal(write(theirs, reply, strlen(reply)), strlen(reply));
    struct error err = {0};
    assert_false(firecracker_read_reply(ours, wait_for(30000), &err));
    assert_string_equal(err.text, reason);
    return err.kind;
}

static void a_full_disk_is_told_from_other_refusals(void **unused)
{
    (void)unused;
    assert_int_equal(kind_of_refusal("No space left on device (os error 28)"), ERR_NO_SPACE);
    assert_int_equal(kind_of_refusal("No such file or directory (os error 2)"), ERR_SYSTEM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_disk_is_told_from_other_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
