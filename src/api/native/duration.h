#pragma once

#include "base/error.h"

/* Such as "90s" or "1.5m": above 0, and whole in nanoseconds. Rounds up; otherwise ERR_INVALID. */
MUST_USE bool duration_parse(const char *text, uint64_t *out_ms, struct error *err);
