#include "guest/file_attributes.h"

#include "base/text.h"
#include "guest/split.h"
#include "wire/files.h"

#include <sys/xattr.h>

static char names[FILE_ATTRIBUTES_MAX_SIZE], value[FILE_ATTRIBUTES_MAX_SIZE];

/* Of what a listing call left in `names`. */
static struct slice listed(ssize_t size)
{
    return (struct slice){(const uint8_t *)names, (size_t)MAX_OF(size, 0)};
}

static const char *next_string(struct slice *rest)
{
    return (const char *)slice_cut(rest, 0).data;
}

void attributes_read(const char *path, struct buf *out)
{
    for (struct slice rest = listed(llistxattr(path, names, sizeof(names))); rest.size;) {
        const char *name = next_string(&rest);
        ssize_t size =
            text_starts(name, "user.") ? lgetxattr(path, name, value, sizeof(value)) : -1;
        if (size < 0 || memchr(value, 0, (size_t)size) ||
            out->size + strlen(name) + (size_t)size + 2 > FILE_ATTRIBUTES_MAX_SIZE)
            continue;
        buf_append(out, name, strlen(name) + 1);
        buf_append(out, value, (size_t)size);
        buf_append(out, "", 1);
    }
}

void attributes_copy(const char *from, int to)
{
    for (struct slice rest = listed(listxattr(from, names, sizeof(names))); rest.size;) {
        const char *name = next_string(&rest);
        ssize_t size = getxattr(from, name, value, sizeof(value));
        if (size >= 0 && !text_equal(name, "security.capability"))
            fsetxattr(to, name, value, (size_t)size, 0);
    }
}

bool attributes_replace(int fd, const char *prefix, struct slice list, struct error *err)
{
    if (list.size && list.data[list.size - 1])
        return fail(err, ERR_INVALID, "the list of attributes is malformed");
    for (struct slice rest = listed(flistxattr(fd, names, sizeof(names))); rest.size;) {
        const char *name = next_string(&rest);
        if (text_starts(name, prefix) && fremovexattr(fd, name) < 0)
            return fail_errno(err, "cannot remove the attribute %s", name);
    }
    while (list.size) {
        const char *name = next_string(&list);
        struct slice text = slice_cut(&list, 0);
        if (fsetxattr(fd, name, text.data, text.size, 0) < 0)
            return fail_errno(err, "cannot set the attribute %s", name);
    }
    return true;
}
