/* The patterns of a .dockerignore. No I/O. */
#pragma once

#include "base/file.h"

enum {
    IGNORE_MAX_SIZE = MIB
};

/* Adds to `rules`. An error starts with `file_name` and the line. */
MUST_USE bool ignore_parse(struct slice text, const char *file_name, struct names *rules,
                           struct error *err);
/* These two take a clean path, relative to the context. */
bool ignore_excludes(const struct names *rules, const char *path);
/* Whether an exception could bring back something below this folder. */
bool ignore_may_except_below(const struct names *rules, const char *folder);
