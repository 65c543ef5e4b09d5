#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    FIRST_CAPACITY = 128
};

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

void buf_wipe(struct buf *buf)
{
    if (buf->data)
        explicit_bzero(buf->data, buf->capacity);
    buf_free(buf);
}

uint8_t *buf_reserve(struct buf *buf, size_t size)
{
    if (size > SIZE_MAX / 4 - buf->size)
        abort();
    size_t needed = buf->size + size + 1;
    if (needed > buf->capacity) {
        size_t doubled = buf->capacity ? buf->capacity * 2 : FIRST_CAPACITY;
        buf->capacity = MAX_OF(needed, doubled);
        buf->data = must_realloc(buf->data, buf->capacity);
        buf->data[buf->size] = 0;
    }
    return buf->data + buf->size;
}

void buf_commit(struct buf *buf, size_t size)
{
    buf->size += size;
    buf->data[buf->size] = 0;
}

void buf_append(struct buf *buf, const void *data, size_t size)
{
    uint8_t *room = buf_reserve(buf, size);
    if (size)
        memcpy(room, data, size);
    buf_commit(buf, size);
}

void buf_append_text(struct buf *buf, const char *text)
{
    buf_append(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    char *room = (char *)buf_reserve(buf, 0);
    size_t room_size = buf->capacity - buf->size;
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(room, room_size, format, arguments);
    va_end(arguments);
    if (size < 0)
        abort();
    if ((size_t)size >= room_size) {
        /* It may be part of a secret, and buf_wipe does not reach a block that has moved. */
        explicit_bzero(room, room_size);
        va_start(arguments, format);
        vsnprintf((char *)buf_reserve(buf, (size_t)size), (size_t)size + 1, format, arguments);
        va_end(arguments);
    }
    buf_commit(buf, (size_t)size);
}

void buf_append_be(struct buf *buf, uint64_t value, size_t width)
{
    uint8_t *room = buf_reserve(buf, width);
    for (size_t i = 0; i < width; i++)
        room[i] = (uint8_t)(value >> (8 * (width - 1 - i)));
    buf_commit(buf, width);
}

void buf_consume(struct buf *buf, size_t size)
{
    size = MIN_OF(size, buf->size);
    if (!size)
        return;
    buf->size -= size;
    memmove(buf->data, buf->data + size, buf->size);
    buf->data[buf->size] = 0;
}

void buf_clear(struct buf *buf)
{
    buf_consume(buf, buf->size);
}

const char *buf_text(const struct buf *buf)
{
    return buf->data ? (const char *)buf->data : "";
}
