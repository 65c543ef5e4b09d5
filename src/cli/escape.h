/* Finds "~." at the start of a line of typing, which leaves a shell as it does in ssh. No I/O. */
#pragma once

#include "base/buf.h"

/* Start from {0}. */
enum escape_state {
    ESCAPE_LINE_START,
    ESCAPE_AFTER_TILDE,
    ESCAPE_MID_LINE,
};

/* Appends what is meant for the guest; "~~" gives one tilde. True at the escape. */
bool escape_scan(enum escape_state *state, struct slice typed, struct buf *out);
