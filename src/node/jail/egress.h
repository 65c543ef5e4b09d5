/*
 * The confinement of the two processes that carry a guest's traffic. Each is a child of the
 * launcher and the first process of a new PID namespace, and reads nothing until it is confined.
 */
#pragma once

#include "node/jail/jail.h"

enum {
    /* What admission counts for a gateway, and the most that its cgroup lets it have. */
    GATEWAY_COUNTED_MIB = 32,
    GATEWAY_MAX_MIB = 256,
};

/* The descriptors of a request to start one, in order. A dialler has no more than the first two. */
enum {
    EGRESS_FD_NOTES, /* becomes its standard error */
    EGRESS_FD_CONTROL,
    EGRESS_FD_DECISIONS,
    DIALLER_FD_COUNT = EGRESS_FD_DECISIONS,
    GATEWAY_FD_COUNT
};

/* `warden` is a pidfd of the jail in whose network the gateway listens. */
_Noreturn void egress_run_gateway(const struct jail_plan *plan, const struct passed_fds *fds,
                                  int warden);
/* The first packet on its control socket is its struct dialler_options. */
_Noreturn void egress_run_dialler(const struct jail_plan *plan, const struct passed_fds *fds);
