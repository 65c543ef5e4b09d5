/* Who each process runs as. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/*
 * A jail's two users are numbered after its warden's pid, and any other process's after its own.
 * No two live jails on a host share one, however many servers it has, and nothing needs allocating.
 * The range lies above those that useradd and systemd hand out.
 */
enum {
    PID_RANGE = 1 << 22,
    SERVER_DEFAULT_UID = 0x70000000,
    WARDEN_UID_BASE = SERVER_DEFAULT_UID + PID_RANGE,
    VMM_UID_BASE = WARDEN_UID_BASE + PID_RANGE,
    GATEWAY_UID_BASE = VMM_UID_BASE + PID_RANGE,
    DIALLER_UID_BASE = GATEWAY_UID_BASE + PID_RANGE,
    IMAGER_UID_BASE = DIALLER_UID_BASE + PID_RANGE,
};

/* Becomes this user for good: no other groups, no capabilities, no way to gain any. */
MUST_USE bool privilege_drop(uid_t uid, gid_t gid, struct error *err);
