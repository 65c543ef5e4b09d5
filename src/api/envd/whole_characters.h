/*
 * Cuts output between UTF-8 characters, because older clients decode each piece by itself. No I/O.
 */
#pragma once

#include "base/buf.h"

/* Start from {0}. */
struct character_joiner {
    uint8_t held[3]; /* the start of a character whose end has not come */
    size_t held_size;
    bool binary; /* the output has shown that it is not text, so that end may never come */
};

/* Appends what was held and then `data`, but for a last character that is not whole. */
void joiner_add(struct character_joiner *joiner, struct slice data, struct buf *out);
/* Appends what is held. */
void joiner_release(struct character_joiner *joiner, struct buf *out);
