/* Leaves the test's process only a few descriptors. */
#pragma once

#include "unit.h"

#include "base/scope.h"

#include <sys/resource.h>

enum {
    FEW_DESCRIPTORS = 256
};

struct scarcity {
    struct rlimit usual;
    int taken[FEW_DESCRIPTORS];
    size_t count;
};

/* Only the highest `left` of FEW_DESCRIPTORS stay free. */
static inline void scarcity_begin(struct scarcity *scarcity, int left)
{
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &scarcity->usual), 0);
    const struct rlimit few = {FEW_DESCRIPTORS, scarcity->usual.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &few), 0);
    scarcity->count = 0;
    do
        scarcity->taken[scarcity->count] = dup(STDERR_FILENO);
    while (scarcity->taken[scarcity->count++] < FEW_DESCRIPTORS - left - 1);
}

static inline void scarcity_end(struct scarcity *scarcity)
{
    while (scarcity->count)
        fd_drop(&scarcity->taken[--scarcity->count]);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &scarcity->usual), 0);
}
