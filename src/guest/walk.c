#include "guest/walk.h"

#include "base/file.h"
#include "base/text.h"

#include <limits.h>

static bool list_sorted(int top, const char *folder, struct names *out, struct error *err)
{
    autoclose int fd = -1;
    if (!file_open(top, folder[0] ? folder : ".", O_RDONLY | O_DIRECTORY, &fd, err) ||
        !folder_list(fd, out, err))
        return false;
    names_sort(out);
    return true;
}

bool walk_below(const struct walk *walk, const char *folder, struct error *err)
{
    autonames struct names entries = {0};
    if (!list_sorted(walk->top, folder, &entries, err))
        return false;
    for (size_t i = 0; i < entries.count; i++) {
        autofree char *path = must_format("%s%s%s", folder, folder[0] ? "/" : "", entries.name[i]);
        if (strlen("/") + strlen(path) >= PATH_MAX)
            return fail(err, ERR_LIMIT, "a path is longer than %d bytes: /%.200s...", PATH_MAX - 1,
                        path);
        struct statx status;
        if (statx(walk->top, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &status))
            return fail_errno(err, "cannot read /%s", path);
        pulse_beat(walk->pulse);
        if (!walk->visit(walk->context, path, &status, err) ||
            (S_ISDIR(status.stx_mode) && !walk_below(walk, path, err)))
            return false;
    }
    return true;
}

static int rank_of(char c)
{
    return c == '/' ? 1 : 2 * (unsigned char)c;
}

int walk_order(const char *a, const char *b)
{
    while (*a && *a == *b) {
        a++;
        b++;
    }
    return rank_of(*a) - rank_of(*b);
}

bool walk_is_below(const char *path, const char *folder)
{
    return text_starts(path, folder) && path[strlen(folder)] == '/';
}
