/* Extended attributes. A list of them is names and values, each followed by a NUL. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Appends those in "user." that are text, as many as a file_info holds. */
void attributes_read(const char *path, struct buf *out);
/* Copies what it can, access lists included, but no capabilities: a write drops those. */
void attributes_copy(const char *from, int to);
/* Makes `list` the file's only attributes whose names begin with `prefix`. */
MUST_USE bool attributes_replace(int fd, const char *prefix, struct slice list, struct error *err);
