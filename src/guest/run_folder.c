#include "guest/run_folder.h"

#include "base/file.h"
#include "guest/walk.h"

#include <limits.h>
#include <sys/mount.h>

enum {
    ENTRIES_MAX = 4096,
    CONTENTS_MAX_SIZE = 8 * MIB,
};

struct filling {
    int from, to;
    size_t entries;
    uint64_t room;
    bool left_out;
};

static bool copy_file(const struct filling *filling, const char *path, struct error *err)
{
    autoclose int from = -1;
    autoclose int to = -1;
    return file_open(filling->from, path, O_RDONLY, &from, err) &&
           file_create(filling->to, path, 0600, &to, err) && file_copy(from, to, err);
}

static bool make_like(const struct filling *filling, const char *path, mode_t mode,
                      struct error *err)
{
    if (S_ISREG(mode))
        return copy_file(filling, path, err);
    char text[PATH_MAX] = "";
    if (S_ISLNK(mode) && readlinkat(filling->from, path, text, sizeof(text) - 1) < 0)
        return fail_errno(err, "read the link %s", path);
    const int made = S_ISLNK(mode)   ? symlinkat(text, filling->to, path)
                     : S_ISDIR(mode) ? mkdirat(filling->to, path, 0700)
                                     : mkfifoat(filling->to, path, 0600);
    return made == 0 || fail_errno(err, "create %s", path);
}

static bool carry_over(void *context, const char *path, const struct statx *status,
                       struct error *err)
{
    struct filling *filling = context;
    const mode_t mode = status->stx_mode;
    const uint64_t size = S_ISREG(mode) ? status->stx_size : 0;
    if (++filling->entries > ENTRIES_MAX)
        return fail(err, ERR_LIMIT, "there are more than %d entries", ENTRIES_MAX);
    if (S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode))
        return true;
    if (size > filling->room) {
        filling->left_out = true;
        return true;
    }
    filling->room -= size;
    const struct timespec modified = {status->stx_mtime.tv_sec, status->stx_mtime.tv_nsec};
    return make_like(filling, path, mode, err) &&
           ((fchownat(filling->to, path, status->stx_uid, status->stx_gid, AT_SYMLINK_NOFOLLOW) ==
                 0 &&
             (S_ISLNK(mode) || fchmodat(filling->to, path, mode & ALLPERMS, 0) == 0) &&
             utimensat(filling->to, path, (const struct timespec[]){modified, modified},
                       AT_SYMLINK_NOFOLLOW) == 0) ||
            fail_errno(err, "set up %s", path));
}

bool run_folder_fill(int from, const char *path, struct error *err)
{
    autoclose int to = -1;
    if (!file_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, &to, err))
        return false;
    struct filling filling = {from, to, .room = CONTENTS_MAX_SIZE};
    return (walk_below(&(struct walk){from, carry_over, &filling}, "", err) &&
            (!filling.left_out ||
             fail(err, ERR_LIMIT, "files beyond %d bytes are left out", CONTENTS_MAX_SIZE))) ||
           fail_wrap(err, "copy the template's %s", path);
}

bool run_folder_set_aside(struct error *err)
{
    static const char modprobe[] = RUN_FOLDER_ASIDE "/modprobe";
    if (file_exists(AT_FDCWD, RUN_FOLDER_ASIDE))
        return true;
    /* The kernel moves nothing out of a shared mount. */
    if (mkdir(RUN_FOLDER_ASIDE, 0755) < 0 || mount(NULL, "/", NULL, MS_PRIVATE, NULL) < 0 ||
        mount("/run", RUN_FOLDER_ASIDE, NULL, MS_MOVE, NULL) < 0)
        return fail_errno(err, "cannot move /run aside");
    return !file_exists(AT_FDCWD, modprobe) ||
           file_set(AT_FDCWD, "/proc/sys/kernel/modprobe", modprobe, err);
}
