/*
 * The addresses that names resolved to. They tell which host a protocol without names is after,
 * and spare the resolver. They are kept in a file too, since a guest that is woken, or whose
 * gateway is replaced, still has them cached.
 */
#pragma once

#include "gateway/dialler/dialler.h"

#include <sys/types.h>

enum {
    ANSWERS_MAX = 1024,
    ANSWERS_MAX_SIZE = ANSWERS_MAX * 512,
    ANSWERS_MAX_TTL_S = 60,
    ANSWERS_MAX_NAMES = 16,
};

struct answers;

struct answered_name {
    char name[HOST_SIZE];
    bool still_there; /* the address is real, and recent enough to be dialled as it is */
};

/* Borrows `fd`, and uses ANSWERS_MAX_SIZE bytes of it from `offset` on. Threads may share it. */
struct answers *answers_open(int fd, off_t offset);
void answers_close(struct answers *answers);

void answers_add(struct answers *answers, const char *name, const struct resolution *resolution);
/* False unless the name was resolved within its time to live. */
MUST_USE bool answers_cached(struct answers *answers, const char *name, struct resolution *out);
/* An address that stands for a name which has none that the guest could use. */
struct address answers_add_stand_in(struct answers *answers, const char *name);
bool answers_is_stand_in(struct answers *answers, const struct address *address);
/* The names that had this address, the latest first. Returns their number. */
size_t answers_names(struct answers *answers, const struct address *address,
                     struct answered_name out[ANSWERS_MAX_NAMES]);
