#include "guest/transfer.h"

#include "base/clock.h"
#include "guest/file_target.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdalign.h>
#include <sys/socket.h>

enum {
    PAGE_ALIGNMENT = 4 * KIB,
    BUSY_EVERY_MS = TRANSFER_STALL_MS / 12,
    GATHERED_SIZE = 64 * KIB,
    /* The listener's small buffers suit output that waits in a pipe, but would slow a transfer. */
    SEND_BUFFER_SIZE = MIB,
};

static bool receive_exactly(int fd, void *data, size_t size, struct error *err)
{
    ssize_t got = recv(fd, data, size, MSG_WAITALL);
    size_t done = (size_t)MAX_OF(got, 0);
    /* A freeze interrupts the call. */
    return io_read_all(fd, (uint8_t *)data + done, size - done, wait_until_canceled(-1), err);
}

bool receive_frame(int fd, struct buf *frame, struct wire_message *out, struct error *err)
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

bool receive_piece(void *context, struct slice *out, struct error *err)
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

bool invite(struct worker *worker, struct error *err)
{
    wire_put_empty(&worker->outbox, FILE_OPENED);
    return worker_flush(worker, err);
}

void arrival_say_busy(void *context)
{
    struct worker *worker = ((const struct arrival *)context)->worker;
    if (clock_steady_ms() - worker->spoke_at_ms < BUSY_EVERY_MS)
        return;
    wire_put_empty(&worker->outbox, FILE_BUSY);
    struct error host_has_left;
    IGNORE(worker_flush(worker, &host_has_left));
}

void put_chunk_head(struct worker *worker, uint64_t size)
{
    size_t start = wire_begin(&worker->outbox, FILE_CHUNK);
    wire_put_number(&worker->outbox, FILE_TAG_SIZE, size);
    wire_end(&worker->outbox, start);
}

bool send_chunk(void *context, struct slice data, struct error *err)
{
    struct worker *worker = context;
    if (!data.size)
        return true;
    put_chunk_head(worker, data.size);
    if (data.size < GATHERED_SIZE) {
        buf_append(&worker->outbox, data.data, data.size);
        return worker->outbox.size < GATHERED_SIZE || worker_flush(worker, err);
    }
    return worker_flush(worker, err) &&
           io_write_all(worker->fd, data.data, data.size, wait_until_canceled(-1), err);
}

void widen_socket(const struct worker *worker)
{
    const int size = SEND_BUFFER_SIZE;
    worker_privilege(worker, true);
    setsockopt(worker->fd, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size));
    worker_privilege(worker, false);
    setsockopt(worker->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &size, sizeof(size));
}
