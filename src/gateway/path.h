/*
 * Request paths against prefixes, by segment. Origins disagree on how to read a path, so a prefix
 * that grants something must hold in every reading, and one that denies in any. A `target` may
 * have a query, which is ignored.
 */
#pragma once

#include "base/scope.h"

enum {
    PATH_MAX_PREFIX = 2048
};

/* It starts with '/', and has no dot segment in any spelling, no encoded NUL and no '#'. */
bool path_is_plain(const char *target);
/* A plain path of visible ASCII, without a query. */
bool path_prefix_valid(const char *prefix);
/* "/a" and "/a/" both cover /a and /a/b, but neither /ab nor a path that is not plain. */
bool path_surely_under(const char *target, const char *prefix);
/* Also in another letter case or encoding, with doubled slashes, or if the path is not plain. */
bool path_possibly_under(const char *target, const char *prefix);
