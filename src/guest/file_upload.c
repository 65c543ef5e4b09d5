#include "base/file.h"
#include "base/tar.h"
#include "base/text.h"
#include "guest/file_attributes.h"
#include "guest/file_info.h"
#include "guest/file_jobs.h"
#include "guest/file_target.h"
#include "guest/split.h"
#include "guest/transfer.h"

enum {
    FILE_MODE = 0644,
    FOLDER_MODE = 0755,
};

static bool receive_file(struct arrival *arrival, const struct wire_message *request,
                         const char *path, struct error *err)
{
    struct slice asked = wire_bytes(request, FILE_TAG_PATH);
    if (asked.size && asked.data[asked.size - 1] == '/')
        return fail(err, ERR_INVALID, "%s/ names a directory", path);
    const mode_t mode = wire_number(request, FILE_TAG_MODE) & ACCESSPERMS;
    autotarget struct target target = TARGET_NONE;
    autofree char *prefix = slice_text(wire_bytes(request, FILE_TAG_PREFIX));
    if ((wire_number(request, FILE_TAG_PARENTS) && !make_parents(path, err)) ||
        !target_open(&target, arrival->worker, path, wire_number(request, FILE_TAG_APPEND),
                     mode ? mode : FILE_MODE, err) ||
        (prefix[0] &&
         !attributes_replace(target.fd, prefix, wire_bytes(request, FILE_TAG_ATTRIBUTES), err)) ||
        !invite(arrival->worker, err))
        return false;
    for (struct slice piece; !arrival->ended;)
        if (!receive_piece(arrival, &piece, err) || !target_write(&target, piece, err))
            return false;
    return target_commit(&target, err);
}

static bool receive_tar(struct arrival *arrival, const struct wire_message *request,
                        const char *path, struct error *err)
{
    if (wire_number(request, FILE_TAG_PARENTS) && !make_parents(path, err))
        return false;
    const bool made = mkdir(path, FOLDER_MODE) == 0;
    if (!made && errno != EEXIST)
        return fail_errno(err, "cannot create the folder %s", path);
    autoclose int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return fail_errno(err, "cannot unpack into %s", path);
    const struct tar_unpacking unpacking = {
        .folder = folder,
        .folder_path = path,
        .folder_is_new = made,
        .modes = ACCESSPERMS,
        .draft = arrival->worker->draft,
        .read = receive_piece,
        .context = arrival,
        .takes_gzip = true,
        .advanced = arrival_say_busy,
    };
    if (invite(arrival->worker, err) && tar_unpack(&unpacking, err))
        return true;
    if (made)
        rmdir(path);
    return false;
}

static bool receive_upload(struct worker *worker, const struct wire_message *request,
                           struct error *err)
{
    struct arrival arrival = {worker};
    autofree char *path = NULL;
    bool received = worker_path(worker, request, FILE_TAG_PATH, &path, err) &&
                    (wire_number(request, FILE_TAG_TAR) ? receive_tar : receive_file)(
                        &arrival, request, path, err);
    buf_free(&arrival.frame);
    return received && file_info_report(worker, path, err);
}

/* Ends with an error in any case: at the latest, that the host has closed the connection. */
bool job_upload(struct worker *worker, const struct wire_message *request, struct error *err)
{
    autofree char *user = slice_text(wire_bytes(request, FILE_TAG_USER));
    autobuf struct buf frame = {0};
    for (struct wire_message next = *request; receive_upload(worker, &next, err);) {
        worker_answer(worker, NULL);
        if (!receive_frame(worker->fd, &frame, &next, err) || !wire_expect(&next, FILE_UPLOAD, err))
            return false;
        if (!slice_is(wire_bytes(&next, FILE_TAG_USER), user))
            return fail(err, ERR_INVALID, "one connection's uploads must be for one user");
    }
    return false;
}
