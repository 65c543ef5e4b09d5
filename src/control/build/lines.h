/* Turns what a program prints into lines of plain text. No I/O. */
#pragma once

#include "store/builds.h"

/* Start from {0}. */
struct line_splitter {
    uint8_t text[BUILD_LINE_SIZE - 1];
    size_t size;
    enum {
        ESCAPE_NONE,
        ESCAPE_BEGUN,
        ESCAPE_SEQUENCE
    } escape;
    bool returned; /* what comes next, unless it ends the line, replaces it */
};

typedef void line_taker(void *context, const char *line);

/* Colours are dropped, a progress bar is kept as it ended, and a long line is broken. */
void lines_feed(struct line_splitter *splitter, struct slice bytes, line_taker *take,
                void *context);
/* Gives up the line that has no end yet, if there is one. */
void lines_flush(struct line_splitter *splitter, line_taker *take, void *context);
