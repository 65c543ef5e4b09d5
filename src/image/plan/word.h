/*
 * A word is text whose variables are filled in during a build, once the image's own are known. It
 * has no quotes: a backslash makes the next character plain, and $NAME, ${NAME}, ${NAME:-WORD},
 * ${NAME:+WORD} and ${NAME:?WORD} (those three also without the colon) are as in a shell. Any other
 * "$" is plain.
 */
#pragma once

#include "base/json.h"

enum {
    WORD_MAX_SIZE = MIB,
    WORD_MAX_DEPTH = 16,
};

/* Appends the word that stands for exactly `text`. */
void word_quote(struct buf *out, const char *text);
/* Appends what `word` comes to. `variables` is NULL, or an object of strings. */
MUST_USE bool word_expand(struct buf *out, const char *word, const json_t *variables,
                          struct error *err);
/* Whether it is well-formed, whatever the variables: its braces close, and are not too deep. */
MUST_USE bool word_check(const char *word, struct error *err);
/* The length of the NAME that `text` starts with, or 0. */
size_t word_name_size(const char *text);
