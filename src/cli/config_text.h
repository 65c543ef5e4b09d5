/* The text of a configuration file: a flag on each line, as `name = value`. No I/O. */
#pragma once

#include "base/buf.h"
#include "cli/options.h"

enum {
    CONFIG_MAX_SIZE = 256 * KIB,
    CONFIG_MAX_SETTINGS = 4096,
};

struct setting {
    char *name;  /* as its flag is spelled, without the leading dashes */
    char *value; /* NULL if the name stands alone */
    size_t line;
    bool applied;
};

/* Start from {0}. */
struct config_file {
    char *path; /* absolute; NULL if there is no file */
    bool is_public;
    size_t exposed_line; /* one with a password that every user can read, or 0 */
    struct setting *setting;
    size_t count;
};

#define autoconfigfile __attribute__((cleanup(config_file_free)))
void config_file_free(struct config_file *config);

/* Set `path` first. Any name passes. No failure shows a value, since it may be secret. */
MUST_USE bool config_file_parse(struct slice contents, struct config_file *config,
                                struct error *err);
/*
 * Gives their settings to the options that neither the command line (see `given` in the syntax) nor
 * a variable has set. They borrow from `config`. Paths start at the file's folder.
 */
MUST_USE bool config_apply(struct config_file *config, const struct cli_syntax *syntax,
                           struct error *err);
/* The same for one option, whatever the other names are. */
MUST_USE bool config_apply_one(struct config_file *config, const struct cli_option *option,
                               struct error *err);
/* Puts the file and line before a later complaint, if that is about a setting that was applied. */
void config_blame(const struct config_file *config, struct error *err);
