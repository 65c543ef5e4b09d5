/* A clean path is "a/b", or "" for the root. ".." undoes the name before it, and stops there. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <limits.h>

MUST_USE bool path_clean(const char *path, char out[PATH_MAX], struct error *err);
/* The same, of any length. */
void path_append_clean(struct buf *out, const char *path);
