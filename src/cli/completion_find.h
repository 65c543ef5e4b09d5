/* What may come next on a command line, by the commands' own tables. No I/O. */
#pragma once

#include "base/file.h"
#include "cli/group.h"

/* Start from {0}. Its pointers are into the words. */
struct offers {
    struct names text, about; /* in pairs; each text is a whole word */
    enum {
        PATHS_NONE,
        PATHS_FILES,
        PATHS_FOLDERS
    } paths;
    /* What a server would have to be asked for. */
    enum {
        WANTS_NOTHING,
        WANTS_SANDBOXES,
        WANTS_TEMPLATES,
        WANTS_CHECKPOINTS
    } wants;
    bool as_copy_side;   /* sandboxes are followed by a colon */
    const char *state;   /* the line's --state, or NULL */
    const char *sandbox; /* the line's sandbox, or NULL */
    const char *typed;   /* the last word */
    size_t value_at;     /* in it: after `--name=`, or 0 */
};

#define autooffers __attribute__((cleanup(offers_free)))
void offers_free(struct offers *offers);
/* Passes over what does not start as the typed word does, and what is there already. */
void offers_add(struct offers *offers, const char *value, const char *about);

/* `words` follow the program's name. There is at least one, and the last is being typed. */
void completion_find(const struct command_group *program, char **words, size_t count,
                     struct offers *offers);
