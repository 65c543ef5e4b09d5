/* From a Dockerfile to the steps of a plan. No I/O. docs/dockerfiles.md says what it takes. */
#pragma once

#include "base/json.h"

enum {
    DOCKERFILE_MAX_SIZE = MIB
};

struct dockerfile_options {
    const char *file_name;    /* for errors */
    const json_t *build_args; /* NULL, or an object of strings */
    const char *target;       /* the name of a stage; NULL is the last */
    /* Of all that variables are replaced by, which can be far more than the text. 0 is no limit. */
    size_t filled_max_size;
};

/* Start from {0}. */
struct dockerfile {
    /*
     * As in image/plan/plan.h, but for a copy from the context, which context.h completes: in
     * place of "archive" it has "context": "copy" or "add".
     */
    json_t *steps;
    json_t *directives;  /* each "# airlock-NAME=VALUE", as NAME: {"value", "line"} */
    json_t *unused_args; /* the names of the build arguments that no ARG declares */
    bool has_command;    /* its own CMD or ENTRYPOINT holds at the end */
};

#define autodockerfile __attribute__((cleanup(dockerfile_free)))
void dockerfile_free(struct dockerfile *dockerfile);

/* An error starts with the file's name and, if one line is at fault, its number. */
MUST_USE bool dockerfile_parse(struct slice text, const struct dockerfile_options *options,
                               struct dockerfile *out, struct error *err);
