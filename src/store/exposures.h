/* What a client has said about one port of a sandbox. */
#pragma once

#include "store/store.h"

enum {
    EXPOSURES_MAX = 256 /* of one sandbox, open or closed */
};

struct exposure {
    uint16_t port;
    bool is_open, is_public;
    int64_t created_at, updated_at;
};

struct exposures {
    size_t count;
    struct exposure item[EXPOSURES_MAX];
};

MUST_USE bool store_put_exposure(struct transaction *tx, const char *sandbox_id,
                                 const struct exposure *exposure, struct error *err);
MUST_USE bool store_get_exposure(struct transaction *tx, const char *sandbox_id, uint16_t port,
                                 struct exposure *out, struct error *err);
/* By port. */
MUST_USE bool store_list_exposures(struct transaction *tx, const char *sandbox_id,
                                   struct exposures *out, struct error *err);
MUST_USE bool store_count_exposures(struct transaction *tx, const char *sandbox_id, int64_t *count,
                                    struct error *err);
MUST_USE bool store_delete_closed_exposures(struct transaction *tx, const char *sandbox_id,
                                            struct error *err);
