#include "fuzz.h"

#include "api/data/frame.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autoframe struct frame frame = {0};
    struct error err = {0};
    if (frame_parse((struct slice){data, size}, &frame, &err) &&
        (frame.type >= FRAME_UNKNOWN || frame.seq < 0 || frame.data.size > size))
        abort();
    return 0;
}
