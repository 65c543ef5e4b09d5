/* Choosing among the things that a person's word could mean. */
#pragma once

#include "base/json.h"

struct reference_kind {
    const char *singular, *plural;
    const char *name_key;
};

/* The end of the id, because its start is a time, which many share. */
const char *id_shortened(const char *id);
const char *short_id(const json_t *item);
/* An id comes before a name, and a name before the rest. Several are ERR_CONFLICT. */
MUST_USE bool reference_choose(const struct reference_kind *kind, const char *ref,
                               json_t *candidates, json_t **out, struct error *err);
