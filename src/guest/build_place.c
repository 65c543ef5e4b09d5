#include "guest/build_place.h"

#include "base/text.h"
#include "guest/paths.h"

#include <archive.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

enum {
    FOLDER_MODE = 0755,
    PRIVATE_MODE = 0600,
};

static bool cannot_write(const char *path, struct error *err)
{
    return fail_errno(err, "cannot write %s", path);
}

bool place_folders(const char *path, struct owner owner, struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ||
               fail(err, ERR_INVALID, "cannot create the folder %s: a file is in its place", path);
    /* A circle of links ends here. */
    if (errno != ENOENT && errno != ENOTDIR)
        return fail_errno(err, "cannot create the folder %s", path);
    autofree char *parent = path_parent(path);
    if (!place_folders(parent, owner, err))
        return false;
    autofree char *text = must_alloc(PATH_MAX);
    if (readlink(path, text, PATH_MAX - 1) > 0) {
        autofree char *target = text[0] == '/' ? must_strdup(text) : path_join(parent, text);
        return place_folders(target, owner, err);
    }
    /* Making its parent has made a path that ends with a slash or a dot. */
    if (mkdir(path, FOLDER_MODE) < 0)
        return errno == EEXIST || fail_errno(err, "cannot create the folder %s", path);
    return chown(path, owner.uid, owner.gid) == 0 || cannot_write(path, err);
}

static bool make_room(const struct placing *placing, const char *path, struct error *err)
{
    autofree char *parent = path_parent(path);
    if (!place_folders(parent, placing->owner, err))
        return false;
    /* A mount point, as /etc/hosts is, cannot be removed, so the file under it is written to. */
    if (unlink(path) == 0 || errno == ENOENT || errno == EBUSY)
        return true;
    if (errno == EISDIR)
        return fail(err, ERR_INVALID, "cannot copy a file to %s: a folder is in its place", path);
    return cannot_write(path, err);
}

/* Archives carry attributes of other systems, which Linux has no place for. */
static bool set_attributes(const char *path, struct archive_entry *entry, struct error *err)
{
    const char *name = NULL;
    const void *value = NULL;
    size_t size = 0;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        if (!text_equal(name, "security.selinux") && lsetxattr(path, name, value, size, 0) < 0 &&
            errno != ENOTSUP && errno != EPERM)
            return fail_errno(err, "cannot give %s the attribute %s", path, name);
    return true;
}

struct timespec placing_time(const struct placing *placing, struct archive_entry *entry)
{
    return placing->modified.tv_sec
               ? placing->modified
               : (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
}

/* In this order, since a new owner clears the setuid bit and the capabilities. */
static bool describe(const struct placing *placing, const char *path, struct archive_entry *entry,
                     struct error *err)
{
    struct owner owner = placing->owner;
    if (placing->keep_owners) {
        const la_int64_t uid = archive_entry_uid(entry), gid = archive_entry_gid(entry);
        if (uid < 0 || uid >= UINT32_MAX || gid < 0 || gid >= UINT32_MAX)
            return fail(err, ERR_INVALID, "the archive gives %s an impossible owner", path);
        owner = (struct owner){(uid_t)uid, (gid_t)gid};
    }
    if (lchown(path, owner.uid, owner.gid) < 0)
        return cannot_write(path, err);
    if (!set_attributes(path, entry, err))
        return false;
    const mode_t mode = placing->has_mode ? placing->mode : archive_entry_perm(entry);
    const struct timespec modified = placing_time(placing, entry);
    const struct timespec times[] = {modified, modified};
    return ((archive_entry_filetype(entry) == AE_IFLNK || chmod(path, mode & ALLPERMS) == 0) &&
            utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) == 0) ||
           cannot_write(path, err);
}

static bool place_folder(const struct placing *placing, const char *path,
                         struct archive_entry *entry, struct error *err)
{
    struct stat status;
    return place_folders(path, placing->owner, err) &&
           (lstat(path, &status) == 0 || cannot_write(path, err)) &&
           (S_ISLNK(status.st_mode) || describe(placing, path, entry, err));
}

static bool make_file(const char *path, struct archive_entry *entry, struct filler filler,
                      struct error *err)
{
    const mode_t type = archive_entry_filetype(entry);
    if (type == AE_IFLNK) {
        const char *text = archive_entry_symlink(entry);
        return symlink(text ? text : "", path) == 0 || cannot_write(path, err);
    }
    if (type != AE_IFREG)
        return mknod(path, type | PRIVATE_MODE, archive_entry_rdev(entry)) == 0 ||
               cannot_write(path, err);
    autoclose int fd =
        open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, PRIVATE_MODE);
    if (fd < 0)
        return cannot_write(path, err);
    return filler.fill(filler.context, fd, err) || fail_wrap(err, "cannot write %s", path);
}

bool place_entry(const struct placing *placing, const char *path, struct archive_entry *entry,
                 struct filler filler, struct error *err)
{
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return place_folder(placing, path, entry, err);
    return make_room(placing, path, err) && make_file(path, entry, filler, err) &&
           describe(placing, path, entry, err);
}

bool place_hard_link(const struct placing *placing, const char *path, const char *first_path,
                     struct error *err)
{
    /* Links to folders can make two paths one name. */
    struct stat first, present;
    if (lstat(first_path, &first) == 0 && lstat(path, &present) == 0 &&
        first.st_dev == present.st_dev && first.st_ino == present.st_ino)
        return true;
    return make_room(placing, path, err) &&
           (link(first_path, path) == 0 || cannot_write(path, err));
}
