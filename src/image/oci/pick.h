/* Which of an archive's images is meant. No I/O. */
#pragma once

#include "base/json.h"

/*
 * `entries` are those of index.json or of Docker's manifest.json, and `pick` is NULL or a tag, with
 * or without its repository. `*out` is a new array of at least one of them: all of one image, which
 * may have several platforms.
 */
MUST_USE bool pick_entries(const json_t *entries, const char *pick, json_t **out,
                           struct error *err);
