/*
 * The agent is in the root cgroup. All else is in the workload's, which commands see as the root,
 * and each command has a numbered one inside that. The workers of worker.h share another.
 */
#pragma once

#include "base/wait.h"
#include "guest/memory.h"
#include "wire/agent.h"

MUST_USE bool cgroups_open(const struct memory_plan *plan, struct error *err);
/* Starts to freeze the workload, or thaws it. */
MUST_USE bool cgroups_freeze(bool frozen, struct error *err);
/* Blocks until the whole workload is frozen, or `wait` ends. */
void cgroups_await_frozen(struct wait wait);
/* Kills all of the workload. Follow it with cgroups_reset. */
MUST_USE bool cgroups_kill(struct error *err);
/* False while the workload has a process. Otherwise removes the cgroups that it had. */
bool cgroups_reset(void);
/* Sets the figures of memory, pids and CPU. */
void cgroups_measure(struct agent_stats *stats);

/* An empty cgroup. The caller closes `*fd`. */
MUST_USE bool cgroup_claim(uint64_t *number, int *fd, struct error *err);
/* Does nothing once the cgroup is gone. */
void cgroup_kill(uint64_t number);
bool cgroup_saw_oom_kill(uint64_t number);
/* The cgroup goes once its last process has. */
void cgroup_release(uint64_t number);
/* As cgroup_release, but keeps it for the next command if it is as good as new. */
void cgroup_recycle(uint64_t number);

/* The caller closes `*fd`. */
MUST_USE bool cgroup_open_for_workers(int *fd, struct error *err);
/* As fork, with the child in the cgroup that `fd` has open. */
pid_t cgroup_fork(int fd);
