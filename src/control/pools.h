/* The pools that clients and the operator have asked for, and keeping the node to them. */
#pragma once

#include "control/control.h"
#include "store/pools.h"

#define REASON_POOL_LIMIT "pool_limit"         /* ERR_PRECONDITION */
#define REASON_POOL_TOO_LARGE "pool_too_large" /* ERR_PRECONDITION */

enum {
    POOL_SIZE_MAX = 1024,
    /* Each needs a base, and most of that cache is left to shapes without a pool. */
    STORED_POOLS_MAX = 8,
    POOLS_MAX = STORED_POOLS_MAX + 1, /* with the flag's */
};

struct pools;

struct pool_status {
    struct stored_pool setting; /* in its normal form, where 0 is the template's own amount */
    bool from_flag;
    char template_digest[DIGEST_SIZE]; /* "" if no sandbox could use it, so it is kept empty */
    struct machine_spec spec;
    uint32_t ready;
};

struct pool_list {
    struct pool_status pool[POOLS_MAX];
    size_t count;
};

struct pool_request {
    const char *template_reference;
    struct resources resources; /* 0 is the default */
    uint32_t size;              /* 0 removes it; the flag's, until the next start */
};

MUST_USE bool control_set_pool(struct control *control, const struct caller *caller,
                               const struct pool_request *request, struct pool_status *out,
                               struct refusal *why);
/* In a cluster a size is each worker's, and `ready` the sum. */
MUST_USE bool control_list_pools(struct control *control, const struct caller *caller,
                                 struct pool_list *out, struct error *err);
/* Call it outside a transaction, after each that has moved or removed a tag or a release. */
MUST_USE bool pools_follow_tags(struct pools *pools, struct error *err);

/* The controller's own. Once the node has started: gives it the stored pools, and the flag's. */
MUST_USE bool pools_open(struct control *control, uint32_t stock_size, struct pools **out,
                         struct error *err);
/* pools_follow_tags for this process alone. */
MUST_USE bool pools_reload(struct pools *pools, struct error *err);
/* Of all organisations, without `ready`. */
void pools_in_force(struct pools *pools, struct pool_list *out);
/* `pools` may be NULL. */
void pools_close(struct pools *pools);
