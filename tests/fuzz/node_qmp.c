/* What a warden reads from QEMU, which its guest may have taken over. */
#include "fuzz.h"

#include "node/vmm/qmp.h"

#include <sys/socket.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    IGNORE(write(theirs, data, size));
    shutdown(theirs, SHUT_WR);

    struct vm vm = {.control = ours};
    struct wait wait = wait_for(10000);
    struct error err;
    json_auto_t *result = NULL;
    IGNORE(qmp_open(&vm, wait, &err) && qmp_call(&vm, "stop", NULL, &result, wait, &err) &&
           qmp_await_migration(&vm, wait, &err));
    buf_free(&vm.inbox);
    return 0;
}
