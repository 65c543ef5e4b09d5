/* What `pause`, `stop`, `rm` and their like share: one operation on each of several sandboxes. */
#pragma once

#include <stdbool.h>

struct change {
    const char *command;
    const char *about;
    const char *examples;
    const char *method;
    const char *path_suffix;
    bool deletes; /* -f excuses a sandbox that does not exist, and --label selects */
};

int change_main(const struct change *change, int argc, char **argv);
