/* Finds what a mistyped word was meant to be. */
#pragma once

#include <stddef.h>

/* Set `typed` only. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing comes close */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
