/* The input is all that a guest sends. Each build call reads it, and keeps its promises. */
#include "fake_guest.h"
#include "fuzz.h"

#include "wire/build.h"

#include <sys/mman.h>

enum {
    LAYER_MAX_SIZE = 16,
};

static bool take_layer(int fd, struct wait wait, struct error *err)
{
    autoclose int file = memfd_create("layer", 0);
    bool taken = guest_take_layer(fd, file, LAYER_MAX_SIZE, wait, err);
    require(lseek(file, 0, SEEK_END) <= LAYER_MAX_SIZE);
    return taken;
}

static bool note_only(int fd, struct wait wait, struct error *err)
{
    return guest_take_layer(fd, -1, LAYER_MAX_SIZE, wait, err);
}

static bool copy(int fd, struct wait wait, struct error *err)
{
    autoclose int file = memfd_create("contents", 0);
    require(write(file, "c", 1) == 1);
    return guest_copy(fd, &(struct copy_request){"/a", .name = "b"}, file, wait, err);
}

static bool make_workdir(int fd, struct wait wait, struct error *err)
{
    return guest_make_workdir(fd, "/a", NULL, wait, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static host_call *const calls[] = {take_layer, note_only, copy, make_workdir,
                                       guest_end_workload};
    answer_and_hang_up(calls, COUNT_OF(calls), (struct slice){data, size});
    answer_and_fall_silent(copy, (struct slice){data, size});
    return 0;
}
