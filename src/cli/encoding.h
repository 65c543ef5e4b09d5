/* Text as editors and shells save it. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Appends text as UTF-8, converting it if a byte order mark says that it is UTF-16. */
MUST_USE bool decode_text(struct slice contents, struct buf *out, struct error *err);
/* The size of the byte order mark that starts this UTF-8 text, or 0. */
size_t byte_order_mark_size(const char *text);
