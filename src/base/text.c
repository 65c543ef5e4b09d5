#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

bool text_copy(char *out, size_t out_size, const char *text)
{
    size_t size = strnlen(text, out_size);
    size_t kept = MIN_OF(size, out_size - 1);
    memmove(out, text, kept);
    out[kept] = 0;
    return kept == size;
}

bool text_format(char *out, size_t out_size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(out, out_size, format, arguments);
    va_end(arguments);
    return size >= 0 && (size_t)size < out_size;
}

bool text_to_number(const char *text, uint64_t max, uint64_t *out)
{
    uint64_t value = 0;
    if (!*text)
        return false;
    for (; *text; text++) {
        uint64_t digit = (uint64_t)(*text - '0');
        if (digit > 9 || digit > max || value > (max - digit) / 10)
            return false;
        value = value * 10 + digit;
    }
    *out = value;
    return true;
}

static const char hex_digits[] = "0123456789abcdef";

void text_hex(char *out, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    for (size_t i = 0; i < size; i++) {
        out[2 * i] = hex_digits[bytes[i] >> 4];
        out[2 * i + 1] = hex_digits[bytes[i] & 15];
    }
    out[2 * size] = 0;
}

bool text_is_hex(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (!text[i] || !strchr(hex_digits, text[i]))
            return false;
    return true;
}

size_t utf8_character_size(const uint8_t *data, size_t size)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (!size)
        return 0;
    if (data[0] < 0x80)
        return 1;
    size_t width = data[0] >= 0xf0 ? 4 : data[0] >= 0xe0 ? 3 : 2;
    if (data[0] < 0xc0 || data[0] > 0xf4 || width > size)
        return 0;
    uint32_t point = data[0] & (0x7fU >> width);
    for (size_t i = 1; i < width; i++) {
        if ((data[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (data[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[width] || point > 0x10ffff || surrogate ? 0 : width;
}

static size_t valid_prefix(const uint8_t *data, size_t size)
{
    size_t at = 0;
    for (size_t width = 1; width && at < size; at += width)
        width = utf8_character_size(data + at, size - at);
    return at;
}

bool utf8_valid(struct slice bytes)
{
    return valid_prefix(bytes.data, bytes.size) == bytes.size;
}

void utf8_repair(struct buf *out, struct slice bytes)
{
    for (size_t at = 0; at < bytes.size; at++) {
        size_t valid = valid_prefix(bytes.data + at, bytes.size - at);
        buf_append(out, bytes.data + at, valid);
        at += valid;
        if (at < bytes.size)
            buf_append_text(out, "\xef\xbf\xbd");
    }
}

void text_printable(char *out, size_t out_size, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    size_t used = 0;
    for (size_t at = 0; at < size && used + 1 < out_size;) {
        size_t width = utf8_character_size(bytes + at, size - at);
        bool c0_control = width == 1 && (bytes[at] < ' ' || bytes[at] == 0x7f);
        bool c1_control = width == 2 && bytes[at] == 0xc2 && bytes[at + 1] < 0xa0;
        if (!width || c0_control || c1_control) {
            out[used++] = bytes[at] && strchr("\t\r\n", bytes[at]) ? ' ' : '?';
            at += width ? width : 1;
            continue;
        }
        if (used + width >= out_size)
            break;
        memcpy(out + used, bytes + at, width);
        used += width;
        at += width;
    }
    out[used] = 0;
}
