#pragma once

#include "base/json.h"

/* Such as "90s" or "1.5m": above 0, and whole in nanoseconds. Rounds up; otherwise ERR_INVALID. */
MUST_USE bool duration_parse(const char *text, uint64_t *out_ms, struct error *err);
/* A new reference to it in seconds, such as "90s" or "0.25s"; JSON's null for 0. */
json_t *duration_render(int64_t ms);
