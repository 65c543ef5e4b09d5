#include "base/histogram.h"

const int64_t histogram_bounds_ms[HISTOGRAM_BOUND_COUNT] = {
    5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000, 300000};

void histogram_add(struct histogram *histogram, int64_t duration_ms)
{
    size_t index = 0;
    while (index < HISTOGRAM_BOUND_COUNT && duration_ms > histogram_bounds_ms[index])
        index++;
    histogram->count[index]++;
    histogram->sum_ms += (uint64_t)MAX_OF(duration_ms, 0);
}
