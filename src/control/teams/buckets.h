/* Token buckets by name, in a table of fixed size. Thread-safe. */
#pragma once

#include "base/scope.h"

enum {
    BUCKET_SLOTS = 16 * 1024
};

struct rate {
    int64_t interval_ns; /* in which one token comes back */
    int64_t burst;       /* how many a full bucket holds */
};

/* A full bucket needs no slot. When none is free, the fullest nearby gives up its own. */
struct buckets {
    pthread_mutex_t mutex;
    struct bucket_slot {
        uint64_t name_hash;
        int64_t full_at_ns;
    } slot[BUCKET_SLOTS];
};

/* On zeroed memory. */
void buckets_init(struct buckets *buckets);
/* False if the bucket is empty. `now_ms` is on a steady clock. */
MUST_USE bool buckets_take(struct buckets *buckets, const char *name, struct rate rate,
                           int64_t now_ms);
void buckets_give_back(struct buckets *buckets, const char *name, struct rate rate);
