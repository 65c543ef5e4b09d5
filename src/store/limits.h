/* What the operator allows each organisation, and what it uses. */
#pragma once

#include "store/store.h"

enum amount {
    AMOUNT_SANDBOXES,
    AMOUNT_VCPUS,
    AMOUNT_MEMORY,  /* in MiB */
    AMOUNT_STORAGE, /* in bytes */
    AMOUNT_COUNT
};

struct amounts {
    int64_t of[AMOUNT_COUNT];
};

enum {
    QUOTA_NONE = -1
};

/* The counters follow the records, in the transactions that write those. Pools are not in them. */
struct org_usage {
    struct amounts used;
    int64_t active_sandboxes; /* those that hold a VM, or are about to */
};

/* `quota` may be NULL. */
MUST_USE bool store_get_usage(struct transaction *tx, const char *org_id, struct org_usage *out,
                              struct amounts *quota, struct error *err);
MUST_USE bool store_put_quota(struct transaction *tx, const char *org_id,
                              const struct amounts *quota, struct error *err);

typedef void usage_visitor(void *context, const char *org_id, const char *org_name,
                           const struct org_usage *usage);

/* Of every organisation, by name. */
MUST_USE bool store_list_usage(struct transaction *tx, usage_visitor *visit, void *context,
                               struct error *err);

/* As gateway/bounds.h has them, or JSON's null. */
MUST_USE bool store_get_bounds(struct transaction *tx, const char *org_id, json_t **out,
                               struct error *err);
MUST_USE bool store_put_bounds(struct transaction *tx, const char *org_id, const json_t *bounds,
                               struct error *err);
/* Appends their ids to an array. */
MUST_USE bool store_list_active_sandboxes(struct transaction *tx, const char *org_id, json_t *ids,
                                          struct error *err);
