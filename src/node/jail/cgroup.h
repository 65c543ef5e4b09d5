/* A cgroup v2 for each jail, outside the server's own, so that it survives the server. */
#pragma once

#include "node/vmm/vmm.h"

#define NO_CGROUPS_MEANS "a VMM's own CPU time and memory have no limit"

enum {
    JAIL_MAX_THREADS = 256
};

struct cgroups {
    int parent; /* -1 on a host without cgroup v2 */
    bool cpu, memory, pids;
};

/* Whether it offers all three. */
bool cgroups_are_complete(void);
/* Makes the parent, with the controllers that can really be had. */
struct cgroups cgroups_open(void);
/* `*out` is -1 on a host without cgroup v2. */
MUST_USE bool cgroup_create(const struct cgroups *cgroups, const struct vm *vm, int *out,
                            struct error *err);
MUST_USE bool cgroup_create_for_gateway(const struct cgroups *cgroups, const char *machine_id,
                                        int *out, struct error *err);
/* One for every dialler on the host, since a dialler outlives whoever could remove its own. */
MUST_USE bool cgroup_open_for_dialler(const struct cgroups *cgroups, int *out, struct error *err);
/* The jail's and its gateway's. */
void cgroup_remove(const struct cgroups *cgroups, const char *machine_id);
