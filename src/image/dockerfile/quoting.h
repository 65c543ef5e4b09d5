/* From a Dockerfile's quotes, escapes and variables to the words of image/plan/word.h. */
#pragma once

#include "base/file.h"
#include "base/json.h"

/* The size of the first argument of `text`: up to a blank that is neither quoted nor escaped. */
size_t argument_size(const char *text, char escape);
/* Adds each argument as it is written. */
void arguments_split(const char *text, char escape, struct names *out);

/* Both append a word. */
MUST_USE bool word_from_argument(struct buf *out, const char *text, char escape, struct error *err);
/* In the body of a heredoc, quotes are plain and most backslashes too. */
MUST_USE bool word_from_heredoc(struct buf *out, const char *body, struct error *err);
