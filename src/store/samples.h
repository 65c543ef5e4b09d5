/* What sandboxes were seen to use. */
#pragma once

#include "store/store.h"

enum {
    SAMPLES_KEPT = 1000 /* of each sandbox */
};

struct usage_sample {
    int64_t taken_at;
    int64_t vcpus, cpu_permille;                     /* of all its CPUs together */
    int64_t memory_used, memory_total, memory_cache; /* the cache does not count as used */
    int64_t disk_used, disk_total;
};

/* It runs inside the transaction. */
typedef void sample_visitor(void *context, const struct usage_sample *sample);

/* Drops the sandbox's oldest, if it then has too many. */
MUST_USE bool store_put_sample(struct transaction *tx, const char *sandbox_id,
                               const struct usage_sample *sample, struct error *err);
/* Oldest first. Both times are included. */
MUST_USE bool store_list_samples(struct transaction *tx, const char *sandbox_id, int64_t from,
                                 int64_t to, sample_visitor *visit, void *context,
                                 struct error *err);
