/* System call allow-lists. Any other call fails with ENOSYS, from which libraries fall back. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum filter {
    FILTER_WARDEN,
    FILTER_BOOTED_VMM,
    FILTER_RESTORED_VMM,
    FILTER_GATEWAY,
    FILTER_DIALLER,
    FILTER_IMAGER,
    FILTER_COUNT
};

/* Compiling takes milliseconds, so the launcher does it once. */
MUST_USE bool filter_compile(enum filter filter, struct buf *program, struct error *err);
MUST_USE bool filter_load(const struct buf *program, struct error *err);
