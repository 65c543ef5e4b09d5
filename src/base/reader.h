/* The one reader of hostile bytes. Failure sticks: check `bad` before acting on any value. */
#pragma once

#include "base/buf.h"

#include <string.h>

struct reader {
    const uint8_t *at;
    size_t left;
    bool bad;
};

static inline struct reader rd_start(struct slice bytes)
{
    return (struct reader){.at = bytes.data, .left = bytes.size};
}

/* The next `size` bytes, or an empty slice if there are fewer. */
static inline struct slice rd_take(struct reader *reader, size_t size)
{
    if (reader->bad || size > reader->left) {
        reader->bad = true;
        return (struct slice){0};
    }
    struct slice taken = {reader->at, size};
    if (size)
        reader->at += size;
    reader->left -= size;
    return taken;
}

/* The bytes before the next NUL, which is taken too. */
static inline struct slice rd_string(struct reader *reader)
{
    size_t size = reader->left ? strnlen((const char *)reader->at, reader->left) : 0;
    struct slice taken = rd_take(reader, size + 1);
    return (struct slice){taken.data, reader->bad ? 0 : size};
}

/* A big-endian number of 1 to 8 bytes. */
static inline uint64_t rd_be(struct reader *reader, size_t width)
{
    struct slice bytes = rd_take(reader, width);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | bytes.data[i];
    return value;
}

/* A little-endian number of 1 to 8 bytes. */
static inline uint64_t rd_le(struct reader *reader, size_t width)
{
    struct slice bytes = rd_take(reader, width);
    uint64_t value = 0;
    for (size_t i = bytes.size; i > 0; i--)
        value = value << 8 | bytes.data[i - 1];
    return value;
}
