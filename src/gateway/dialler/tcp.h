/* A connection in two steps, which different processes may take. No address is checked here. */
#pragma once

#include "base/wait.h"
#include "gateway/address.h"

/* Never waits. */
MUST_USE bool tcp_begin(const struct address *address, uint16_t port, int *out, struct error *err);
/* Also succeeds for a socket that is connected already. `port` is for the error's text. */
MUST_USE bool tcp_await(int fd, uint16_t port, struct wait wait, struct error *err);
