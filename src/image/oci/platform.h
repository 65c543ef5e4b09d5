/* The "os", "architecture" and "variant" of an index's entry or of a configuration. */
#pragma once

#include "base/json.h"

#define PLATFORM_WANTED "linux/amd64"

enum {
    PLATFORM_TEXT_SIZE = 48,
    /* Ranks below these are levels of x86-64, of which the lowest runs on the most hosts. */
    PLATFORM_UNSTATED = 5,
    PLATFORM_FOREIGN,
};

/* The lower, the better. */
int platform_rank(const json_t *platform);
void platform_format(char out[PLATFORM_TEXT_SIZE], const json_t *platform);
/* Whether an index's entry is a signature, an attestation or the like. */
bool platform_entry_is_no_image(const json_t *entry);
