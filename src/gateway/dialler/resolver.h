/* Name resolution through c-ares, without search domains. */
#pragma once

#include "gateway/dialler/dialler.h"

enum {
    RESOLVER_MAX_ADDRESSES = 64
};

struct resolved {
    struct address address[RESOLVER_MAX_ADDRESSES];
    size_t count;
    uint32_t ttl_s;
};

/* At least one address, blocked or not: IPv4, or IPv6 if it has no other. Else ERR_NOT_FOUND. */
MUST_USE bool resolver_lookup(const struct dialler_options *options, const char *name,
                              struct resolved *out, struct wait wait, struct error *err);
