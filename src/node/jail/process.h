/* The steps that every child of the launcher takes on its way into confinement. */
#pragma once

#include "base/error.h"

#include <sys/resource.h>
#include <sys/types.h>

/* Should the host run out of memory after all, a sandbox goes before the server does. */
#define JAIL_OOM_SCORE "500"

/*
 * As fork, into the new namespaces that `flags` names, and into `cgroup` unless that is -1. The
 * parent gets a pidfd. For a single-threaded process.
 */
pid_t process_fork(uint64_t flags, int cgroup, int *pidfd);
/* The pid that the host sees, for as long as /proc is the host's. */
MUST_USE bool process_host_pid(uid_t *out, struct error *err);
/* Sets the soft and the hard limit, but raises no hard one. */
MUST_USE bool process_limit(int resource, rlim_t value, struct error *err);
MUST_USE bool process_limit_data(rlim_t size, struct error *err);
/* Leaves the server's session and standard streams. `notes` becomes its standard error. */
MUST_USE bool process_detach(int notes, struct error *err);
/* Keeps the standard streams too. The launcher's own descriptors are among those that close. */
void process_close_all_but(const int *kept, size_t count);
