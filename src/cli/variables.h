/* Environment variables from -e and --env-file, gathered in a JSON object. */
#pragma once

#include "base/json.h"
#include "cli/options.h"

/* Start from {0}. */
struct variable_options {
    struct arguments assignments, files;
};

/* Rows for a command's table of options. */
#define VARIABLE_OPTIONS(o)                                                                        \
    {"env", 'e', "KEY[=VALUE]", "set a variable, or pass yours on", .list = &(o)->assignments},    \
    {                                                                                              \
        "env-file", 0, "FILE", "read variables from a file", .list = &(o)->files                   \
    }

#define autovariables __attribute__((cleanup(variable_options_free)))
void variable_options_free(struct variable_options *options);
/* Files come first, so that -e wins. */
MUST_USE bool variables_gather(const struct variable_options *options, json_t *into,
                               struct error *err);
/* The contents of one file, in UTF-8 or, after a byte order mark, UTF-16. */
MUST_USE bool variables_parse(struct slice contents, json_t *into, struct error *err);
