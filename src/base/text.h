/* Small operations on text. */
#pragma once

#include "base/buf.h"

#include <string.h>

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline struct slice text_slice(const char *text)
{
    return (struct slice){(const uint8_t *)text, strlen(text)};
}

/* Both always terminate `out`, and return false if the text had to be cut. */
bool text_copy(char *out, size_t out_size, const char *text);
PRINTF_LIKE(3) bool text_format(char *out, size_t out_size, const char *format, ...);

/* Accepts decimal digits only, up to `max`. */
MUST_USE bool text_to_number(const char *text, uint64_t max, uint64_t *out);

/* Writes 2 * size lower-case digits and a NUL. */
void text_hex(char *out, const void *data, size_t size);
bool text_is_hex(const char *text, size_t size);

/* The length of the well-formed UTF-8 character at the start of `data`, or 0. */
size_t utf8_character_size(const uint8_t *data, size_t size);
bool utf8_valid(struct slice bytes);
/* Appends `bytes` with U+FFFD in place of each byte that is not part of a character. */
void utf8_repair(struct buf *out, struct slice bytes);

/* Copies what fits as one line that is safe for a log or a terminal: valid UTF-8, no controls. */
void text_printable(char *out, size_t out_size, const void *data, size_t size);
