/* Into a sandbox. An interrupt simply ends the program, and the sandbox drops the unfinished file.
 */
#include "base/io.h"
#include "base/tar.h"
#include "base/text.h"
#include "cli/cp.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>

enum {
    PIECE_SIZE = 256 * KIB,
    TAR_RECORD_SIZE = 512,
};

static bool begin(struct copy *copy, struct transfer *transfer, const struct buf *route,
                  uint64_t size, struct error *err)
{
    if (!transfer_put(transfer, &copy->client, buf_text(route), err))
        return false;
    if (copy->shows_progress)
        progress_begin(&transfer->progress, copy->local, size);
    return true;
}

static bool finish(struct transfer *transfer, struct error *err)
{
    if (!transfer_commit(transfer, err))
        return false;
    progress_finish(&transfer->progress);
    return true;
}

static bool send_stream(struct copy *copy, int fd, const struct buf *route, uint64_t size,
                        struct error *err)
{
    autotransfer struct transfer transfer = {0};
    autofree uint8_t *piece = must_alloc(PIECE_SIZE);
    if (!begin(copy, &transfer, route, size, err))
        return false;
    for (;;) {
        size_t got = 0;
        if (!io_read_some(fd, piece, PIECE_SIZE, &got, wait_until_canceled(-1), err))
            return fail_wrap(err, "%s", copy->local);
        if (!got)
            return finish(&transfer, err);
        if (!transfer_write(&transfer, (struct slice){piece, got}, err))
            return false;
    }
}

/* Near enough for a progress bar. */
static uint64_t archive_size(const char *folder)
{
    uint64_t records = 0;
    FTS *walk = fts_open((char *[]){(char *)folder, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry = NULL; walk && (entry = fts_read(walk));) {
        records += entry->fts_info != FTS_DP;
        if (entry->fts_info == FTS_F)
            records +=
                ((uint64_t)entry->fts_statp->st_size + TAR_RECORD_SIZE - 1) / TAR_RECORD_SIZE;
    }
    if (walk)
        fts_close(walk);
    return records * TAR_RECORD_SIZE;
}

static bool send_folder(struct copy *copy, const char *path, struct error *err)
{
    autotransfer struct transfer transfer = {0};
    autobuf struct buf route = {0};
    copy_put_route(&route, copy, "archive", path);
    const struct tar_packing packing = {copy->local, ".", transfer_write, transfer_warn, &transfer};
    const uint64_t size = copy->shows_progress ? archive_size(copy->local) : 0;
    return begin(copy, &transfer, &route, size, err) && tar_pack(&packing, err) &&
           finish(&transfer, err);
}

static bool send_input(struct copy *copy, const struct remote_file *present, struct error *err)
{
    autobuf struct buf route = {0};
    bool tar = present->is_folder || copy_ends_in_slash(copy->remote);
    copy_put_route(&route, copy, tar ? "archive" : "content", copy->remote);
    copy->shows_progress &= !isatty(STDIN_FILENO);
    return send_stream(copy, STDIN_FILENO, &route, 0, err);
}

bool copy_in(struct copy *copy, struct error *err)
{
    struct remote_file present;
    if (!copy_look_up(copy, &present, err))
        return false;
    if (text_equal(copy->local, "-"))
        return send_input(copy, &present, err);

    autoclose int fd = open(copy->local, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, "cannot read %s", copy->local);
    autofree char *name = copy_name_of(copy->local);
    autofree char *path =
        present.is_folder && name
            ? must_format("%s%s%s", copy->remote, copy_ends_in_slash(copy->remote) ? "" : "/", name)
            : must_strdup(copy->remote);
    if (S_ISDIR(status.st_mode))
        return send_folder(copy, path, err);
    if (copy_ends_in_slash(path))
        return fail(err, ERR_NOT_FOUND, "the sandbox has no folder %s", path);
    autobuf struct buf route = {0};
    copy_put_route(&route, copy, "content", path);
    if (S_ISREG(status.st_mode) && (status.st_mode & ACCESSPERMS))
        buf_printf(&route, "&mode=%o", status.st_mode & ACCESSPERMS);
    return send_stream(copy, fd, &route, (uint64_t)status.st_size, err);
}
