#include "base/clock.h"
#include "base/file.h"
#include "base/tar.h"
#include "base/text.h"
#include "guest/file_attributes.h"
#include "guest/file_info.h"
#include "guest/file_jobs.h"
#include "guest/file_target.h"
#include "guest/split.h"

#include <stdalign.h>
#include <sys/socket.h>

enum {
    PAGE_ALIGNMENT = 4 * KIB,
    FILE_MODE = 0644,
    FOLDER_MODE = 0755,
    BUSY_EVERY_MS = TRANSFER_STALL_MS / 12,
};

/* The contents that the host sends. */
struct arrival {
    struct worker *worker;
    struct buf frame;
    uint64_t chunk_left;
    bool ended;
    int64_t spoke_at_ms;
};

static bool receive_exactly(int fd, void *data, size_t size, struct error *err)
{
    ssize_t got = recv(fd, data, size, MSG_WAITALL);
    size_t done = (size_t)MAX_OF(got, 0);
    /* A freeze interrupts the call. */
    return io_read_all(fd, (uint8_t *)data + done, size - done, wait_until_canceled(-1), err);
}

/* Reads no further than the frame, since raw bytes may follow. */
static bool receive_frame(int fd, struct buf *frame, struct wire_message *out, struct error *err)
{
    buf_clear(frame);
    if (!receive_exactly(fd, buf_reserve(frame, WIRE_SIZE_WIDTH), WIRE_SIZE_WIDTH, err))
        return false;
    buf_commit(frame, WIRE_SIZE_WIDTH);
    struct reader head = rd_start(buf_slice(frame));
    size_t size = rd_be(&head, WIRE_SIZE_WIDTH), used = 0;
    if (!size || size > WIRE_MAX_FRAME)
        return fail(err, ERR_PROTOCOL, "a message has an impossible size");
    if (!receive_exactly(fd, buf_reserve(frame, size), size, err))
        return false;
    buf_commit(frame, size);
    return wire_parse(buf_slice(frame), out, &used, err);
}

static bool begin_chunk(struct arrival *arrival, struct error *err)
{
    struct wire_message message;
    if (!receive_frame(arrival->worker->fd, &arrival->frame, &message, err))
        return false;
    arrival->ended = message.type == FILE_END;
    arrival->chunk_left = wire_number(&message, FILE_TAG_SIZE);
    return arrival->ended || wire_expect(&message, FILE_CHUNK, err);
}

/* A whole piece, unless it is the last. */
static bool receive_piece(void *context, struct slice *out, struct error *err)
{
    static alignas(PAGE_ALIGNMENT) uint8_t piece[TARGET_PIECE_SIZE];
    struct arrival *arrival = context;
    size_t filled = 0;
    while (filled < sizeof(piece) && !arrival->ended) {
        size_t size = MIN_OF(arrival->chunk_left, sizeof(piece) - filled);
        if (size ? !receive_exactly(arrival->worker->fd, piece + filled, size, err)
                 : !begin_chunk(arrival, err))
            return false;
        arrival->chunk_left -= size;
        filled += size;
    }
    *out = (struct slice){piece, filled};
    return true;
}

static bool invite(struct worker *worker, struct error *err)
{
    wire_put_empty(&worker->outbox, FILE_OPENED);
    return worker_flush(worker, err);
}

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

/* What waits in the sockets can be minutes of work, in which the host would see nothing move. */
static void say_busy(void *context)
{
    struct arrival *arrival = context;
    if (clock_steady_ms() - arrival->spoke_at_ms < BUSY_EVERY_MS)
        return;
    arrival->spoke_at_ms = clock_steady_ms();
    wire_put_empty(&arrival->worker->outbox, FILE_BUSY);
    struct error host_has_left;
    IGNORE(worker_flush(arrival->worker, &host_has_left));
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
        .advanced = say_busy,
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
    struct arrival arrival = {worker, .spoke_at_ms = clock_steady_ms()};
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
