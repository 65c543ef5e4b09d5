/* A connection by way of the upstream proxy. No address is checked here. */
#pragma once

#include "gateway/dialler/dialler.h"

MUST_USE bool tunnel_through_proxy(const struct dialler_options *options, const struct host *host,
                                   uint16_t port, int *out, struct wait wait, struct error *err);
