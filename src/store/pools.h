/* The pools that clients have set. Organisation, reference and shape together name one. */
#pragma once

#include "store/store.h"

struct stored_pool {
    char org_id[ID_SIZE];
    char template_reference[TEMPLATE_REFERENCE_SIZE];
    struct resources resources;
    uint32_t size;
};

/* A size of 0 removes it. */
MUST_USE bool store_put_pool(struct transaction *tx, const struct stored_pool *pool,
                             struct error *err);
/* Fills in at most `limit`, of every organisation. */
MUST_USE bool store_list_pools(struct transaction *tx, size_t limit, struct stored_pool *out,
                               size_t *count, struct error *err);
