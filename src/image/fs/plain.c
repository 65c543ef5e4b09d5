#include "image/fs/plain.h"

#include "base/reader.h"
#include "image/fs/inodes.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
    PIECE_SIZE = 256 * KIB,
    GZIP_MAGIC = 0x088b1f, /* with its one method */
    GZIP_ONLY = 16,        /* added to zlib's window bits */
    /* 128 MiB, which is also where zstd itself stops unless it is told otherwise. */
    ZSTD_MAX_WINDOW_BITS = 27,
};

struct plain {
    struct extent unread;
    struct pace *pace;
    /* Moves some of `input` to the piece. NULL if there is nothing to decode. */
    bool (*decode)(struct plain *plain, struct error *err);
    z_stream gzip;
    ZSTD_DCtx *zstd;
    bool in_frame;
    struct reader input;
    size_t piece_size;
    uint8_t input_room[PIECE_SIZE], piece[PIECE_SIZE];
};

static bool refill(struct plain *plain, struct error *err)
{
    size_t size = MIN_OF(plain->unread.size, PIECE_SIZE);
    if (plain->input.left || !size)
        return true;
    if (!file_read_at(plain->unread.fd, plain->input_room, size, (off_t)plain->unread.offset, err))
        return false;
    plain->unread.offset += size;
    plain->unread.size -= size;
    plain->input = rd_start((struct slice){plain->input_room, size});
    return pace_advance(plain->pace, size, err);
}

static bool decode_gzip(struct plain *plain, struct error *err)
{
    z_stream *gzip = &plain->gzip;
    /* Some writers fill their last block with zeros. */
    while (!plain->in_frame && plain->input.left && !*plain->input.at)
        rd_take(&plain->input, 1);
    if (!plain->in_frame && !plain->input.left)
        return true;
    gzip->next_in = plain->input.at;
    gzip->avail_in = (uInt)plain->input.left;
    gzip->next_out = plain->piece;
    gzip->avail_out = PIECE_SIZE;
    int status = inflate(gzip, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        return fail(err, ERR_INVALID, "the gzip stream is damaged: %s",
                    gzip->msg ? gzip->msg : zError(status));
    rd_take(&plain->input, plain->input.left - gzip->avail_in);
    plain->piece_size = PIECE_SIZE - gzip->avail_out;
    plain->in_frame = status != Z_STREAM_END;
    if (!plain->in_frame)
        inflateReset(gzip);
    return true;
}

static bool decode_zstd(struct plain *plain, struct error *err)
{
    ZSTD_inBuffer in = {plain->input.at, plain->input.left};
    ZSTD_outBuffer out = {plain->piece, PIECE_SIZE};
    size_t status = ZSTD_decompressStream(plain->zstd, &out, &in);
    if (ZSTD_isError(status))
        return fail(err, ERR_INVALID, "cannot read the zstd stream: %s", ZSTD_getErrorName(status));
    rd_take(&plain->input, in.pos);
    plain->piece_size = out.pos;
    plain->in_frame = status != 0;
    return true;
}

static uint64_t magic_of(const struct plain *plain, size_t width)
{
    struct reader start = plain->input;
    return rd_le(&start, width);
}

struct plain *plain_open(struct extent from, struct pace *pace, struct error *err)
{
    autoplain struct plain *plain = must_alloc(sizeof(*plain));
    plain->unread = from;
    plain->pace = pace;
    if (!refill(plain, err))
        return NULL;
    if (magic_of(plain, 3) == GZIP_MAGIC) {
        plain->decode = decode_gzip;
        if (inflateInit2(&plain->gzip, MAX_WBITS + GZIP_ONLY) != Z_OK)
            abort();
    } else if (magic_of(plain, 4) == ZSTD_MAGICNUMBER ||
               (magic_of(plain, 4) & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START) {
        plain->decode = decode_zstd;
        plain->zstd = ZSTD_createDCtx();
        if (!plain->zstd || ZSTD_isError(ZSTD_DCtx_setParameter(plain->zstd, ZSTD_d_windowLogMax,
                                                                ZSTD_MAX_WINDOW_BITS)))
            abort();
    }
    return pointer_move(&plain);
}

void plain_close(struct plain **plain)
{
    if (!*plain)
        return;
    if ((*plain)->decode == decode_gzip)
        inflateEnd(&(*plain)->gzip);
    ZSTD_freeDCtx((*plain)->zstd);
    free(pointer_move(plain));
}

bool plain_read(struct plain *plain, struct slice *out, struct error *err)
{
    for (plain->piece_size = 0; !plain->piece_size;) {
        if (!refill(plain, err))
            return false;
        bool ran_dry = !plain->input.left;
        if (!plain->decode || (ran_dry && !plain->in_frame)) {
            *out = rd_take(&plain->input, plain->input.left);
            return true;
        }
        if (!plain->decode(plain, err))
            return false;
        if (ran_dry && plain->in_frame && !plain->piece_size)
            return fail(err, ERR_INVALID, "the compressed stream is truncated");
    }
    *out = (struct slice){plain->piece, plain->piece_size};
    return pace_advance(plain->pace, out->size, err);
}

bool extent_decompress(struct extent from, int to, uint64_t max_size, struct tree_pulse pulse,
                       bool *was_compressed, struct error *err)
{
    struct pace pace = {pulse};
    autoplain struct plain *plain = plain_open(from, &pace, err);
    if (!plain)
        return false;
    *was_compressed = plain->decode != NULL;
    if (!*was_compressed)
        return true;
    struct slice piece = {0};
    for (uint64_t size = 0; plain_read(plain, &piece, err); size += piece.size) {
        if (!piece.size)
            return true;
        if (piece.size > max_size - size)
            return tree_fail_size(max_size, err);
        if (!file_write_at(to, piece.data, piece.size, (off_t)size, err))
            return false;
    }
    return false;
}
