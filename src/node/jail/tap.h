/* The two links of a jail's network namespace. It has no other, so nothing leads out. */
#pragma once

#include "base/wait.h"

#include <sys/types.h>

enum tap {
    TAP_AGENT,
    TAP_EGRESS,
    TAP_COUNT
};

/* Makes the TAP and brings it up. It lasts as long as the namespace, and `owner` may open it. */
MUST_USE bool tap_create(enum tap tap, uid_t owner, int *out, struct error *err);
/*
 * A TAP that a VMM has just opened by name drops packets until a kernel worker notices, and a lost
 * SYN costs a second. This waits for that worker. It needs no privilege.
 */
MUST_USE bool taps_await_running(struct wait wait, struct error *err);
