#include "image/clean_path.h"

#include "base/text.h"

static bool clean(const char *path, char *out, size_t out_size)
{
    size_t used = 0;
    for (size_t length = 0; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length == 2 && text_starts(path, "..")) {
            const char *slash = memrchr(out, '/', used);
            used = slash ? (size_t)(slash - out) : 0;
        } else if (length > 1 || (length && *path != '.')) {
            if (used + (used > 0) + length >= out_size)
                return false;
            if (used)
                out[used++] = '/';
            memcpy(out + used, path, length);
            used += length;
        }
    }
    out[used] = 0;
    return true;
}

bool path_clean(const char *path, char out[PATH_MAX], struct error *err)
{
    return clean(path, out, PATH_MAX) ||
           fail(err, ERR_LIMIT, "the path is longer than %d bytes", PATH_MAX - 1);
}

void path_append_clean(struct buf *out, const char *path)
{
    const size_t size = strlen(path) + 1; /* cleaning never makes it longer */
    char *room = (char *)buf_reserve(out, size);
    clean(path, room, size);
    buf_commit(out, strlen(room));
}
