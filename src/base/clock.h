#pragma once

#include "base/scope.h"

#include <stdint.h>

#define MS_PER_SECOND INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

enum {
    TIMESTAMP_SIZE = sizeof("2000-01-01T00:00:00.000Z")
};

/* For deadlines: never steps. */
int64_t clock_steady_ms(void);
/* Since the Unix epoch. */
int64_t clock_wall_ms(void);
int64_t clock_wall_ns(void);
/* RFC 3339 in UTC, to the millisecond. Times outside the years 1970 to 9999 are clamped. */
void clock_format(char out[TIMESTAMP_SIZE], int64_t wall_ms);
/* RFC 3339 in any zone, rounded up to the millisecond. */
MUST_USE bool clock_parse(const char *text, int64_t *out_ms);
