/* Visiting all of a tree that nothing else is changing. */
#pragma once

#include "base/error.h"

#include <sys/stat.h>

/* Told often that long work goes on. Start from {0} to be told nothing. */
struct pulse {
    void (*beat)(void *context);
    void *context;
};

static inline void pulse_beat(struct pulse pulse)
{
    if (pulse.beat)
        pulse.beat(pulse.context);
}

struct walk {
    int top;
    /* `path` is relative to `top`. */
    bool (*visit)(void *context, const char *path, const struct statx *status, struct error *err);
    void *context;
    struct pulse pulse;
};

/*
 * Visits what is below `folder` ("" is the top) in walk_order, following no links. A path that the
 * kernel would not take is ERR_LIMIT.
 */
MUST_USE bool walk_below(const struct walk *walk, const char *folder, struct error *err);
/* As strcmp, but all that is in a folder comes right after it. */
int walk_order(const char *a, const char *b);
bool walk_is_below(const char *path, const char *folder);
