/* Moving a single machine's records into a cluster's empty database. */
#pragma once

#include "store/store.h"

/* A database has at most one. Members wait while it is not completed. */
struct import_record {
    int64_t started_at, completed_at;
};

MUST_USE bool store_get_import(struct transaction *tx, struct import_record *out,
                               struct error *err);
MUST_USE bool store_put_import(struct transaction *tx, const struct import_record *import,
                               struct error *err);
