/* What the files of the Dockerfile parser share. */
#pragma once

#include "base/file.h"
#include "image/dockerfile/dockerfile.h"
#include "image/dockerfile/reader.h"

enum {
    STAGES_MAX = 256,
    /* Of all stages, needed or not. */
    STEPS_MAX = 4096,
    VARIABLES_MAX = 1024,
    /* Linux passes no longer argument or variable to a program. */
    ARGUMENT_MAX_SIZE = 128 * KIB - 1,
};

struct stage {
    char *name;    /* NULL if it has none */
    json_t *steps; /* their "stage" counts in the parser's stages */
    /* As far as the text tells: a string, false if it is unset, null if the image has a say. */
    json_t *variables;
    bool has_entrypoint, has_cmd, has_own_cmd;
    /* A bad FROM or something unsupported, which only matters if the stage is needed. */
    struct error fault;
    size_t line; /* of the fault, or else of its FROM */
};

struct parser {
    const struct dockerfile_options *options;
    struct line_reader reader;
    struct instruction instruction;
    const char *arguments; /* the instruction's text after its flags */
    json_t *flags;         /* by name, as written; "" for one without a value */
    json_t *globals;       /* as a stage's variables */
    json_t *declared;      /* the names of all ARGs, as a set */
    struct stage stage[STAGES_MAX];
    size_t stage_count, step_count, filled_size;
    struct stage *current; /* NULL before the first FROM */
    struct error *err;
};

/* In stages.c. */
void stages_free(struct parser *parser);
MUST_USE bool parse_from(struct parser *parser);
/* What a COPY's --from names. An image or a template gets a stage of its own. */
MUST_USE bool stage_for_copy(struct parser *parser, const char *name, size_t *out);
/* The steps of the target and of what it needs. `*line` is that of a failure, or 0. */
MUST_USE bool stages_link(struct parser *parser, struct dockerfile *out, size_t *line);

/* In steps.c. Takes `step`, gives it the instruction's label and line, and ends the stage with it.
 */
MUST_USE bool add_step(struct parser *parser, struct stage *stage, json_t *step);
/* Sets `*out` only if the arguments are a JSON array. */
MUST_USE bool parse_json_form(struct parser *parser, json_t **out);
MUST_USE bool parse_run(struct parser *parser);
MUST_USE bool parse_cmd(struct parser *parser);
MUST_USE bool parse_entrypoint(struct parser *parser);
MUST_USE bool parse_shell(struct parser *parser);
MUST_USE bool parse_workdir(struct parser *parser);
MUST_USE bool parse_user(struct parser *parser);

/* In variables.c. */
json_t *platform_variables(const json_t *build_args);
/* Counts bytes that variables have brought about. ERR_LIMIT once they are too many. */
MUST_USE bool count_filled(struct parser *parser, size_t size);
/* Sets `key` to the word for an argument as it is written. */
MUST_USE bool set_word(struct parser *parser, json_t *object, const char *key,
                       const char *argument);
/* Appends what an argument comes to, for those that are needed before the build. */
MUST_USE bool expand_now(struct parser *parser, const char *argument, struct buf *out);
/* The same, with only the ARGs that precede the first FROM. */
MUST_USE bool expand_global(struct parser *parser, const char *argument, struct buf *out);
MUST_USE bool parse_env(struct parser *parser);
MUST_USE bool parse_arg(struct parser *parser);

/* In copy.c. For ADD too. */
MUST_USE bool parse_copy(struct parser *parser);
