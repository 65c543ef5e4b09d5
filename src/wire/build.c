#include "wire/build.h"

#include "wire/build_messages.h"
#include "wire/files_call.h"

#include <inttypes.h>

static bool next_piece(struct download *layer, struct slice *out, struct wait wait,
                       struct error *err)
{
    struct wire_message message;
    if (!layer->chunk_left && (!files_receive_news(layer->fd, &layer->inbox, &message, wait, err) ||
                               !files_decode_progress(&message, layer, err)))
        return false;
    return download_next(layer, out, wait, err);
}

bool guest_take_layer(int fd, int to, uint64_t max_size, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    wire_begin(&request, BUILD_TAKE_LAYER);
    wire_put_number(&request, BUILD_TAG_NOTE_ONLY, to < 0);
    if (!files_send(fd, &request, wait, err))
        return false;
    autodownload struct download layer = {.fd = fd, .allowance = to < 0 ? 0 : UINT64_MAX};
    struct slice piece;
    for (uint64_t size = 0; next_piece(&layer, &piece, wait, err); size += piece.size) {
        if (!piece.size)
            return true;
        if (piece.size > max_size - size)
            return fail(err, ERR_LIMIT, "the step's changes are larger than %" PRIu64 " bytes",
                        max_size);
        if (!file_check_room(to, piece.size, err) ||
            !file_write_at(to, piece.data, piece.size, (off_t)size, err))
            return fail_wrap(err, "keep the step's changes");
    }
    return false;
}

static bool put_copy(struct buf *out, const struct copy_request *request, struct error *err)
{
    const size_t count = request->sources ? request->sources->count : 0;
    if (!count == !request->name || count > COPY_SOURCES_MAX)
        return fail(err, ERR_INVALID, "a copy has either a name or 1 to %d sources",
                    COPY_SOURCES_MAX);
    wire_begin(out, BUILD_COPY);
    for (size_t i = 0; i < count; i++)
        if (!files_put_path(out, BUILD_TAG_SOURCE, request->sources->name[i], err))
            return false;
    wire_put_number(out, BUILD_TAG_KEEP_OWNERS, request->keep_owners);
    if (request->touch)
        wire_put_number(out, BUILD_TAG_TOUCH, true);
    if (request->has_mode)
        wire_put_number(out, FILE_TAG_MODE, request->mode);
    return files_put_path(out, FILE_TAG_PATH, request->dest, err) &&
           files_put_path(out, BUILD_TAG_NAME, request->name, err) &&
           files_put_path(out, BUILD_TAG_OWNER, request->owner, err) &&
           (out->size <= WIRE_MAX_FRAME ||
            fail(err, ERR_INVALID, "a copy's sources have at most %d bytes", WIRE_MAX_FRAME));
}

static bool send_file(struct upload *upload, int from, struct wait wait, struct error *err)
{
    autofree uint8_t *piece = must_alloc(FILE_PIECE_SIZE);
    for (off_t offset = 0;;) {
        ssize_t got = pread(from, piece, FILE_PIECE_SIZE, offset);
        if (got < 0)
            return fail_errno(err, "read what is to be copied");
        if (got == 0)
            return files_end_upload(upload, wait, err);
        if (!upload_write(upload, (struct slice){piece, (size_t)got}, wait, err))
            return false;
        offset += got;
    }
}

bool guest_copy(int fd, const struct copy_request *request, int from, struct wait wait,
                struct error *err)
{
    autobuf struct buf frame = {0};
    if (!put_copy(&frame, request, err) || !files_send(fd, &frame, wait, err))
        return false;
    autoupload struct upload upload = {.fd = fd};
    struct wire_message message;
    for (int rounds = 0; files_receive_news(fd, &upload.inbox, &message, wait, err); rounds++) {
        if (rounds && (message.type != FILE_OPENED || rounds == COPY_ROUNDS_MAX))
            return files_decode_reply(&message, err);
        if (!files_decode_type(&message, FILE_OPENED, err) || !send_file(&upload, from, wait, err))
            return false;
    }
    return false;
}

bool guest_make_workdir(int fd, const char *path, const char *owner, struct wait wait,
                        struct error *err)
{
    autobuf struct buf request = {0};
    wire_begin(&request, BUILD_MAKE_WORKDIR);
    return files_put_path(&request, FILE_TAG_PATH, path, err) &&
           files_put_path(&request, BUILD_TAG_OWNER, owner, err) &&
           files_call(fd, &request, wait, err);
}

bool guest_end_workload(int fd, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    wire_begin(&request, BUILD_END_WORKLOAD);
    return files_call(fd, &request, wait, err);
}
