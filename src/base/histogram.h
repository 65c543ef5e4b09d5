/* Durations, counted by length. Thread-safe; start from {0}. */
#pragma once

#include "base/scope.h"

#include <stdatomic.h>

enum {
    HISTOGRAM_BOUND_COUNT = 14
};

extern const int64_t histogram_bounds_ms[HISTOGRAM_BOUND_COUNT];

struct histogram {
    /* Those up to each bound and above the one before; the last is for all that are longer. */
    atomic_uint_fast64_t count[HISTOGRAM_BOUND_COUNT + 1];
    atomic_uint_fast64_t sum_ms;
};

void histogram_add(struct histogram *histogram, int64_t duration_ms);
