/* Reading standard input, into an empty buffer. More than `max_size` is ERR_LIMIT. */
#pragma once

#include "base/json.h"

/* All of a file, or for "-" of standard input. */
MUST_USE bool read_file_or_input(const char *path, size_t max_size, struct buf *out,
                                 struct error *err);
/*
 * All of it, or from a terminal one line that is not shown; that catches interrupts. The buffer is
 * allocated once, so that wiping it leaves no copy.
 */
MUST_USE bool read_hidden_input(const char *prompt, size_t max_size, struct buf *out,
                                struct error *err);
/* The same as a JSON string, without its last line ends. A failure calls it `noun`. */
MUST_USE bool read_hidden_string(const char *prompt, const char *noun, size_t max_size,
                                 json_t **out, struct error *err);
