/*
 * The confinement of an imager: a child of the launcher and the first process of a new PID
 * namespace, which reads nothing until it is confined. It ends when its socket closes, or the
 * launcher ends.
 */
#pragma once

#include "node/jail/jail.h"

enum {
    IMAGER_MAX_MIB = 4 * 1024,
    IMAGER_MAX_FDS = 64,
    IMAGER_MAX_THREADS = 16,
};

/* The descriptors of a request to start one, in order. */
enum {
    IMAGER_FD_NOTES, /* becomes its standard error */
    IMAGER_FD_CONTROL,
    IMAGER_FD_COUNT
};

_Noreturn void imager_jail_run(const struct jail_plan *plan, const struct passed_fds *fds);
