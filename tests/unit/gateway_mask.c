#include "unit.h"

#include "base/base64.h"
#include "base/text.h"
#include "gateway/proxy/coding.h"
#include "gateway/proxy/mask.h"
#include "gateway/proxy/openings.h"

#include <brotli/encode.h>
#include <ctype.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
    ROUNDS = 150
};

static uint64_t seed = 1;

static size_t below(size_t limit)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (seed >> 33) % limit;
}

/* From few characters, so that secrets overlap themselves and look like escapes. */
static void put_random(struct buf *out, size_t size)
{
    static const char alphabet[] = "aaabu025/+=%\\\"~?";
    while (size--)
        buf_append(out, &alphabet[below(sizeof(alphabet) - 1)], 1);
}

static struct mask *mask_of(const char *secret)
{
    struct mask *mask = mask_new();
    mask_add(mask, text_slice(secret));
    return mask;
}

static void expect_masked(const char *secret, const char *text, const char *expected)
{
    automask struct mask *mask = mask_of(secret);
    autofree char *copy = must_strdup(text);
    mask_in_place(mask, (uint8_t *)copy, strlen(copy));
    assert_string_equal(copy, expected);
}

static void known_forms_are_masked(void **state)
{
    (void)state;
    expect_masked("abab", "xababab aba", "x****** aba");
    expect_masked("Bearer 12345678", "12345678, Bearer+12345678", "********, ***************");
    expect_masked(" padded\t", "<padded>", "<******>");
    expect_masked("a/b+c", "a%2Fb%2bc a\\/b\\u002Bc", "********* ***********");
    expect_masked("k\xc3\xa9y\xf0\x9f\x94\x91", "k\\u00e9y\\ud83d\\uDD11", "********************");
    expect_masked("k\xc3\xa9y", "k\\u00c3\\u00a9y", "**************");
    expect_masked("password", "cGFzc3dvcmQ= dTpwYXNzd29yZA==", "***********= dTp***********==");
    expect_masked("abc", "abc", "abc");
}

static void put_escaped(struct buf *out, struct slice text, bool percent, bool json)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        bool plain = (isalnum(byte) || below(2)) && below(8);
        if (percent && (byte == '%' || !plain))
            buf_printf(out, below(2) ? "%%%02x" : "%%%02X", byte);
        else if (json && strchr("\"\\/", byte) && below(2))
            buf_printf(out, "\\%c", byte);
        else if (json && (byte == '\\' || !plain))
            buf_printf(out, below(2) ? "\\u%04x" : "\\u%04X", byte);
        else
            buf_append(out, &byte, 1);
    }
}

/* Appends a random form of the secret, and says which part of `out` must be hidden. */
static void put_form(struct buf *out, struct slice secret, size_t *start, size_t *end)
{
    autobuf struct buf wrapped = {0}, encoded = {0};
    bool percent = below(2), json = below(2);
    size_t first = 0, last = secret.size, before = below(6);
    if (below(2)) {
        put_random(&wrapped, before);
        buf_append(&wrapped, secret.data, secret.size);
        put_random(&wrapped, below(4));
        base64_encode(&encoded, buf_slice(&wrapped));
        for (size_t i = below(2) ? 0 : encoded.size; i < encoded.size; i++)
            if (strchr("+/", encoded.data[i]))
                encoded.data[i] = encoded.data[i] == '+' ? '-' : '_';
        first = (before * 4 + 2) / 3;
        last = (before + secret.size) * 4 / 3;
        secret = buf_slice(&encoded);
    }
    put_escaped(out, (struct slice){secret.data, first}, percent, json);
    *start = out->size;
    put_escaped(out, (struct slice){secret.data + first, last - first}, percent, json);
    *end = out->size;
    put_escaped(out, (struct slice){secret.data + last, secret.size - last}, percent, json);
}

static void expect_in_pieces(const struct mask *mask, struct slice text, size_t first, size_t step,
                             const char *expected)
{
    struct masker masker = {0};
    autobuf struct buf out = {0};
    masker_push(&masker, mask, (struct slice){text.data, first}, &out);
    for (size_t at = first; at < text.size; at += step)
        masker_push(&masker, mask, (struct slice){text.data + at, MIN_OF(step, text.size - at)},
                    &out);
    masker_finish(&masker, mask, &out);
    masker_free(&masker);
    assert_string_equal(buf_text(&out), expected);
}

