/* A guest's list of changed files, which its agent keeps. As in files.h. */
#pragma once

#include "wire/watches.h"

enum {
    CHANGE_ROOTS_MAX = 16,
    CHANGE_GLOBS_MAX = 128, /* of each kind */
    CHANGE_GLOB_MAX_SIZE = 256,
};

/* Each list ends with NULL. */
struct change_tracking {
    const char *const *roots; /* none is the place's path */
    const char *const *include_globs;
    const char *const *exclude_globs;
};

/* Times are the guest's, since the epoch. No two changes have the same one. */
struct change_status {
    bool enabled; /* if not, the rest is 0 */
    int64_t observed_since_ns;
    int64_t retained_since_ns; /* no change is missing from here on */
    int64_t cursor_ns;         /* changes that are still to come are later */
    bool overflowed;           /* some of those that were asked for are missing */
};

/* Valid during the visit. */
struct file_change {
    struct slice root, name;
    uint32_t types; /* a bit for each enum file_event_type */
    int64_t at_ns;  /* of the last */
};

typedef void file_change_visitor(void *context, const struct file_change *change);

/* With the settings that are in force, this keeps the list. With others it starts anew. */
MUST_USE bool changes_enable(int fd, const struct file_place *place,
                             const struct change_tracking *tracking, struct change_status *out,
                             struct wait wait, struct error *err);
MUST_USE bool changes_disable(int fd, struct wait wait, struct error *err);

/* At most one of these is not 0. */
struct change_query {
    int64_t after_ns, window_ns;
};

/* Visits each file once, the one that changed last at the end. */
MUST_USE bool changes_list(int fd, const struct change_query *query, file_change_visitor *visit,
                           void *context, struct change_status *out, struct wait wait,
                           struct error *err);
