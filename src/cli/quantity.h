/* Sizes and durations as people type them: in any letter case, with fractions and spaces. */
#pragma once

#include "base/scope.h"

/* 512 (MiB), 512m, 1.5G, 2GiB, 2gb. As in Docker, every unit is binary. Rounded up. */
MUST_USE bool quantity_mebibytes(const char *text, uint64_t *out);
/* 30 (seconds), 500ms, 1.5m, 1h30m, 2d. Rounded up. */
MUST_USE bool quantity_milliseconds(const char *text, uint64_t *out);
/* The same in whole seconds, rounded up. */
MUST_USE bool quantity_seconds(const char *text, uint32_t *out);
