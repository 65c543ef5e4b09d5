/* A Dockerfile's text, cut into directives and instructions. */
#pragma once

#include "base/json.h"

enum {
    HEREDOCS_MAX = 32,
    KEYWORD_SIZE = 48,
};

#define BLANKS " \t\v\f"

struct heredoc {
    char *name;
    bool is_quoted, drops_tabs;
    size_t start, end; /* of its "<<NAME" in the instruction's text */
    struct buf body;
};

/* Start from {0}. All of it is UTF-8. */
struct instruction {
    size_t line;
    char keyword[KEYWORD_SIZE]; /* in upper case; "" at the file's end */
    char *text;                 /* what follows, joined into one line and trimmed */
    size_t heredoc_count;
    struct heredoc heredoc[HEREDOCS_MAX];
};

void instruction_free(struct instruction *instruction);

/* It borrows the text. After a failure, `line` is the one at fault. */
struct line_reader {
    struct slice rest;
    size_t line;
    char line_end;
    char escape;
};

/* Skips a byte order mark. Lines end in LF or CRLF, or in CR if there is no LF at all. */
struct line_reader line_reader_on(struct slice text);
/* Replaces the contents of `out`. False at the end. */
bool line_reader_next(struct line_reader *reader, struct buf *out);

/* Comes first. Puts each "# airlock-NAME=VALUE" into `ours` as NAME: {"value", "line"}. */
MUST_USE bool read_directives(struct line_reader *reader, json_t *ours, struct error *err);
MUST_USE bool read_instruction(struct line_reader *reader, struct instruction *out,
                               struct error *err);

/* Cuts the blanks off the end, and returns what follows those at the start. */
char *trim_blanks(char *text);
