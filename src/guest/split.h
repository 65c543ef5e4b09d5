/* Taking lines and fields from a slice. */
#pragma once

#include "base/buf.h"

#include <string.h>

/* Removes from `rest` all up to and including the first separator, and returns it without that. */
static inline struct slice slice_cut(struct slice *rest, char separator)
{
    if (!rest->size)
        return *rest;
    const uint8_t *end = memchr(rest->data, separator, rest->size);
    struct slice piece = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    size_t used = piece.size + (end != NULL);
    *rest = (struct slice){rest->data + used, rest->size - used};
    return piece;
}

static inline bool slice_is(struct slice slice, const char *text)
{
    return slice.size == strlen(text) && (!slice.size || memcmp(slice.data, text, slice.size) == 0);
}

/* Free the result. */
static inline char *slice_text(struct slice slice)
{
    return must_strndup((const char *)slice.data, slice.size);
}
