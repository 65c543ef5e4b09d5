/* What `pause`, `suspend`, `wake` and `rm` share: one operation on each of several sandboxes. */
#pragma once

#include <stdbool.h>

struct change {
    const char *command;
    const char *about;
    const char *examples;
    const char *method;
    const char *path_suffix;
    bool has_force; /* -f excuses a sandbox that does not exist */
};

int change_main(const struct change *change, int argc, char **argv);
