/* The agent's files in the root filesystem, which may be full, and may have anything anywhere. */
#pragma once

#include "base/file.h"

/* As file_read, but only of a regular file: a pipe in its place would stall the agent. */
MUST_USE bool files_read(const char *path, size_t max_size, struct buf *out, struct error *err);
/*
 * Gives `path`, which is absolute, these contents. Writes nothing if it has them, and leaves what
 * was there if it fails.
 */
MUST_USE bool files_put(const char *path, struct slice contents, mode_t mode, struct error *err);
