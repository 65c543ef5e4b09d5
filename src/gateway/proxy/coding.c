#include "gateway/proxy/coding.h"

#include "base/text.h"

#include <brotli/decode.h>
#include <limits.h>
#include <stdatomic.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
    ZLIB_OR_GZIP = MAX_WBITS + 32,
    BARE_DEFLATE = -MAX_WBITS,
    ZSTD_MAX_WINDOW_LOG = 24,
};

/* What is left of the input and of the room for output. */
struct cursor {
    struct slice input;
    uint8_t *output;
    size_t room;
};

struct coding {
    const char *name;
    bool large;
    bool (*step)(struct decoder *decoder, struct cursor *cursor);
};

struct decoder {
    const struct coding *coding;
    bool started;
    bool at_end;
    z_stream zlib;
    BrotliDecoderState *brotli;
    ZSTD_DCtx *zstd;
};

static atomic_int large_decoders;

static void move_on(struct cursor *cursor, size_t used, size_t made)
{
    cursor->input = (struct slice){cursor->input.data + used, cursor->input.size - used};
    cursor->output += made;
    cursor->room -= made;
}

static bool step_zlib(struct decoder *decoder, struct cursor *cursor, int format)
{
    z_stream *zlib = &decoder->zlib;
    if (!decoder->started && inflateInit2(zlib, format) != Z_OK)
        return false;
    /* One gzip member may follow another. */
    if (decoder->at_end && inflateReset(zlib) != Z_OK)
        return false;
    zlib->next_in = cursor->input.data;
    zlib->avail_in = (uInt)MIN_OF(cursor->input.size, UINT_MAX);
    zlib->next_out = cursor->output;
    zlib->avail_out = (uInt)MIN_OF(cursor->room, UINT_MAX);
    int result = inflate(zlib, Z_NO_FLUSH);
    move_on(cursor, (size_t)(zlib->next_in - cursor->input.data),
            (size_t)(zlib->next_out - cursor->output));
    decoder->at_end = result == Z_STREAM_END;
    return result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR;
}

static bool step_gzip(struct decoder *decoder, struct cursor *cursor)
{
    return step_zlib(decoder, cursor, ZLIB_OR_GZIP);
}

/* Some servers leave out zlib's wrapper. Its first byte names the method in the low four bits. */
static bool step_deflate(struct decoder *decoder, struct cursor *cursor)
{
    bool wrapped = decoder->started || (cursor->input.data[0] & 0x0f) == Z_DEFLATED;
    return step_zlib(decoder, cursor, wrapped ? MAX_WBITS : BARE_DEFLATE);
}

static bool step_brotli(struct decoder *decoder, struct cursor *cursor)
{
    if (!decoder->started)
        decoder->brotli = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    else if (decoder->at_end)
        return false;
    if (!decoder->brotli)
        return false;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(decoder->brotli, &cursor->input.size, &cursor->input.data,
                                      &cursor->room, &cursor->output, NULL);
    decoder->at_end = result == BROTLI_DECODER_RESULT_SUCCESS;
    return result != BROTLI_DECODER_RESULT_ERROR;
}

static bool step_zstd(struct decoder *decoder, struct cursor *cursor)
{
    if (!decoder->started && (decoder->zstd = ZSTD_createDCtx()))
        ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax, ZSTD_MAX_WINDOW_LOG);
    if (!decoder->zstd)
        return false;
    ZSTD_inBuffer input = {cursor->input.data, cursor->input.size, 0};
    ZSTD_outBuffer output = {cursor->output, cursor->room, 0};
    size_t result = ZSTD_decompressStream(decoder->zstd, &output, &input);
    move_on(cursor, input.pos, output.pos);
    decoder->at_end = result == 0;
    return !ZSTD_isError(result);
}

static const struct coding codings[] = {
    {"gzip", false, step_gzip}, {"x-gzip", false, step_gzip}, {"deflate", false, step_deflate},
    {"br", true, step_brotli},  {"zstd", true, step_zstd},
};

bool decoder_new(struct slice name, struct decoder **out, struct error *err)
{
    const struct coding *coding = NULL;
    for (size_t i = 0; i < COUNT_OF(codings); i++)
        if (strlen(codings[i].name) == name.size &&
            strncasecmp(codings[i].name, (const char *)name.data, name.size) == 0)
            coding = &codings[i];
    /* The name is the origin's text, which could hold a secret, so it is not repeated. */
    if (!coding)
        return fail(err, ERR_UNSUPPORTED,
                    "its content coding is not gzip, deflate, br or zstd, so secrets in it could "
                    "not be masked");
    if (coding->large && ++large_decoders > CODING_MAX_LARGE_DECODERS) {
        large_decoders--;
        return fail(err, ERR_LIMIT, "%d responses in br or zstd are being masked already",
                    CODING_MAX_LARGE_DECODERS);
    }
    *out = must_alloc(sizeof(**out));
    (*out)->coding = coding;
    return true;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    large_decoders -= decoder->coding->large;
    inflateEnd(&decoder->zlib);
    BrotliDecoderDestroyInstance(decoder->brotli);
    ZSTD_freeDCtx(decoder->zstd);
    free(decoder);
}

bool decoder_run(struct decoder *decoder, struct slice *input, size_t room, struct buf *out,
                 struct error *err)
{
    struct cursor cursor = {input->size ? *input : text_slice(""), buf_reserve(out, room), room};
    while (cursor.room && (cursor.input.size || !decoder_at_end(decoder))) {
        size_t before = cursor.room;
        bool ok = decoder->coding->step(decoder, &cursor);
        decoder->started = true;
        if (!ok) {
            buf_commit(out, 0);
            return fail(err, ERR_PROTOCOL, "the body is not valid %s", decoder->coding->name);
        }
        if (!cursor.input.size && cursor.room == before)
            break;
    }
    *input = cursor.input;
    buf_commit(out, room - cursor.room);
    return true;
}

bool decoder_at_end(const struct decoder *decoder)
{
    return !decoder->started || decoder->at_end;
}
