#include "gateway/proxy/openings.h"

#include <immintrin.h>
#include <stdbool.h>

#define WITH_AVX2 __attribute__((target("avx2")))

void openings_add(struct openings *openings, uint8_t first, uint8_t second)
{
    openings->pairs[first][second / CHAR_BIT] |= 1 << second % CHAR_BIT;
    if (!openings->group_of[first])
        openings->group_of[first] = (uint8_t)(1 << openings->first_count++ % CHAR_BIT);
    const uint8_t nibbles[] = {first & 0xf, first >> 4, second & 0xf, second >> 4};
    for (size_t i = 0; i < sizeof(nibbles); i++)
        openings->groups[i][nibbles[i]] |= openings->group_of[first];
}

static bool is_opening(const struct openings *openings, const uint8_t *pair)
{
    return openings->pairs[pair[0]][pair[1] / CHAR_BIT] >> pair[1] % CHAR_BIT & 1;
}

/* For each of 32 bytes, the groups that have both of its nibbles. */
WITH_AVX2 static inline __m256i groups_of(const uint8_t tables[2][NIBBLE_VALUES],
                                          const uint8_t *data)
{
    __m256i bytes = _mm256_loadu_si256((const void *)data), nibble = _mm256_set1_epi8(0xf);
    __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)tables[0]));
    __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)tables[1]));
    return _mm256_shuffle_epi8(low, bytes & nibble) &
           _mm256_shuffle_epi8(high, _mm256_srli_epi16(bytes, 4) & nibble);
}

/* Stops at a pair, or short of the end. */
WITH_AVX2 static size_t skip_blocks(const struct openings *openings, const uint8_t *data,
                                    size_t size, size_t at)
{
    for (; at + sizeof(__m256i) < size; at += sizeof(__m256i)) {
        __m256i common =
            groups_of(openings->groups, data + at) & groups_of(openings->groups + 2, data + at + 1);
        __m256i none = _mm256_cmpeq_epi8(common, _mm256_setzero_si256());
        for (uint32_t places = ~(uint32_t)_mm256_movemask_epi8(none); places; places &= places - 1)
            if (is_opening(openings, data + at + __builtin_ctz(places)))
                return at + (size_t)__builtin_ctz(places);
    }
    return at;
}

size_t openings_find(const struct openings *openings, const uint8_t *data, size_t size, size_t at)
{
    if (__builtin_cpu_supports("avx2"))
        at = skip_blocks(openings, data, size, at);
    for (; at + 1 < size; at++)
        if (is_opening(openings, data + at))
            return at;
    return size;
}
