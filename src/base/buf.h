/* A growable byte buffer. It has no limit of its own: bound what you append. */
#pragma once

#include "base/scope.h"

/* A view of bytes that someone else owns. */
struct slice {
    const uint8_t *data;
    size_t size;
};

/* Start from {0}. After any append, a NUL that `size` does not count follows the data. */
struct buf {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

#define autobuf __attribute__((cleanup(buf_free)))
/* For a buffer that holds a secret. */
#define autowipe __attribute__((cleanup(buf_wipe)))

void buf_free(struct buf *buf);
void buf_wipe(struct buf *buf);
/* Returns room for `size` more bytes; buf_commit says how many of them were filled. */
uint8_t *buf_reserve(struct buf *buf, size_t size);
void buf_commit(struct buf *buf, size_t size);
void buf_append(struct buf *buf, const void *data, size_t size);
void buf_append_text(struct buf *buf, const char *text);
PRINTF_LIKE(2) void buf_printf(struct buf *buf, const char *format, ...);
/* Appends the low `width` bytes of `value`, most significant first. */
void buf_append_be(struct buf *buf, uint64_t value, size_t width);
/* Drops the first `size` bytes. */
void buf_consume(struct buf *buf, size_t size);
void buf_clear(struct buf *buf);
/* The contents as a C string; "" when empty. */
const char *buf_text(const struct buf *buf);

static inline struct slice buf_slice(const struct buf *buf)
{
    return (struct slice){buf->data, buf->size};
}