static void every_form_is_masked_at_every_split(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        autobuf struct buf secret = {0}, text = {0};
        size_t start = 0, end = 0;
        put_random(&secret, 8 + below(16));
        buf_append(&text, secret.data, below(secret.size));
        put_form(&text, buf_slice(&secret), &start, &end);
        put_random(&text, below(8));
        automask struct mask *mask = mask_of(buf_text(&secret));
        autofree char *whole = must_strdup(buf_text(&text));
        mask_in_place(mask, (uint8_t *)whole, text.size);
        assert_true(strspn(whole + start, "*") >= end - start);
        for (size_t split = 0; split <= text.size; split++)
            expect_in_pieces(mask, buf_slice(&text), split, text.size, whole);
        expect_in_pieces(mask, buf_slice(&text), 0, 1, whole);
    }
}

static void the_fast_search_finds_just_what_a_plain_one_does(void **state)
{
    (void)state;
    uint8_t text[200];
    for (size_t count = 1; count < 300; count++) {
        autofree struct openings *openings = must_alloc(sizeof(*openings));
        autobuf struct buf pairs = {0};
        for (size_t i = 0; i < sizeof(text); i++)
            text[i] = (uint8_t)(i * i * count + i + count);
        for (size_t i = 0; i < count % 20; i++) {
            const uint8_t *pair = text + (i * 37 + count) % (sizeof(text) - 1);
            openings_add(openings, pair[0], pair[1]);
            buf_append(&pairs, pair, 2);
        }
        for (size_t at = sizeof(text) - 1, expected = sizeof(text); at-- > 0;) {
            for (size_t i = 0; i < pairs.size; i += 2)
                if (memcmp(pairs.data + i, text + at, 2) == 0)
                    expected = at;
            assert_int_equal(openings_find(openings, text, sizeof(text), at), expected);
        }
    }
}

static void what_is_held_does_not_tell_a_right_guess_from_a_wrong_one(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"data: token\n\n", ""},  {"{\"a\":\"tok\"}", ""},  {"wait...", ""},    {"a tok", "tok"},
        {"a toz", "toz"},         {"a xtok", "xtok"},       {"a %7", "%7"},     {"a %2", "%2"},
        {"a t\\u006", "t\\u006"}, {"a t\\u007", "t\\u007"}, {"a dG9r", "dG9r"}, {"a dG9z", "dG9z"},
    };
    automask struct mask *mask = mask_of("token-12345");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct masker masker = {0};
        autobuf struct buf out = {0};
        masker_push(&masker, mask, text_slice(cases[i][0]), &out);
        assert_string_equal(buf_text(&masker.held), cases[i][1]);
        assert_int_equal(out.size + masker.held.size, strlen(cases[i][0]));
        masker_free(&masker);
    }
}

static void a_long_word_is_released_at_a_fixed_distance(void **state)
{
    (void)state;
    automask struct mask *mask = mask_of("token-12345");
    autobuf struct buf text = {0};
    buf_printf(&text, "%0500d%s%0500d", 0, "token-12345", 0);
    autofree char *whole = must_format("%0500d%s%0500d", 0, "***********", 0);
    expect_in_pieces(mask, buf_slice(&text), 0, 1, whole);

    struct masker masker = {0};
    autobuf struct buf out = {0};
    masker_push(&masker, mask, (struct slice){text.data, 400}, &out);
    size_t distance = masker.held.size;
    assert_in_range(distance, 1, 100);
    for (size_t at = 400; at < text.size; at++) {
        masker_push(&masker, mask, (struct slice){text.data + at, 1}, &out);
        assert_int_equal(masker.held.size, distance);
    }
    masker_free(&masker);
}

static const struct packing {
    const char *coding;
    int zlib_format;
} packings[] = {
    {"GZIP", MAX_WBITS + 16}, {"deflate", MAX_WBITS}, {"deflate", -MAX_WBITS}, {"br"}, {"zstd"}};

static void pack(const struct packing *packing, struct slice text, struct buf *out)
{
    size_t size = text.size + KIB;
    uint8_t *room = buf_reserve(out, size);
    if (packing->zlib_format) {
        z_stream zlib = {.next_in = text.data,
                         .avail_in = (uInt)text.size,
                         .next_out = room,
                         .avail_out = (uInt)size};
        assert_int_equal(deflateInit2(&zlib, 1, Z_DEFLATED, packing->zlib_format, 8, 0), Z_OK);
        assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
        size = zlib.total_out;
        deflateEnd(&zlib);
    } else if (text_equal(packing->coding, "br")) {
        assert_true(BrotliEncoderCompress(2, BROTLI_DEFAULT_WINDOW, BROTLI_MODE_GENERIC, text.size,
                                          text.data, &size, room));
    } else {
        size = ZSTD_compress(room, size, text.data, text.size, 1);
    }
    buf_commit(out, size);
}

