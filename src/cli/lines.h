/* Files of NAME=VALUE lines, as people write them. No I/O. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define BLANKS " \t"

/* `line` is trimmed, and may be changed. */
typedef bool line_visitor(char *line, size_t number, void *context, struct error *err);

/*
 * Visits each line that is neither blank nor a comment, and names its number in a failure. The text
 * is UTF-8 or, after a byte order mark, UTF-16, with any line ending.
 */
MUST_USE bool lines_visit(struct slice contents, line_visitor *visit, void *context,
                          struct error *err);
char *line_trim(char *text);
/* Without the CR or space that a pasted value picks up. NULL for NULL, or if nothing is left. */
char *trimmed_copy(const char *text);
/* Takes off a comment, blanks, and a pair of quotes around the whole value. */
MUST_USE bool line_clean_value(char **value, struct error *err);
