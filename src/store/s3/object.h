/* What an object of the bucket is made from: files, and a key. */
#pragma once

#include <stddef.h>

enum {
    BUCKET_KEY_SIZE = 32,
    OBJECT_FILES_MAX = 16,
};

/* The descriptors are borrowed; -1 stands for a file that is absent. */
struct object_files {
    const int *fd;
    size_t count;
};
