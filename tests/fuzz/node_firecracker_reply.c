/* What a warden reads from Firecracker, which its guest may have taken over. */
#include "fuzz.h"

#include "node/vmm/firecracker_api.h"

#include <sys/socket.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    autoclose int ours = ends[0];
    IGNORE(write(ends[1], data, size));
    close(ends[1]);
    struct error err;
    IGNORE(firecracker_read_reply(ours, wait_for(10000), &err));
    return 0;
}
