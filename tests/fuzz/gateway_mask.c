/* The first line is a secret. The rest is masked as it is, and as each content coding reads it. */
#include "fuzz.h"

#include "base/text.h"
#include "gateway/proxy/coding.h"
#include "gateway/proxy/mask.h"

enum {
    MAX_SECRET_SIZE = 64,
    MAX_DECODED_SIZE = 4 * KIB,
};

static void check(struct slice secret, struct slice text)
{
    automask struct mask *mask = mask_new();
    mask_add(mask, secret);
    autobuf struct buf whole = {0}, piecemeal = {0};
    buf_append(&whole, text.data, text.size);
    mask_in_place(mask, whole.data, whole.size);

    struct masker masker = {0};
    for (size_t at = 0, step = 0; at < text.size; at += step) {
        step = MIN_OF(1 + (size_t)text.data[at] % 5, text.size - at);
        masker_push(&masker, mask, (struct slice){text.data + at, step}, &piecemeal);
        if (masker.held.size > strlen("\\u0000") * (2 * secret.size))
            abort();
    }
    masker_finish(&masker, mask, &piecemeal);
    masker_free(&masker);
    if (piecemeal.size != text.size || memcmp(whole.data, piecemeal.data, text.size) != 0)
        abort();

    bool ordinary = secret.size >= MASK_MIN_SECRET_SIZE;
    for (size_t i = 0; i < secret.size; i++)
        ordinary &= !strchr("* \t", secret.data[i]);
    if (ordinary && memmem(whole.data, whole.size, secret.data, secret.size))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const codings[] = {"gzip", "deflate", "br", "zstd"};
    const uint8_t *end = memchr(data, '\n', MIN_OF(size, MAX_SECRET_SIZE));
    if (!end)
        return 0;
    struct slice secret = {data, (size_t)(end - data)}, text = {end + 1, size - secret.size - 1};
    check(secret, text);
    for (size_t i = 0; i < COUNT_OF(codings); i++) {
        struct decoder *decoder = NULL;
        struct error err = {0};
        struct slice input = text;
        autobuf struct buf decoded = {0};
        if (!decoder_new(text_slice(codings[i]), &decoder, &err))
            abort();
        if (decoder_run(decoder, &input, MAX_DECODED_SIZE, &decoded, &err) &&
            decoded.size < MAX_DECODED_SIZE && input.size)
            abort();
        decoder_free(decoder);
        if (decoded.size)
            check(secret, buf_slice(&decoded));
    }
    return 0;
}
