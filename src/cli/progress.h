/* One line on standard error that shows a copy's progress. It stays silent off a terminal. */
#pragma once

#include "base/scope.h"

/* {0} shows nothing. */
struct progress {
    const char *label;    /* borrowed */
    uint64_t done, total; /* a total of 0 is unknown */
    int64_t began_ms, drawn_ms;
    bool drawn;
};

bool progress_wanted(void);
void progress_begin(struct progress *progress, const char *label, uint64_t total);
void progress_add(struct progress *progress, size_t size);
/* Draws the full bar, and leaves it. */
void progress_finish(struct progress *progress);
/* Wipes the line, ahead of a message. */
void progress_break(struct progress *progress);
