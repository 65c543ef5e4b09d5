#include "store/blobs.h"

#include "base/file.h"
#include "base/text.h"
#include "base/wait.h"

#include <stdio.h>
#include <sys/stat.h>

#define DRAFT_NAME_PREFIX "draft_"

enum {
    BLOB_MODE = 0444,
    WRITERS_WAIT_MS = 30 * 1000,
    WRITERS_RETRY_MS = 2,
};

bool blobs_open(const char *path, int *folder, struct error *err)
{
    autonames struct names files = {0};
    if (!folder_open(AT_FDCWD, path, 0700, folder, err) || !folder_list(*folder, &files, err))
        return false;
    for (size_t i = 0; i < files.count; i++)
        if (text_starts(files.name[i], DRAFT_NAME_PREFIX))
            unlinkat(*folder, files.name[i], 0);
    return true;
}

void blob_draft_drop(struct blob_draft *draft)
{
    if (draft->name[0])
        unlinkat(draft->folder, draft->name, 0);
    draft->name[0] = 0;
    fd_drop(&draft->fd);
}

bool blob_draft_open(int folder, struct blob_draft *out, struct error *err)
{
    out->folder = folder;
    id_new(out->name, DRAFT_NAME_PREFIX);
    return file_check_room(folder, 0, err) &&
           file_create(folder, out->name, BLOB_MODE, &out->fd, err);
}

/* The kernel grants a read lease only on a file that nobody has open, or mapped, for writing. */
static bool await_no_writer(int fd, struct error *err)
{
    const struct wait wait = wait_for(WRITERS_WAIT_MS);
    while (fcntl(fd, F_SETLEASE, F_RDLCK) < 0) {
        if (errno != EAGAIN)
            return true; /* this filesystem has no leases */
        if (!wait_sleep(WRITERS_RETRY_MS, wait, err))
            return fail(err, ERR_SYSTEM, "the process that wrote a file has not let go of it");
    }
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return true;
}

bool blob_draft_seal(struct blob_draft *draft, char digest[DIGEST_SIZE], struct error *err)
{
    autoclose int reader = -1;
    if (!file_open(draft->folder, draft->name, O_RDONLY, &reader, err))
        return false;
    fd_drop(&draft->fd);
    draft->fd = fd_move(&reader);
    /* The disk then works while the hash is computed. */
    sync_file_range(draft->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return await_no_writer(draft->fd, err) && digest_file(digest, draft->fd, err);
}

bool blob_draft_publish(struct blob_draft *draft, const char *digest, struct error *err)
{
    if (!file_exists(draft->folder, digest) &&
        !(file_sync(draft->fd, err) &&
          (renameat(draft->folder, draft->name, draft->folder, digest) == 0 ||
           fail_errno(err, "store a blob"))))
        return false;
    return file_sync(draft->folder, err);
}

bool blob_open_scratch(int folder, int *out, struct error *err)
{
    autoblobdraft struct blob_draft draft = BLOB_DRAFT_NONE;
    if (!blob_draft_open(folder, &draft, err))
        return false;
    *out = fd_move(&draft.fd);
    return true;
}

bool blob_open(int folder, const char *digest, int *out, struct error *err)
{
    return file_open(folder, digest, O_RDONLY, out, err) || fail_wrap(err, "open a stored file");
}

bool blob_is_installed(int folder, const char *digest)
{
    struct stat status;
    return fstatat(folder, digest, &status, 0) == 0 && status.st_uid != geteuid();
}

bool blob_size(int folder, const char *digest, uint64_t *out)
{
    struct stat status;
    if (fstatat(folder, digest, &status, 0) < 0)
        return false;
    *out = (uint64_t)status.st_size;
    return true;
}
