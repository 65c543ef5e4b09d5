/* What those who turn a request into a plan have in common. Results are new references. */
#pragma once

#include "image/plan/plan.h"

/* Runs `text` with bash or, in an image that has none, with sh. */
json_t *shell_argv(const char *text, bool login);
/* The word that stands for exactly `text`. */
json_t *literal_word(const char *text);
/* `verb` and as much of `detail` as suits a log, on one line. */
json_t *step_label(const char *verb, const char *detail);
/* Up to four octal digits, after any zeros. */
MUST_USE bool parse_octal_mode(const char *text, json_int_t *out);
