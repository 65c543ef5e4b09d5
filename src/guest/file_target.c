#include "guest/file_target.h"

#include "base/file.h"
#include "base/text.h"
#include "guest/file_attributes.h"
#include "guest/paths.h"

enum {
    LINKS_MAX = 40,
    /* For a pipe or a device to take a piece. */
    DEVICE_WAIT_MS = 5000,
};

static bool cannot_write(const struct target *target, struct error *err)
{
    return fail_errno(err, "cannot write %s", target->path);
}

static const char *name_of(const struct target *target)
{
    return strrchr(target->path, '/') + 1;
}

void target_free(struct target *target)
{
    if (target->worker && target->worker->draft->name[0]) {
        /* It may have its predecessor's owner by now, in a sticky folder. */
        worker_privilege(target->worker, true);
        draft_discard(target->worker->draft);
        worker_privilege(target->worker, false);
    }
    fd_drop(&target->fd);
    fd_drop(&target->folder);
    free(pointer_move(&target->path));
}

/* Unlike realpath, this also follows a link to a file that is yet to be made. */
static void follow_links(struct target *target)
{
    for (int i = 0; i < LINKS_MAX; i++) {
        char text[PATH_MAX];
        ssize_t size = readlink(target->path, text, sizeof(text) - 1);
        if (size < 0)
            return;
        text[size] = 0;
        autofree char *folder = path_parent(target->path);
        free(target->path);
        target->path = text[0] == '/' ? must_strdup(text) : path_join(folder, text);
    }
}

static bool open_in_place(struct target *target, int flags, struct error *err)
{
    target->fd =
        open(target->path, flags | O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, target->new_mode);
    if (target->fd < 0 && errno == ENXIO)
        return fail(err, ERR_INVALID, "cannot write %s: nothing reads from it", target->path);
    return target->fd >= 0 || cannot_write(target, err);
}

static bool open_draft(struct target *target, struct error *err)
{
    follow_links(target);
    autofree char *folder = path_parent(target->path);
    target->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (target->folder >= 0)
        target->fd = draft_create(target->worker->draft, target->folder, folder, name_of(target),
                                  target->existed ? 0600 : target->new_mode);
    if (target->fd >= 0) {
        if (target->existed)
            attributes_copy(target->path, target->fd);
        return true;
    }
    /* The folder takes no new file: it is not the user's, or it is in /proc or /sys. */
    if (!target->existed ||
        (errno != EACCES && errno != EPERM && errno != EROFS && errno != ENOENT))
        return cannot_write(target, err);
    target->how = TARGET_IN_PLACE;
    return open_in_place(target, 0, err);
}

bool target_open(struct target *target, struct worker *worker, const char *path, bool append,
                 mode_t mode, struct error *err)
{
    target->worker = worker;
    target->new_mode = mode;
    target->path = must_strdup(path);
    target->existed = stat(path, &target->old) == 0;
    if (!target->existed && errno != ENOENT)
        return cannot_write(target, err);
    if (target->existed && S_ISDIR(target->old.st_mode))
        return fail(err, ERR_INVALID, "%s is a directory", path);
    if (append || (target->existed && !S_ISREG(target->old.st_mode))) {
        target->how = append ? TARGET_APPEND : TARGET_IN_PLACE;
        return open_in_place(target, append ? O_APPEND | O_CREAT : 0, err);
    }
    /* A rename would ask only the folder. */
    if (target->existed && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0)
        return cannot_write(target, err);
    return open_draft(target, err);
}

/*
 * Whole pieces go around the page cache, where the filesystem allows it. That is faster, and keeps
 * a large file out of the memory that a snapshot has to save.
 */
static void choose_caching(struct target *target, size_t size)
{
    bool direct = target->how == TARGET_DRAFT && size == TARGET_PIECE_SIZE;
    if (direct != target->direct)
        fcntl(target->fd, F_SETFL, direct ? O_DIRECT : 0);
    target->direct = direct;
}

bool target_write(struct target *target, struct slice piece, struct error *err)
{
    /* As late as can be, so that an upload that ends within its first piece changes nothing. */
    if (target->how == TARGET_IN_PLACE && !target->size)
        IGNORE(ftruncate(target->fd, 0));
    target->size += piece.size;
    choose_caching(target, piece.size);
    if (io_write_all(target->fd, piece.data, piece.size, wait_for(DEVICE_WAIT_MS), err))
        return true;
    if (err->kind == ERR_TIMEOUT)
        return fail(err, ERR_INVALID, "cannot write %s: it takes no more", target->path);
    errno = err->sys;
    return cannot_write(target, err);
}

static bool inherit_owner_and_mode(const struct target *target, struct error *err)
{
    const struct stat *old = &target->old;
    /* As the kernel has it: only root's writes leave a program its setuid and setgid bits. */
    mode_t kept = target->worker->account.uid ? ACCESSPERMS : FILE_MODE_BITS;
    worker_privilege(target->worker, true);
    bool inherited = fchown(target->fd, old->st_uid, old->st_gid) == 0 &&
                     fchmod(target->fd, old->st_mode & kept) == 0;
    worker_privilege(target->worker, false);
    return inherited || cannot_write(target, err);
}

static bool copy_draft_in_place(struct target *target, struct error *err)
{
    autoclose int draft = fd_move(&target->fd);
    return open_in_place(target, O_TRUNC, err) &&
           (file_copy(draft, target->fd, err) || fail_wrap(err, "cannot write %s", target->path));
}

bool target_commit(struct target *target, struct error *err)
{
    if (target->how == TARGET_APPEND)
        return fdatasync(target->fd) == 0 || errno == EINVAL || cannot_write(target, err);
    if (target->how == TARGET_IN_PLACE)
        return true;
    if (target->existed && !inherit_owner_and_mode(target, err))
        return false;
    if (draft_commit(target->worker->draft, name_of(target)) == 0)
        return true;
    /* A mount point, as /etc/hosts is, or another's file in a sticky folder. */
    if (target->existed && (errno == EBUSY || errno == EPERM))
        return copy_draft_in_place(target, err);
    return cannot_write(target, err);
}
