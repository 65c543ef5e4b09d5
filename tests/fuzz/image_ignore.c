/*
 * The input is a path, a line feed and a .dockerignore. A folder that the walk would skip has
 * nothing in it that is wanted.
 */
#include "fuzz.h"

#include "base/text.h"
#include "image/clean_path.h"
#include "image/dockerfile/ignore.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *end = size ? memchr(data, '\n', MIN_OF(size, KIB)) : NULL;
    autonames struct names rules = {0};
    if (!end || !ignore_parse((struct slice){end, size - (size_t)(end - data)}, "ignore", &rules,
                              &(struct error){0}))
        return 0;
    autofree char *written = must_strndup((const char *)data, (size_t)(end - data));
    autobuf struct buf path = {0};
    path_append_clean(&path, written);
    const char *slash = strrchr(buf_text(&path), '/');
    if (ignore_excludes(&rules, buf_text(&path)) || !slash)
        return 0;
    autofree char *folder = must_strndup(buf_text(&path), (size_t)(slash - buf_text(&path)));
    if (ignore_excludes(&rules, folder) && !ignore_may_except_below(&rules, folder))
        abort();
    return 0;
}
