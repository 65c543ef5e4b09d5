/* A file that is written under a temporary name, to replace another whole or not at all. */
#pragma once

#include "base/error.h"

#include <limits.h>
#include <sys/types.h>

#define DRAFT_PREFIX ".airlock-upload-"
/* Of a draft that replaces nothing, which one who watches the folder could not tell otherwise. */
#define DRAFT_NEW_PREFIX DRAFT_PREFIX "new-"

enum {
    DRAFT_NAME_SIZE = sizeof(DRAFT_NEW_PREFIX) + 16
};

/* Start from {0}. */
struct draft {
    /* Set while the file may exist, for whoever cleans up after a process that was killed. */
    char path[PATH_MAX + DRAFT_NAME_SIZE];
    char name[DRAFT_NAME_SIZE];
    int folder; /* borrowed */
};

/* Picks a name beside the folder's `target`, for the caller to make something under. */
void draft_name(struct draft *draft, int folder, const char *folder_path, const char *target);
/* The same, and makes a file. These two return as the system calls do, with errno. */
int draft_create(struct draft *draft, int folder, const char *folder_path, const char *target,
                 mode_t mode);
int draft_commit(struct draft *draft, const char *name);
/* Does nothing after a commit. errno is kept. */
void draft_discard(struct draft *draft);
