#include "node/snapshot.h"

#include "base/file.h"
#include "base/reader.h"

#include <string.h>

#define MAGIC "AIRLOCKS"

enum {
    MAGIC_SIZE = sizeof(MAGIC) - 1,
    HEADER_SIZE = MAGIC_SIZE + 4 + 8 + 4,
    RUN_HEADER_SIZE = 8 + 4,
    BLOCK_SIZE = 128 * KIB,
    /* A sandbox stands still while this runs, so speed counts for more than size. */
    COMPRESSION_LEVEL = -1,
    WINDOW_MAX_LOG = 23,
    ROOM_STEP_SIZE = 4 * MIB,
};

void snapshot_writer_free(struct snapshot_writer *writer)
{
    ZSTD_freeCCtx(writer->compressor);
    free(writer->run);
    free(writer->output);
    *writer = (struct snapshot_writer){0};
}

/* Its size is not known ahead, and a disk that filled even briefly would fail guests' writes. */
static bool make_sure_of_room(struct snapshot_writer *writer, struct error *err)
{
    if (writer->written + BLOCK_SIZE <= writer->room_until)
        return true;
    writer->room_until = writer->written + ROOM_STEP_SIZE;
    return file_check_room(writer->fd, ROOM_STEP_SIZE, err);
}

static bool compress(struct snapshot_writer *writer, struct slice bytes, ZSTD_EndDirective mode,
                     struct error *err)
{
    ZSTD_inBuffer in = {bytes.data, bytes.size, 0};
    size_t pending = 0;
    do {
        ZSTD_outBuffer out = {writer->output, BLOCK_SIZE, 0};
        pending = ZSTD_compressStream2(writer->compressor, &out, &in, mode);
        if (ZSTD_isError(pending))
            return fail(err, ERR_SYSTEM, "compress: %s", ZSTD_getErrorName(pending));
        if (!make_sure_of_room(writer, err) ||
            !file_write_at(writer->fd, out.dst, out.pos, writer->written, err))
            return false;
        writer->written += (off_t)out.pos;
    } while (mode == ZSTD_e_end ? pending != 0 : in.pos < in.size);
    return true;
}

bool snapshot_begin(struct snapshot_writer *writer, int fd, uint64_t memory_size,
                    struct slice state, struct error *err)
{
    *writer = (struct snapshot_writer){.fd = fd,
                                       .compressor = ZSTD_createCCtx(),
                                       .run = must_alloc(SNAPSHOT_RUN_MAX_SIZE),
                                       .output = must_alloc(BLOCK_SIZE)};
    if (!writer->compressor)
        return fail(err, ERR_SYSTEM, "no memory to compress with");
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);

    autobuf struct buf header = {0};
    buf_append_text(&header, MAGIC);
    buf_append_be(&header, SNAPSHOT_FORMAT, 4);
    buf_append_be(&header, memory_size, 8);
    buf_append_be(&header, state.size, 4);
    buf_append(&header, state.data, state.size);
    return compress(writer, buf_slice(&header), ZSTD_e_continue, err);
}

static bool write_run(struct snapshot_writer *writer, uint64_t offset, size_t size,
                      struct error *err)
{
    autobuf struct buf header = {0};
    buf_append_be(&header, offset, 8);
    buf_append_be(&header, size, 4);
    return compress(writer, buf_slice(&header), ZSTD_e_continue, err) &&
           compress(writer, (struct slice){writer->run, size}, size ? ZSTD_e_continue : ZSTD_e_end,
                    err);
}

bool snapshot_add(struct snapshot_writer *writer, int source, off_t source_start, uint64_t offset,
                  uint64_t size, struct error *err)
{
    for (uint64_t end = offset + size; offset < end; offset += SNAPSHOT_RUN_MAX_SIZE) {
        size_t step = MIN_OF(end - offset, (uint64_t)SNAPSHOT_RUN_MAX_SIZE);
        if (!file_read_at(source, writer->run, step, source_start + (off_t)offset, err))
            return fail_wrap(err, "guest memory");
        if (!write_run(writer, offset, step, err))
            return false;
    }
    return true;
}

bool snapshot_finish(struct snapshot_writer *writer, struct error *err)
{
    return write_run(writer, 0, 0, err);
}

