/* The input is what a snapshot decompresses to, so that the fuzzer need not forge checksums. */
#include "fuzz.h"

#include "base/file.h"
#include "node/snapshot.h"

#include <string.h>
#include <sys/mman.h>

enum {
    MEMORY_SIZE = 256
};

static bool apply(void *context, uint64_t offset, struct slice bytes, struct error *err)
{
    (void)err;
    memcpy((uint8_t *)context + offset, bytes.data, bytes.size);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree uint8_t *packed = must_alloc(ZSTD_compressBound(size));
    size_t packed_size = ZSTD_compress(packed, ZSTD_compressBound(size), data, size, 1);
    autoclose int file = memfd_create("snapshot", 0);
    autofree uint8_t *memory = must_alloc(MEMORY_SIZE);
    autobuf struct buf state = {0};
    struct error err;
    if (!file_write_at(file, packed, packed_size, 0, &err))
        abort();
    IGNORE(snapshot_read(file, MEMORY_SIZE, &state, apply, memory, &err));
    return 0;
}
