/* Reading standard input. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* All of it, into an empty buffer that is allocated once. More than `max_size` is ERR_LIMIT. */
MUST_USE bool read_input(size_t max_size, struct buf *out, struct error *err);
/* The same, but from a terminal one line that is not shown. Catches interrupts in that case. */
MUST_USE bool read_hidden_input(const char *prompt, size_t max_size, struct buf *out,
                                struct error *err);