struct source {
    int fd;
    off_t offset;
    ZSTD_DCtx *decompressor;
    uint8_t *block;
    ZSTD_inBuffer in;
    bool verified; /* the frame has ended, and its checksum holds */
};

static void source_free(struct source *source)
{
    ZSTD_freeDCtx(source->decompressor);
    free(source->block);
}

static bool damaged(struct error *err, const char *how)
{
    return fail(err, ERR_UNUSABLE, "the snapshot is damaged: %s", how);
}

/* Fills `out`, or stops at the end of the frame. */
static bool decompress(struct source *source, ZSTD_outBuffer *out, struct error *err)
{
    while (out->pos < out->size && !source->verified) {
        size_t pending = ZSTD_decompressStream(source->decompressor, out, &source->in);
        if (ZSTD_isError(pending))
            return damaged(err, ZSTD_getErrorName(pending));
        source->verified = pending == 0;
        if (source->verified || out->pos == out->size || source->in.pos < source->in.size)
            continue;
        ssize_t got = pread(source->fd, source->block, BLOCK_SIZE, source->offset);
        if (got <= 0)
            return got ? fail_errno(err, "read the snapshot") : damaged(err, "it is cut short");
        source->offset += got;
        source->in = (ZSTD_inBuffer){source->block, (size_t)got, 0};
    }
    return true;
}

static bool take(struct source *source, size_t size, struct buf *into, struct error *err)
{
    buf_clear(into);
    ZSTD_outBuffer out = {buf_reserve(into, size), size, 0};
    if (!decompress(source, &out, err))
        return false;
    buf_commit(into, out.pos);
    return out.pos == size || damaged(err, "it ends too early");
}

static bool read_header(struct source *source, uint64_t memory_size, struct buf *state,
                        struct error *err)
{
    autobuf struct buf bytes = {0};
    if (!take(source, HEADER_SIZE, &bytes, err))
        return false;
    struct reader header = rd_start(buf_slice(&bytes));
    struct slice magic = rd_take(&header, MAGIC_SIZE);
    uint64_t format = rd_be(&header, 4);
    uint64_t saved_size = rd_be(&header, 8);
    uint64_t state_size = rd_be(&header, 4);
    if (!magic.data || memcmp(magic.data, MAGIC, MAGIC_SIZE) != 0)
        return damaged(err, "its header is wrong");
    if (format != SNAPSHOT_FORMAT)
        return fail(err, ERR_PRECONDITION,
                    "the snapshot has format %u, which needs a newer Airlock", (unsigned)format);
    if (saved_size != memory_size || state_size > SNAPSHOT_STATE_MAX_SIZE)
        return damaged(err, "its sizes are wrong");
    return take(source, state_size, state, err);
}

static bool read_runs(struct source *source, uint64_t memory_size, snapshot_page_sink *sink,
                      void *context, struct error *err)
{
    autobuf struct buf bytes = {0};
    for (uint64_t end = 0; take(source, RUN_HEADER_SIZE, &bytes, err);) {
        struct reader header = rd_start(buf_slice(&bytes));
        uint64_t offset = rd_be(&header, 8);
        uint64_t size = rd_be(&header, 4);
        if (!size)
            return true;
        if (size > SNAPSHOT_RUN_MAX_SIZE || offset < end || offset > memory_size ||
            size > memory_size - offset)
            return damaged(err, "a run of pages is out of place");
        if (!take(source, size, &bytes, err) || !sink(context, offset, buf_slice(&bytes), err))
            return false;
        end = offset + size;
    }
    return false;
}

bool snapshot_read(int fd, uint64_t memory_size, struct buf *state, snapshot_page_sink *sink,
                   void *context, struct error *err)
{
    __attribute__((cleanup(source_free))) struct source source = {
        .fd = fd, .decompressor = ZSTD_createDCtx(), .block = must_alloc(BLOCK_SIZE)};
    if (!source.decompressor)
        return fail(err, ERR_SYSTEM, "no memory to decompress with");
    ZSTD_DCtx_setParameter(source.decompressor, ZSTD_d_windowLogMax, WINDOW_MAX_LOG);

    uint8_t extra = 0;
    ZSTD_outBuffer rest = {&extra, 1, 0};
    return read_header(&source, memory_size, state, err) &&
           read_runs(&source, memory_size, sink, context, err) && decompress(&source, &rest, err) &&
           (!rest.pos || damaged(err, "it goes on past its end"));
}
