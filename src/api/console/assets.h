/* The console's files, which cmake/console.cmake builds into the program. */
#pragma once

#include <stdint.h>

struct asset {
    const char *path; /* below /console/ */
    const uint8_t *start, *end;
};

/* Ends with {0}. */
extern const struct asset console_assets[];
