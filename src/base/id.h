/* Random bytes, and ids: a prefix such as "sbx_" and a hyphenated UUIDv7. */
#pragma once

#include "base/scope.h"

enum {
    ID_SIZE = 48
};

void random_fill(void *data, size_t size);
/* Ids made by one process sort in the order in which they were made. */
void id_new(char out[ID_SIZE], const char *prefix);
/* The prefix, then any hyphenated UUID in lower case. */
bool id_valid(const char *id, const char *prefix);
