/* What the dialler does for a gateway. Every address passes the blocks, each time it is used. */
#pragma once

#include "gateway/dialler/dialler.h"

MUST_USE bool reach_resolve(const struct dialler_options *options, const struct host *host,
                            struct resolution *out, struct wait wait, struct error *err);
MUST_USE bool reach_connect(const struct dialler_options *options, const struct host *host,
                            uint16_t port, int *out, struct wait wait, struct error *err);
