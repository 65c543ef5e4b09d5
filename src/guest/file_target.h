/* The file that an upload writes: a draft that will replace it, or where that cannot be, itself. */
#pragma once

#include "guest/worker.h"

#include <sys/stat.h>

enum {
    TARGET_PIECE_SIZE = MIB
};

struct target {
    struct worker *worker;
    char *path; /* with links followed */
    int folder, fd;
    enum {
        TARGET_DRAFT,
        TARGET_IN_PLACE,
        TARGET_APPEND
    } how;
    mode_t new_mode;
    bool existed, direct;
    struct stat old;
    uint64_t size; /* written so far */
};

#define TARGET_NONE                                                                                \
    {                                                                                              \
        .folder = -1, .fd = -1                                                                     \
    }
#define autotarget __attribute__((cleanup(target_free)))
/* Removes a draft that was not committed. */
void target_free(struct target *target);

/* `mode` is for a file that is new. */
MUST_USE bool target_open(struct target *target, struct worker *worker, const char *path,
                          bool append, mode_t mode, struct error *err);
/* Every piece but the last is TARGET_PIECE_SIZE long, and each starts at a page of memory. */
MUST_USE bool target_write(struct target *target, struct slice piece, struct error *err);
MUST_USE bool target_commit(struct target *target, struct error *err);
