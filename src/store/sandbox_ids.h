/* The ids of the sandboxes of every organisation, for a search that cannot name one. */
#pragma once

#include "store/store.h"

/* Adds up to `limit` to `out`, newest first. `before_id` is NULL to start at the newest. */
MUST_USE bool store_list_sandbox_ids(struct transaction *tx, const char *before_id, size_t limit,
                                     struct names *out, struct error *err);
