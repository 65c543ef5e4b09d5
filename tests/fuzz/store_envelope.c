/*
 * The input is read as an object, as what follows a true header, and, since the fuzzer cannot forge
 * tags, as what its chunks hold: a byte for the size of the last, that chunk, and the runs.
 */
#include "fuzz.h"

#include "base/reader.h"
#include "store/s3/packing.h"

#include <sys/mman.h>

static const uint8_t key[BUCKET_KEY_SIZE];

static bool append(void *buf, struct slice bytes, struct error *err)
{
    (void)err;
    buf_append(buf, bytes.data, bytes.size);
    return true;
}

static void read_object(struct slice head, struct slice rest)
{
    autoclose int first = memfd_create("first", 0);
    autoclose int second = memfd_create("second", 0);
    const int files[] = {first, -1, second};
    autounpacking struct unpacking unpacking = {{files, COUNT_OF(files)}};
    autoenvelope struct envelope envelope = {key, "name"};
    struct error err;
    IGNORE(envelope_open(&envelope, head, unpack_chunk, &unpacking, &err) &&
           envelope_open(&envelope, rest, unpack_chunk, &unpacking, &err));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice input = {data, MIN_OF(size, (size_t)PACKED_RUNS_MAX)};
    struct reader reader = rd_start(input);
    const struct slice sizes = rd_take(&reader, rd_be(&reader, 1));
    size_t room = ZSTD_compressBound(reader.left);
    autofree uint8_t *frame = must_alloc(room);
    const struct slice runs = {frame, ZSTD_compress(frame, room, reader.at, reader.left, 1)};

    autoenvelope struct envelope envelope = {key, "name"};
    autobuf struct buf object = {0};
    struct error err;
    if (!envelope_seal(&envelope, runs, false, append, &object, &err) ||
        !envelope_seal(&envelope, sizes, true, append, &object, &err))
        abort();
    read_object(input, (struct slice){0});
    read_object((struct slice){object.data, ENVELOPE_HEADER_SIZE}, input);
    read_object(buf_slice(&object), (struct slice){0});
    return 0;
}
