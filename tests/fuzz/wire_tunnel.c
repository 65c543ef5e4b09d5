/* An agent's answer to a request for a tunnel, with the port's first bytes right behind it. */
#include "fuzz.h"

#include "wire/tunnel.h"

#include <sys/socket.h>

enum {
    INPUT_MAX_SIZE = 16 * KIB,
    WAIT_MS = 5 * 1000,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    size = MIN_OF(size, (size_t)INPUT_MAX_SIZE);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    autoclose int host = ends[0];
    autoclose int guest = ends[1];
    if (write(guest, data, size) != (ssize_t)size || shutdown(guest, SHUT_WR) < 0)
        abort();

    struct error err;
    if (!tunnel_open(host, 80, wait_for(WAIT_MS), &err)) {
        if (err.kind == ERR_TIMEOUT || err.kind == ERR_CANCELED)
            abort();
        return 0;
    }
    struct wire_message reply;
    size_t used = 0;
    uint8_t rest[INPUT_MAX_SIZE];
    if (!wire_parse((struct slice){data, size}, &reply, &used, &err) ||
        read(host, rest, sizeof(rest)) != (ssize_t)(size - used))
        abort();
    return 0;
}
