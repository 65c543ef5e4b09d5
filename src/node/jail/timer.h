/*
 * KVM runs a guest's interval timer in a kernel thread that starts in the root cgroup, where a
 * guest could use CPU time without limit. The thread is named after the VMM's pid within its jail.
 */
#pragma once

#include "node/jail/cgroup.h"

/* Moves that thread into the machine's cgroup, without waiting for it. Failures are logged. */
void timer_confine(const struct cgroups *cgroups, const char *machine_id, pid_t vmm_pid);
