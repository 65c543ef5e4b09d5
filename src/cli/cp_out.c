/*
 * Out of a sandbox, which may send anything. The destination is made from what the person typed
 * alone. A link is followed only if they named it, since an earlier copy may have planted it.
 */
#include "base/file.h"
#include "base/io.h"
#include "base/tar.h"
#include "base/text.h"
#include "cli/cp.h"
#include "cli/interrupt.h"

#include <libgen.h>
#include <sys/stat.h>

struct destination {
    const char *path;
    bool typed; /* otherwise it is the source's name inside a folder */
};

static mode_t allowed_modes(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return ACCESSPERMS & ~mask;
}

static bool begin(struct copy *copy, struct transfer *transfer, bool tar, struct error *err)
{
    autobuf struct buf route = {0};
    copy_put_route(&route, copy, tar ? "archive" : "content", copy->remote);
    if (!transfer_get(transfer, &copy->client, buf_text(&route), err))
        return false;
    if (copy->shows_progress)
        progress_begin(&transfer->progress, copy->remote, transfer->size);
    return true;
}

static bool receive_into(struct transfer *transfer, int fd, const char *name, struct error *err)
{
    for (struct slice piece; transfer_read(transfer, &piece, err);) {
        if (!piece.size)
            return true;
        if (!io_write_all(fd, piece.data, piece.size, wait_until_canceled(-1), err))
            return fail_wrap(err, "%s", name);
    }
    return false;
}

static bool replace_file(struct transfer *transfer, const char *path, mode_t mode,
                         const struct stat *old, struct error *err)
{
    autofree char *scratch = must_strdup(path);
    const char *folder_path = dirname(scratch), *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    struct draft draft = {0};
    if (!interrupts_catch(err))
        return false;
    autoclose int folder = open(folder_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    autoclose int fd =
        folder < 0 ? -1 : draft_create(&draft, folder, folder_path, name, old ? 0600 : mode);
    if (fd < 0)
        return fail_errno(err, "cannot write %s", path);
    if (old) {
        IGNORE(fchown(fd, old->st_uid, old->st_gid));
        fchmod(fd, old->st_mode & ACCESSPERMS);
    }
    bool replaced = receive_into(transfer, fd, path, err) &&
                    (draft_commit(&draft, name) == 0 || fail_errno(err, "cannot write %s", path));
    draft_discard(&draft);
    return replaced;
}

static bool receive_file(struct transfer *transfer, struct destination to, mode_t mode,
                         struct error *err)
{
    struct stat old;
    if (fstatat(AT_FDCWD, to.path, &old, to.typed ? 0 : AT_SYMLINK_NOFOLLOW) < 0 ||
        S_ISLNK(old.st_mode))
        return replace_file(transfer, to.path, mode, NULL, err);
    if (S_ISREG(old.st_mode)) {
        autofree char *resolved = realpath(to.path, NULL);
        if (!resolved || access(resolved, W_OK) < 0)
            return fail_errno(err, "cannot write %s", to.path);
        return replace_file(transfer, resolved, mode, &old, err);
    }
    if (!to.typed)
        return fail(err, ERR_INVALID, "%s exists, and is not a file", to.path);
    /* Such as /dev/null, or a pipe. */
    autoclose int fd = -1;
    return file_open(AT_FDCWD, to.path, O_WRONLY, &fd, err) &&
           receive_into(transfer, fd, to.path, err);
}

static bool receive_folder(struct transfer *transfer, struct destination to, struct error *err)
{
    if (!interrupts_catch(err))
        return false;
    const bool made = mkdir(to.path, ACCESSPERMS) == 0;
    if (!made && errno != EEXIST)
        return fail_errno(err, "cannot create the folder %s", to.path);
    autoclose int folder =
        open(to.path, O_PATH | O_DIRECTORY | O_CLOEXEC | (to.typed ? 0 : O_NOFOLLOW));
    if (folder < 0)
        return fail_errno(err, "cannot copy a folder onto %s", to.path);
    struct draft draft = {0};
    const struct tar_unpacking unpacking = {
        .folder = folder,
        .folder_path = to.path,
        .folder_is_new = made,
        .modes = allowed_modes(),
        .draft = &draft,
        .read = transfer_read,
        .omitted = transfer_warn,
        .context = transfer,
    };
    if (tar_unpack(&unpacking, err))
        return true;
    /* If it stayed, empty, the same command would next copy into it. */
    if (made)
        rmdir(to.path);
    return false;
}

static bool receive(struct copy *copy, struct transfer *transfer, const struct remote_file *source,
                    struct error *err)
{
    if (text_equal(copy->local, "-"))
        return receive_into(transfer, STDOUT_FILENO, "standard output", err);
    struct stat status;
    const bool into_folder = stat(copy->local, &status) == 0 && S_ISDIR(status.st_mode);
    autofree char *name = into_folder ? copy_name_of(copy->remote) : NULL;
    autofree char *inside = name ? must_format("%s/%s", copy->local, name) : NULL;
    const struct destination to = {inside ? inside : copy->local, !inside};
    if (source->is_folder)
        return receive_folder(transfer, to, err);
    if (!into_folder && copy_ends_in_slash(copy->local))
        return fail(err, ERR_NOT_FOUND, "there is no folder %s", copy->local);
    return receive_file(transfer, to, source->mode, err);
}

bool copy_out(struct copy *copy, struct error *err)
{
    struct remote_file source;
    if (!copy_look_up(copy, &source, err) || !source.exists)
        return false;
    if (text_equal(copy->local, "-") && isatty(STDOUT_FILENO)) {
        if (source.is_folder)
            return fail(err, ERR_INVALID, "a folder comes as tar: send that to a file or a pipe");
        copy->shows_progress = false;
    }
    autotransfer struct transfer transfer = {0};
    if (!begin(copy, &transfer, source.is_folder, err) || !receive(copy, &transfer, &source, err))
        return false;
    progress_finish(&transfer.progress);
    return true;
}
