/* Patterns for relative paths, much as in .gitignore. */
#pragma once

#include "base/file.h"

/* Start from {0}. */
struct globs {
    struct names *pattern; /* each as its segments */
    size_t count;
};

#define autoglobs __attribute__((cleanup(globs_free)))
void globs_free(struct globs *globs);
/*
 * A segment is as for the shell, with {a,b}, and "**" is any number of segments. A pattern with no
 * slash but a trailing one matches at any depth.
 */
void globs_add(struct globs *globs, const char *pattern);
/* Whether one of them matches the path, or a folder that it is in. */
bool globs_match(const struct globs *globs, const char *path);
/* One segment, spelled for fnmatch with FNM_EXTMATCH. Free the result. */
char *glob_with_choices(const char *text);
