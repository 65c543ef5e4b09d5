/*
 * The time until which a worker's guests may run, in one file that the server writes and every
 * warden maps. So a renewal costs the same for any number of VMs, and outlasts the server.
 */
#pragma once

#include "base/error.h"

/* CLOCK_BOOTTIME, which never steps and goes on while the host is suspended. */
int64_t lease_now_ms(void);

/* Opens LEASE_FILE, or makes it. A lease from before the host's last boot has ended. */
MUST_USE bool lease_open(int *out, struct error *err);
MUST_USE bool lease_write(int fd, int64_t until_ms, struct error *err);

struct lease_view;

/* For the life of the process. */
MUST_USE bool lease_map(int fd, const struct lease_view **out, struct error *err);
/* Never waits, and is safe in a signal handler. False in the middle of a write. */
MUST_USE bool lease_read(const struct lease_view *view, int64_t *until_ms);
