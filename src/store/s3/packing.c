#include "store/s3/packing.h"

#include "base/reader.h"

#include <sys/stat.h>

#define FILE_SIZE_MAX ((uint64_t)1 << 44)

enum {
    ZSTD_LEVEL = 1,
    RUN_HEAD_SIZE = 13,
    BLOCK_SIZE = 4 * KIB, /* one of zeros is left out */
    READ_SIZE = 256 * KIB,
};

_Static_assert(ZSTD_COMPRESSBOUND(PACKED_RUNS_MAX) <= ENVELOPE_CHUNK_MAX, "a frame fits a chunk");

struct packing {
    chunk_sink *take;
    void *context;
    struct wait wait;
    ZSTD_CCtx *zstd;
    struct buf input, runs, frame, sizes;
};

static void packing_free(struct packing *packing)
{
    ZSTD_freeCCtx(packing->zstd);
    buf_free(&packing->input);
    buf_free(&packing->runs);
    buf_free(&packing->frame);
    buf_free(&packing->sizes);
}

static bool flush_runs(struct packing *packing, struct error *err)
{
    struct buf *runs = &packing->runs;
    if (!runs->size)
        return true;
    size_t room = ZSTD_compressBound(runs->size);
    uint8_t *frame = buf_reserve(&packing->frame, room);
    size_t size = ZSTD_compressCCtx(packing->zstd, frame, room, runs->data, runs->size, ZSTD_LEVEL);
    buf_clear(runs);
    if (ZSTD_isError(size))
        return fail(err, ERR_SYSTEM, "compress: %s", ZSTD_getErrorName(size));
    return packing->take(packing->context, (struct slice){frame, size}, false, err);
}

static bool add_run(struct packing *packing, size_t file, uint64_t offset, struct slice bytes,
                    struct error *err)
{
    struct buf *runs = &packing->runs;
    if (runs->size + RUN_HEAD_SIZE + bytes.size > PACKED_RUNS_MAX && !flush_runs(packing, err))
        return false;
    buf_append_be(runs, file, 1);
    buf_append_be(runs, offset, 8);
    buf_append_be(runs, bytes.size, 4);
    buf_append(runs, bytes.data, bytes.size);
    return true;
}

static bool is_zeros(const uint8_t *data, size_t size)
{
    return !data[0] && memcmp(data, data + 1, size - 1) == 0;
}

static bool pack_piece(struct packing *packing, size_t file, uint64_t offset, struct slice piece,
                       struct error *err)
{
    for (size_t start = 0, end = 0; start < piece.size; start = end += BLOCK_SIZE) {
        while (end < piece.size &&
               !is_zeros(piece.data + end, MIN_OF((size_t)BLOCK_SIZE, piece.size - end)))
            end += BLOCK_SIZE;
        const struct slice run = {piece.data + start, MIN_OF(end, piece.size) - start};
        if (run.size && !add_run(packing, file, offset + start, run, err))
            return false;
    }
    return true;
}

static bool pack_file(struct packing *packing, size_t file, int fd, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(err, "examine a file");
    buf_append_be(&packing->sizes, file, 1);
    buf_append_be(&packing->sizes, (uint64_t)status.st_size, 8);
    uint8_t *input = buf_reserve(&packing->input, READ_SIZE);
    for (off_t at = 0, end = 0; file_next_data(fd, &at, &end, err);) {
        end = MIN_OF(end, status.st_size);
        if (at >= end)
            return true;
        for (size_t size = 0; at < end; at += (off_t)size) {
            size = MIN_OF((size_t)(end - at), (size_t)READ_SIZE);
            if (!wait_sleep(0, packing->wait, err) || !file_read_at(fd, input, size, at, err) ||
                !pack_piece(packing, file, (uint64_t)at, (struct slice){input, size}, err))
                return false;
        }
    }
    return false;
}

bool pack_files(struct object_files files, chunk_sink *take, void *context, struct wait wait,
                struct error *err)
{
    __attribute__((cleanup(packing_free))) struct packing packing = {take, context, wait,
                                                                     ZSTD_createCCtx()};
    if (!packing.zstd || files.count > OBJECT_FILES_MAX)
        abort();
    for (size_t i = 0; i < files.count; i++)
        if (files.fd[i] >= 0 && !pack_file(&packing, i, files.fd[i], err))
            return false;
    return flush_runs(&packing, err) && take(context, buf_slice(&packing.sizes), true, err);
}

void unpacking_free(struct unpacking *unpacking)
{
    ZSTD_freeDCtx(unpacking->zstd);
    free(unpacking->runs);
    *unpacking = (struct unpacking){0};
}

static bool malformed(struct error *err)
{
    return fail(err, ERR_PRECONDITION, "it is damaged: its contents are malformed");
}

static bool check_file(const struct unpacking *unpacking, uint64_t file, struct error *err)
{
    return (file < MIN_OF(unpacking->files.count, (size_t)OBJECT_FILES_MAX) &&
            unpacking->files.fd[file] >= 0) ||
           fail(err, ERR_PRECONDITION, "it holds a file that needs a newer Airlock");
}

static bool write_runs(struct unpacking *unpacking, struct slice runs, struct error *err)
{
    for (struct reader reader = rd_start(runs); reader.left;) {
        bool is_first = reader.left == runs.size;
        uint64_t file = rd_be(&reader, 1);
        uint64_t offset = rd_be(&reader, 8);
        struct slice bytes = rd_take(&reader, rd_be(&reader, 4));
        if (reader.bad)
            return malformed(err);
        if (!check_file(unpacking, file, err))
            return false;
        if (unpacking->written >> file > 1 || offset < unpacking->end[file] ||
            offset > FILE_SIZE_MAX - bytes.size)
            return malformed(err);
        int fd = unpacking->files.fd[file];
        if ((is_first && !file_check_room(fd, runs.size, err)) ||
            !file_write_at(fd, bytes.data, bytes.size, (off_t)offset, err))
            return false;
        unpacking->written |= 1U << file;
        unpacking->end[file] = offset + bytes.size;
    }
    return true;
}

static bool set_sizes(struct unpacking *unpacking, struct slice sizes, struct error *err)
{
    for (struct reader reader = rd_start(sizes); reader.left;) {
        uint64_t file = rd_be(&reader, 1);
        uint64_t size = rd_be(&reader, 8);
        if (reader.bad)
            return malformed(err);
        if (!check_file(unpacking, file, err))
            return false;
        if (unpacking->present >> file || size < unpacking->end[file] || size > FILE_SIZE_MAX)
            return malformed(err);
        if (ftruncate(unpacking->files.fd[file], (off_t)size) < 0)
            return fail_errno(err, "size a file");
        unpacking->present |= 1U << file;
    }
    return !(unpacking->written & ~unpacking->present) || malformed(err);
}

bool unpack_chunk(void *context, struct slice chunk, bool last, struct error *err)
{
    struct unpacking *unpacking = context;
    if (last)
        return set_sizes(unpacking, chunk, err);
    if (!unpacking->zstd) {
        unpacking->zstd = ZSTD_createDCtx();
        unpacking->runs = must_alloc(PACKED_RUNS_MAX);
        if (!unpacking->zstd)
            abort();
    }
    size_t size = ZSTD_decompressDCtx(unpacking->zstd, unpacking->runs, PACKED_RUNS_MAX, chunk.data,
                                      chunk.size);
    return ZSTD_isError(size) ? malformed(err)
                              : write_runs(unpacking, (struct slice){unpacking->runs, size}, err);
}
