/* Editors on Windows begin UTF-8 text with a byte order mark. */
#pragma once

#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The size of the mark at the start of `text`, or 0. */
static inline size_t bom_size(struct slice text)
{
    const size_t size = strlen(BYTE_ORDER_MARK);
    return text.size >= size && memcmp(text.data, BYTE_ORDER_MARK, size) == 0 ? size : 0;
}
