/* A resolved path is absolute and clean. */
#include "fuzz.h"

#include "base/text.h"
#include "guest/paths.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *typed = must_strndup((const char *)data, size);
    autofree char *path = path_resolve(typed, "/home/user/");
    autofree char *parent = path_parent(path);
    autofree char *joined = path_join(parent, strrchr(path, '/') + 1);
    autofree char *closed = path_join(path, "");
    if (path[0] != '/' || !text_equal(joined, path) || strstr(closed, "//") ||
        strstr(closed, "/./") || strstr(closed, "/../"))
        abort();
    return 0;
}
