#include "guest/files.h"

#include <string.h>
#include <sys/stat.h>

bool files_read(const char *path, size_t max_size, struct buf *out, struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail(err, ERR_INVALID, "%s is not a regular file", path);
    return file_read(AT_FDCWD, path, max_size, out, err);
}

static bool holds(const char *path, struct slice contents)
{
    autobuf struct buf present = {0};
    struct error unreadable;
    return files_read(path, contents.size, &present, &unreadable) &&
           present.size == contents.size && !memcmp(present.data, contents.data, contents.size);
}

bool files_put(const char *path, struct slice contents, mode_t mode, struct error *err)
{
    if (holds(path, contents))
        return true;
    const char *name = strrchr(path, '/') + 1;
    autofree char *folder_path = must_strndup(path, (size_t)(name - path));
    autoclose int folder = -1;
    return folder_make_all(folder_path, 0755, err) &&
           file_open(AT_FDCWD, folder_path, O_RDONLY | O_DIRECTORY, &folder, err) &&
           (file_replace(folder, name, contents, mode, err) || fail_wrap(err, "%s", folder_path));
}
