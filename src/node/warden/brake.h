/*
 * Keeps a guest from running past its worker's lease. A timer's signal handler stops the VMM's
 * whole process, so it does not matter what the warden or the VMM is busy with. The guest's
 * counters run on meanwhile, which leaves its clock right.
 *
 * The warden is another user than the VMM, and may not signal it. But the VMM's process, before it
 * becomes that, asks for a signal whenever a pipe has input, and the warden keeps the pipe.
 */
#pragma once

#include "base/error.h"

enum {
    BRAKE_EARLY_MS = 250, /* ahead of the lease's end, for a warden that has to wait for a CPU */
    BRAKE_POLL_MS = 50,   /* for the next lease */
};

/* All -1 if the node is not leased; each call below then does nothing. */
struct brake {
    int lease;
    int pipe[2];
};

/* Takes over `lease`, which may be -1. */
MUST_USE bool brake_open(struct brake *out, int lease, struct error *err);
/* In the VMM's process, once it has its user. */
MUST_USE bool brake_submit(const struct brake *brake, struct error *err);

/* The rest is for the warden, which has one brake. */
MUST_USE bool brake_install(const struct brake *brake, struct error *err);
bool brake_lease_has_ended(void);
/* Arm it before the guest may run, and disarm it once the guest is known not to. */
void brake_set_armed(bool armed);
bool brake_is_armed(void);
