/* The input is a pattern, a line feed and a path. What matches a folder matches all below it. */
#include "fuzz.h"

#include "guest/globs.h"
#include "guest/split.h"
#include "wire/changes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = {data, MIN_OF(size, (size_t)CHANGE_GLOB_MAX_SIZE)};
    autofree char *pattern = slice_text(slice_cut(&rest, '\n'));
    autofree char *path = slice_text(rest);
    autofree char *below = must_format("%s/file", path);
    autoglobs struct globs globs = {0};
    globs_add(&globs, pattern);
    if (*path && globs_match(&globs, path) && !globs_match(&globs, below))
        abort();
    return 0;
}
