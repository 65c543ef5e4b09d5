/*
 * Building a jail. The launcher's child, the first process of a new PID namespace, makes the other
 * namespaces and the root, starts the VMM under one user, and becomes the warden under another.
 * It reads nothing from the VMM or the guest while it is still root.
 */
#pragma once

#include "node/jail/root.h"
#include "node/jail/seccomp.h"

/* What is the same for every jail. */
struct jail_plan {
    const struct vmm_driver *driver;
    struct root_plan root; /* the VMM's program comes first */
    struct buf filters[FILTER_COUNT];
};

MUST_USE bool jail_plan_make(const struct vmm_driver *driver, const char *program,
                             struct jail_plan *out, struct error *err);
void jail_plan_free(struct jail_plan *plan);

/* A failure is reported on the VM's tether. */
_Noreturn void jail_run(const struct jail_plan *plan, struct vm *vm);
