#include "wire/files_call.h"

#include <sys/socket.h>

void download_free(struct download *download)
{
    wire_inbox_free(&download->inbox);
    buf_free(&download->piece);
}

bool download_begin(int fd, const struct file_place *place, const struct download_request *request,
                    struct download *out, struct wait wait, struct error *err)
{
    autobuf struct buf frame = {0};
    if (!files_begin(&frame, FILE_DOWNLOAD, place, err))
        return false;
    wire_put_number(&frame, FILE_TAG_OFFSET, (uint64_t)request->offset);
    wire_put_number(&frame, FILE_TAG_LIMIT, request->length);
    wire_put_number(&frame, FILE_TAG_TAR, request->tar);
    out->fd = fd;
    struct wire_message message;
    return files_send(fd, &frame, wait, err) &&
           files_receive(fd, &out->inbox, &message, wait, err) &&
           files_decode_opened(&message, request, out, err);
}

static bool read_chunk(struct download *download, struct slice *out, struct wait wait,
                       struct error *err)
{
    struct wire_inbox *inbox = &download->inbox;
    size_t wanted = MIN_OF(download->chunk_left, (uint64_t)FILE_PIECE_SIZE);
    size_t buffered = MIN_OF(wanted, inbox->bytes.size - inbox->start);
    if (buffered) {
        *out = (struct slice){inbox->bytes.data + inbox->start, buffered};
        inbox->start += buffered;
        return true;
    }
    uint8_t *room = buf_reserve(&download->piece, wanted);
    out->data = room;
    return files_await(download->fd, wait, err) &&
           io_read_some(download->fd, room, wanted, &out->size,
                        wait_within(wait, TRANSFER_STALL_MS), err) &&
           (out->size || fail(err, ERR_CLOSED, "the file ended early: it may have shrunk"));
}

bool download_next(struct download *download, struct slice *out, struct wait wait,
                   struct error *err)
{
    *out = (struct slice){0};
    struct wire_message message;
    if (!download->ended && !download->chunk_left &&
        (!files_receive(download->fd, &download->inbox, &message, wait, err) ||
         !files_decode_progress(&message, download, err)))
        return false;
    if (!download->ended && !read_chunk(download, out, wait, err))
        return false;
    download->chunk_left -= out->size;
    return true;
}

void upload_free(struct upload *upload)
{
    wire_inbox_free(&upload->inbox);
    buf_free(&upload->pending);
}

bool upload_begin(int fd, const struct file_place *place, const struct upload_request *request,
                  struct upload *upload, struct wait wait, struct error *err)
{
    if (request->attributes.size > FILE_ATTRIBUTES_MAX_SIZE)
        return fail(err, ERR_INVALID, "a file's attributes have at most %d bytes",
                    FILE_ATTRIBUTES_MAX_SIZE);
    autobuf struct buf frame = {0};
    if (!files_begin(&frame, FILE_UPLOAD, place, err))
        return false;
    wire_put_number(&frame, FILE_TAG_PARENTS, request->parents);
    wire_put_number(&frame, FILE_TAG_APPEND, request->append);
    wire_put_number(&frame, FILE_TAG_TAR, request->tar);
    wire_put_number(&frame, FILE_TAG_MODE, request->mode);
    wire_put_text(&frame, FILE_TAG_PREFIX, request->attribute_prefix);
    wire_put_bytes(&frame, FILE_TAG_ATTRIBUTES, request->attributes);
    upload->fd = fd;
    struct wire_message message;
    return files_send(fd, &frame, wait, err) &&
           files_receive(fd, &upload->inbox, &message, wait, err) &&
           files_decode_type(&message, FILE_OPENED, err);
}

/* Until FILE_END, the agent speaks only to refuse, or to say that it is busy. */
static bool hear_agent(struct upload *upload, struct wait wait, struct error *err)
{
    struct wire_message message;
    return files_receive(upload->fd, &upload->inbox, &message, wait, err) &&
           (message.type == FILE_BUSY ||
            (files_decode_reply(&message, err) &&
             fail(err, ERR_PROTOCOL, "the guest accepted a file before its end")));
}

static bool send_bytes(struct upload *upload, struct slice bytes, int flags, struct wait wait,
                       struct error *err)
{
    for (size_t done = 0; done < bytes.size;) {
        struct pollfd link = {.fd = upload->fd, .events = POLLIN | POLLOUT};
        if (!wait_any(&link, 1, wait_within(wait, TRANSFER_STALL_MS), err))
            return false;
        if (link.revents & POLLIN) {
            if (!hear_agent(upload, wait, err))
                return false;
            continue;
        }
        ssize_t sent = send(link.fd, bytes.data + done, bytes.size - done, flags | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return fail_errno(err, "send the file");
        done += (size_t)MAX_OF(sent, 0);
    }
    return true;
}

static bool send_chunk(struct upload *upload, struct slice data, int flags, struct wait wait,
                       struct error *err)
{
    autobuf struct buf head = {0};
    wire_begin(&head, FILE_CHUNK);
    wire_put_number(&head, FILE_TAG_SIZE, data.size);
    wire_end(&head, 0);
    return !data.size || (send_bytes(upload, buf_slice(&head), MSG_MORE, wait, err) &&
                          send_bytes(upload, data, flags, wait, err));
}

static bool send_pending(struct upload *upload, int flags, struct wait wait, struct error *err)
{
    bool sent = send_chunk(upload, buf_slice(&upload->pending), flags, wait, err);
    buf_clear(&upload->pending);
    return sent;
}

bool upload_write(struct upload *upload, struct slice data, struct wait wait, struct error *err)
{
    if (data.size >= FILE_PIECE_SIZE)
        return send_pending(upload, MSG_MORE, wait, err) && send_chunk(upload, data, 0, wait, err);
    /* Each chunk costs the guest a few system calls, so small ones are gathered. */
    buf_append(&upload->pending, data.data, data.size);
    return upload->pending.size < FILE_PIECE_SIZE || send_pending(upload, 0, wait, err);
}

bool files_end_upload(struct upload *upload, struct wait wait, struct error *err)
{
    autobuf struct buf end = {0};
    wire_put_empty(&end, FILE_END);
    return send_pending(upload, MSG_MORE, wait, err) &&
           send_bytes(upload, buf_slice(&end), 0, wait, err);
}

bool upload_finish(struct upload *upload, const struct file_visitor *visitor, struct wait wait,
                   struct error *err)
{
    return files_end_upload(upload, wait, err) &&
           files_receive_info(upload->fd, &upload->inbox, visitor, wait, err);
}
