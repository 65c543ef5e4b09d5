/* What the dialler does for a gateway. Every address passes the blocks, each time it is used. */
#pragma once

#include "gateway/dialler/dialler.h"

struct ifaddrs;

/* The kind of block that keeps a channel with these ranges from the address, or NULL. No I/O. */
const char *reach_blocked(const struct dialler_options *options, const struct ranges *ranges,
                          const struct ifaddrs *interfaces, const struct address *address);
MUST_USE bool reach_resolve(const struct dialler_options *options, const struct ranges *ranges,
                            const struct host *host, struct resolution *out, struct wait wait,
                            struct error *err);
/* Without an upstream proxy it never waits, and the socket may still be connecting. */
MUST_USE bool reach_connect(const struct dialler_options *options, const struct ranges *ranges,
                            const struct host *host, uint16_t port, int *out, struct wait wait,
                            struct error *err);
