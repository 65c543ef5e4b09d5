/* The input is all that a guest sends. Each build call reads it, and keeps its promises. */
#include "fuzz.h"

#include "wire/build.h"

#include <sys/mman.h>
#include <sys/socket.h>

enum {
    INPUT_MAX_SIZE = 64 * KIB, /* fits a socket's buffer */
    LAYER_MAX_SIZE = 16,
    CALL_COUNT = 4,
};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static bool call(int which, int fd, int file, struct wait wait, struct error *err)
{
    switch (which) {
    case 0:
        return guest_take_layer(fd, file, LAYER_MAX_SIZE, wait, err);
    case 1:
        return guest_take_layer(fd, -1, LAYER_MAX_SIZE, wait, err);
    case 2:
        return guest_copy(fd, &(struct copy_request){"/a", .name = "b"}, file, wait, err);
    default:
        return guest_end_workload(fd, wait, err);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size = MIN_OF(size, (size_t)INPUT_MAX_SIZE);
    autoclose int file = memfd_create("layer", 0);
    for (int which = 0; which < CALL_COUNT; which++) {
        int ends[2];
        require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
        autoclose int host = ends[0];
        autoclose int guest = ends[1];
        require(write(guest, data, size) == (ssize_t)size && shutdown(guest, SHUT_WR) == 0);
        struct error err;
        require(call(which, host, file, wait_until_canceled(-1), &err) ||
                (err.kind != ERR_NONE && err.kind != ERR_TIMEOUT && err.kind != ERR_CANCELED));
        require(lseek(file, 0, SEEK_END) <= LAYER_MAX_SIZE);
    }
    return 0;
}
