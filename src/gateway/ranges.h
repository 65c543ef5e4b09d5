/* The private ranges that are open to one organisation. No I/O. */
#pragma once

#include "base/error.h"
#include "gateway/address.h"

enum {
    RANGES_MAX = 64
};

/* Start from {0}. */
struct ranges {
    struct cidr item[RANGES_MAX];
    size_t count;
};

/* ERR_INVALID unless all of it is private or carrier-grade NAT. A repeat adds nothing. */
MUST_USE bool ranges_add(struct ranges *ranges, const char *text, struct error *err);
bool ranges_equal(const struct ranges *a, const struct ranges *b);
bool ranges_hold(const struct ranges *ranges, const struct address *address);
