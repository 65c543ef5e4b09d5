/* Which entry of a COPY's archive went where. No I/O. */
#pragma once

#include "base/scope.h"

#include <time.h>

struct placement {
    char *source, *target;
    size_t rank;     /* its pattern's place in the list: a later source wins */
    bool superseded; /* another has taken its target */
    bool folder;
    struct timespec modified; /* of a folder, which gets it last */
    /* Of a hard link that is yet to be made: the entry with the contents, which has gone by. */
    char *awaited;
    bool settled; /* it has been made since */
    struct placement *next_awaiting, *earlier;
};

/* Start from {0}. */
struct ledger {
    struct placement *latest;
    void *by_source, *by_target, *by_awaited;
};

void ledger_free(struct ledger *ledger);
/* NULL if the target is a later source's. */
struct placement *ledger_add(struct ledger *ledger, const char *source, const char *target,
                             size_t rank);
void ledger_await(struct ledger *ledger, struct placement *placement, const char *awaited);
/* The latest from this source, or NULL. */
struct placement *ledger_find(const struct ledger *ledger, const char *source);
/* The first in a chain of those that await this entry, or NULL. */
struct placement *ledger_find_awaiting(const struct ledger *ledger, const char *source);
