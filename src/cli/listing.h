/* A list from the server, printed as a table, as ids or as JSON. */
#pragma once

#include "base/json.h"

struct listing {
    const char *headings;                    /* separated by commas */
    json_t *(*make_row)(const json_t *item); /* an array of strings; an empty one shows as "-" */
    const char *id_key;                      /* what `quiet` prints */
};

struct listing_options {
    bool json, quiet;
};

/* Rows for a command's table of options. */
#define LISTING_OPTIONS(o)                                                                         \
    {"json", 0, NULL, "print them in full, as a JSON array", .flag = &(o)->json},                  \
    {                                                                                              \
        "quiet", 'q', NULL, "print their ids only", .flag = &(o)->quiet                            \
    }

void listing_print(const struct listing *listing, const struct listing_options *options,
                   const json_t *items);

/* Cells from the value under `key`: new strings, which are empty if there is none. */
json_t *cell_age(const json_t *object, const char *key);
json_t *cell_amount(const json_t *object, const char *key, const char *unit);
json_t *cell_bytes(const json_t *object, const char *key);
