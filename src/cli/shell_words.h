/* Reading and continuing a command line that is being typed in bash. Nothing is expanded. */
#pragma once

#include "base/file.h"

/* The quote that is open, as its character. */
enum quoting {
    QUOTING_NONE = 0,
    QUOTING_SINGLE = '\'',
    QUOTING_DOUBLE = '"',
};

/* Adds the words without their quotes. After a blank, or if there is nothing, the last is "". */
enum quoting shell_words_split(const char *line, struct names *words);
/* Appends what bash reads as `text`, in a place with that quote open. It stays open. */
void shell_words_quote(struct buf *out, const char *text, enum quoting quoting);
