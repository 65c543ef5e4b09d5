/* Command-line options from a table, which also gives --help. */
#pragma once

#include "base/error.h"

/* Arguments are borrowed from argv. */
struct arguments {
    const char **item;
    size_t count;
};

#define autoarguments __attribute__((cleanup(arguments_free)))
void arguments_free(struct arguments *arguments);

struct duration_option {
    bool given;
    uint32_t seconds;
};

/* Set exactly one destination. What is there beforehand is the default. */
struct cli_option {
    const char *name;       /* without dashes */
    char letter;            /* or 0 */
    const char *value_name; /* such as "DIR"; NULL for a flag */
    const char *help;       /* NULL hides the option */
    bool *flag;
    const char **text;                /* the last one wins */
    struct arguments *list;           /* may be repeated */
    uint32_t *number;                 /* from `min` to `max` */
    uint32_t *mebibytes;              /* 512, 512m, 2g or 2GiB; from `min` to `max` */
    struct duration_option *duration; /* 30, 5m or 1h30m; rounded up to whole seconds */
    uint32_t min, max;
    /* For a configuration file: */
    const char *variable; /* wins over the file, if it is set */
    bool one_off;         /* has no place there */
};

struct cli_syntax {
    const char *command;  /* "run" */
    const char *operands; /* "COMMAND [ARG...]"; NULL if there are none */
    const char *about;    /* lines of at most 80 columns, without a final newline */
    const char *examples; /* likewise; may be NULL */
    const struct cli_option *options;
    size_t option_count;
    size_t min_operands;
    size_t max_operands; /* 0 for any number */
    /* Options end at this operand, counted from 1, where a command line starts; 0 for never. */
    size_t command_operand;
    int failure_status; /* for wrong usage; 0 means CLI_EXIT_USAGE */
    bool *given;        /* NULL, or one for each option: whether the command line has it */
};

/*
 * Takes argv from the command's name on. Accepts --name VALUE, --name=VALUE, -n VALUE, -nVALUE,
 * joined letters and "--". `operands` may be NULL if there are none. False means that help or a
 * complaint was printed, and that the program should end with `*status`.
 */
MUST_USE bool cli_parse(const struct cli_syntax *syntax, int argc, char **argv,
                        struct arguments *operands, int *status);
/* Gives a value to an option that is not a flag. The value is borrowed. */
MUST_USE bool cli_store(const struct cli_option *option, const char *value, struct error *err);
/* Complains as cli_parse does, of what only the command can judge. Returns the exit status. */
int cli_misused(const struct cli_syntax *syntax, const char *complaint);
