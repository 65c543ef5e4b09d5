/* The launcher's record of a jail: a file named after the machine, with a line for each role. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

enum role {
    ROLE_WARDEN,
    ROLE_GATEWAY,
};

/* A warden starts the record anew. Not synced: no jail outlives the host's memory. */
MUST_USE bool record_write(int records, const char *machine_id, enum role role, pid_t pid,
                           struct error *err);
/* `*out` is a pidfd, or -1 if the process has ended. */
MUST_USE bool record_find(int records, const char *machine_id, enum role role, int *out,
                          struct error *err);
/* Whether or not the warden still runs. */
MUST_USE bool record_warden_pid(int records, const char *machine_id, pid_t *out, struct error *err);
