/* The patterns by which a COPY finds its sources among an archive's names. No I/O. */
#pragma once

#include "base/file.h"

struct source_pattern {
    const char *text;
    struct names parts, parts_with_choices;
    bool wild;
    bool folder_only;
};

/* `text` is borrowed. */
void source_parse(const char *text, struct source_pattern *out);
void source_free(struct source_pattern *pattern);

/*
 * `name` is clean, as "/a/b", or "" for the archive's top. If it matches, or a folder that it is in
 * does, this is what follows the match: "" or "/b". Otherwise NULL.
 */
const char *source_match(const struct source_pattern *pattern, const char *name);
/* Of an entry, in that form. */
MUST_USE bool source_clean_name(const char *name, char **out, struct error *err);