/* Decodes in two pieces and masks, with room for `room` bytes at a time. True if it was whole. */
static bool unpack(const char *coding, struct slice packed, size_t split, size_t room,
                   struct buf *out)
{
    struct slice pieces[] = {{packed.data, split}, {packed.data + split, packed.size - split}};
    automask struct mask *mask = mask_of("token-12345");
    struct masker masker = {0};
    struct decoder *decoder = NULL;
    struct error err = {0};
    assert_true(decoder_new(text_slice(coding), &decoder, &err));
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(pieces);) {
        autobuf struct buf decoded = {0};
        ok = decoder_run(decoder, &pieces[i], room, &decoded, &err);
        assert_true(decoded.size <= room);
        masker_push(&masker, mask, buf_slice(&decoded), out);
        i += decoded.size < room;
    }
    ok = ok && decoder_at_end(decoder);
    masker_finish(&masker, mask, out);
    masker_free(&masker);
    decoder_free(decoder);
    return ok;
}

static void every_coding_is_masked_at_every_split(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(packings); i++) {
        const char *coding = packings[i].coding;
        autobuf struct buf packed = {0}, ignored = {0};
        pack(&packings[i], text_slice("token-1234 token-12345, token%2d12345 token"), &packed);
        for (size_t split = 0; split < packed.size; split++) {
            autobuf struct buf out = {0};
            assert_true(unpack(coding, buf_slice(&packed), split, 1 + below(50), &out));
            assert_string_equal(buf_text(&out), "token-1234 ***********, ************* token");
            assert_int_equal(unpack(coding, (struct slice){packed.data, split}, 0, KIB, &ignored),
                             split == 0);
        }
        buf_append_text(&packed, "token-12345");
        assert_false(unpack(coding, buf_slice(&packed), 0, KIB, &ignored));
    }
}

static void a_secret_may_span_members(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(packings); i += COUNT_OF(packings) - 1) {
        autobuf struct buf packed = {0}, out = {0};
        pack(&packings[i], text_slice("token-"), &packed);
        pack(&packings[i], text_slice("12345"), &packed);
        assert_true(unpack(packings[i].coding, buf_slice(&packed), 0, KIB, &out));
        assert_string_equal(buf_text(&out), "***********");
    }
}

static void bombs_come_out_a_piece_at_a_time(void **state)
{
    (void)state;
    const size_t size = 8 * MIB;
    autofree uint8_t *zeros = must_alloc(size);
    for (size_t i = 0; i < COUNT_OF(packings); i++) {
        autobuf struct buf packed = {0}, out = {0};
        pack(&packings[i], (struct slice){zeros, size}, &packed);
        assert_true(packed.size < size / 100);
        assert_true(unpack(packings[i].coding, buf_slice(&packed), 0, 32 * KIB, &out));
        assert_int_equal(out.size, size);
    }
    autobuf struct buf out = {0};
    static const uint8_t window_of_128_mib[] = {0x28, 0xb5, 0x2f, 0xfd, 0, 17 << 3, 1, 0, 0};
    assert_false(
        unpack("zstd", (struct slice){window_of_128_mib, sizeof(window_of_128_mib)}, 1, KIB, &out));
}

static void large_decoders_are_counted(void **state)
{
    (void)state;
    struct decoder *decoders[CODING_MAX_LARGE_DECODERS], *other = NULL;
    struct error err = {0};
    for (size_t i = 0; i < COUNT_OF(decoders); i++)
        assert_true(decoder_new(text_slice("br"), &decoders[i], &err));
    assert_false(decoder_new(text_slice("zstd"), &other, &err));
    assert_int_equal(err.kind, ERR_LIMIT);
    for (size_t i = 0; i < COUNT_OF(decoders); i++)
        decoder_free(decoders[i]);
    assert_true(decoder_new(text_slice("zstd"), &other, &err));
    decoder_free(other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_forms_are_masked),
        cmocka_unit_test(every_form_is_masked_at_every_split),
        cmocka_unit_test(the_fast_search_finds_just_what_a_plain_one_does),
        cmocka_unit_test(what_is_held_does_not_tell_a_right_guess_from_a_wrong_one),
        cmocka_unit_test(a_long_word_is_released_at_a_fixed_distance),
        cmocka_unit_test(every_coding_is_masked_at_every_split),
        cmocka_unit_test(a_secret_may_span_members),
        cmocka_unit_test(bombs_come_out_a_piece_at_a_time),
        cmocka_unit_test(large_decoders_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
