/* A jail's filesystem: an empty, read-only root with only what the VMM needs. */
#pragma once

#include "node/vmm/vmm.h"

#include <sys/stat.h>

/* The VMM's program, libraries and firmware: each host path, and its name in the jail. */
struct root_plan {
    struct names host_paths, jail_paths;
    struct stat program; /* as it was when its version was asked */
};

MUST_USE bool root_plan_make(const struct vmm_driver *driver, const char *program,
                             struct root_plan *out, struct error *err);
/* ERR_PRECONDITION if the VMM's program has been replaced, and that matters to its driver. */
MUST_USE bool root_plan_check(const struct root_plan *plan, const struct vmm_driver *driver,
                              struct error *err);
void root_plan_free(struct root_plan *plan);

/*
 * Turns the VM's files into mounts that are attached nowhere yet, which works only before the
 * mount namespace is left. The jail gets no more access to a file than its descriptor has.
 */
MUST_USE bool root_prepare_mounts(struct vm *vm, struct vm_files *mounts, struct error *err);
/* In a new mount namespace: builds the root, moves into it, and drops the host's. */
MUST_USE bool root_enter(const struct root_plan *plan, const struct vm *vm,
                         const struct vm_files *mounts, uid_t vmm_uid, struct error *err);
/* The same, with nothing at all in it. */
MUST_USE bool root_enter_empty(struct error *err);
