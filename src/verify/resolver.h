/* The lab's DNS server. It answers for every name; the cables record what it is asked. */
#pragma once

#include "verify/network.h"

/* Start from {0}, and keep it in place. */
struct resolver {
    bool running;
    int socket, stop_fd;
    pthread_t thread;
};

MUST_USE bool resolver_start(struct resolver *resolver, const struct network *network,
                             struct error *err);
/* One that never started is ignored. */
void resolver_stop(struct resolver *resolver);
