#include "guest/paths.h"

#include "base/text.h"
#include "guest/split.h"

static void add_parts(struct buf *out, const char *path)
{
    for (struct slice rest = text_slice(path); rest.size;) {
        struct slice part = slice_cut(&rest, '/');
        if (slice_is(part, "..")) {
            while (out->size && out->data[--out->size] != '/')
                continue;
        } else if (part.size && !slice_is(part, ".")) {
            buf_append_text(out, "/");
            buf_append(out, part.data, part.size);
        }
    }
}

char *path_resolve(const char *path, const char *home)
{
    autobuf struct buf clean = {0};
    if (path[0] != '/')
        add_parts(&clean, home);
    add_parts(&clean, text_equal(path, "~") || text_starts(path, "~/") ? path + 1 : path);
    return clean.size ? slice_text(buf_slice(&clean)) : must_strdup("/");
}

char *path_join(const char *folder, const char *name)
{
    return must_format("%s/%s", text_equal(folder, "/") ? "" : folder, name);
}

char *path_parent(const char *path)
{
    size_t size = (size_t)(strrchr(path, '/') - path);
    return must_strndup(path, size ? size : 1);
}
