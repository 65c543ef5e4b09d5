/* wslay works between two buffers of ours, so that all I/O, and its limits, are in plain sight. */
#include "http/websocket.h"

#include "base/clock.h"
#include "base/id.h"
#include "base/reader.h"

#include <string.h>
#include <wslay/wslay.h>

enum {
    READ_SIZE = 64 * KIB,
    READS_PER_POLL = 64,    /* so that a flood of pings cannot outlast a deadline */
    MAX_FRAGMENTS = 8192,   /* of one message: each costs wslay an allocation */
    MAX_BACKLOG = 16 * MIB, /* of a peer that goes on sending, and takes no answers */
    LENGTH_WIDTH = 4,
};

struct websocket {
    struct stream *stream;
    wslay_event_context_ptr wslay;
    struct buf inbox;
    struct reader unread; /* the part of `inbox` that wslay has not had */
    struct buf messages;  /* each is binary:u8 size:u32 bytes */
    struct reader undelivered;
    size_t fragments;
    struct buf outbox;
};

static ssize_t give_input(wslay_event_context_ptr wslay, uint8_t *to, size_t room, int flags,
                          void *context)
{
    (void)flags;
    struct websocket *socket = context;
    struct slice bytes = rd_take(&socket->unread, MIN_OF(room, socket->unread.left));
    if (!bytes.size) {
        wslay_event_set_error(wslay, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(to, bytes.data, bytes.size);
    return (ssize_t)bytes.size;
}

static ssize_t take_output(wslay_event_context_ptr wslay, const uint8_t *data, size_t size,
                           int flags, void *context)
{
    (void)wslay;
    (void)flags;
    struct websocket *socket = context;
    buf_append(&socket->outbox, data, size);
    return (ssize_t)size;
}

static int give_mask(wslay_event_context_ptr wslay, uint8_t *to, size_t size, void *context)
{
    (void)wslay;
    (void)context;
    random_fill(to, size);
    return 0;
}

static void count_fragment(wslay_event_context_ptr wslay,
                           const struct wslay_event_on_frame_recv_start_arg *frame, void *context)
{
    struct websocket *socket = context;
    if (frame->opcode == WSLAY_CONTINUATION_FRAME && ++socket->fragments > MAX_FRAGMENTS) {
        wslay_event_queue_close(wslay, WSLAY_CODE_MESSAGE_TOO_BIG, NULL, 0);
        wslay_event_shutdown_read(wslay);
    }
}

static void take_message(wslay_event_context_ptr wslay,
                         const struct wslay_event_on_msg_recv_arg *message, void *context)
{
    (void)wslay;
    struct websocket *socket = context;
    if (wslay_is_ctrl_frame(message->opcode))
        return;
    socket->fragments = 0;
    buf_append_be(&socket->messages, message->opcode == WSLAY_BINARY_FRAME, 1);
    buf_append_be(&socket->messages, message->msg_length, LENGTH_WIDTH);
    buf_append(&socket->messages, message->msg, message->msg_length);
}

struct websocket *websocket_on(struct stream *stream, struct slice unread, bool client)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = give_input,
        .send_callback = take_output,
        .genmask_callback = give_mask,
        .on_frame_recv_start_callback = count_fragment,
        .on_msg_recv_callback = take_message,
    };
    struct websocket *socket = must_alloc(sizeof(*socket));
    socket->stream = stream;
    buf_append(&socket->inbox, unread.data, unread.size);
    socket->unread = rd_start(buf_slice(&socket->inbox));
    if (client ? wslay_event_context_client_init(&socket->wslay, &callbacks, socket)
               : wslay_event_context_server_init(&socket->wslay, &callbacks, socket))
        abort();
    wslay_event_config_set_max_recv_msg_length(socket->wslay, WEBSOCKET_MAX_MESSAGE_SIZE);
    return socket;
}

void websocket_drop(struct websocket **socket)
{
    if (!*socket)
        return;
    wslay_event_context_free((*socket)->wslay);
    buf_free(&(*socket)->inbox);
    buf_free(&(*socket)->messages);
    buf_free(&(*socket)->outbox);
    free(pointer_move(socket));
}

static void queue(struct websocket *socket, uint8_t opcode, struct slice data)
{
    struct wslay_event_msg message = {opcode, data.data, data.size};
    /* This fails only after a close, when nothing more may be sent. */
    if (wslay_event_queue_msg(socket->wslay, &message) == 0)
        wslay_event_send(socket->wslay);
}

void websocket_queue_text(struct websocket *socket, struct slice text)
{
    queue(socket, WSLAY_TEXT_FRAME, text);
}

void websocket_queue_binary(struct websocket *socket, struct slice data)
{
    queue(socket, WSLAY_BINARY_FRAME, data);
}

void websocket_queue_ping(struct websocket *socket)
{
    queue(socket, WSLAY_PING, (struct slice){0});
}

size_t websocket_backlog(const struct websocket *socket)
{
    return socket->outbox.size;
}

bool websocket_peer_closed(const struct websocket *socket)
{
    return wslay_event_get_close_received(socket->wslay);
}

int websocket_fd(const struct websocket *socket)
{
    return socket->stream->fd;
}

static bool send_backlog(struct websocket *socket, struct wait wait, struct error *err)
{
    while (socket->outbox.size) {
        size_t sent = 0;
        if (!socket->stream->op->write(socket->stream, buf_slice(&socket->outbox), &sent, wait,
                                       err))
            return false;
        buf_consume(&socket->outbox, sent);
    }
    return true;
}

bool websocket_flush(struct websocket *socket, struct error *err)
{
    return send_backlog(socket, wait_for(0), err) || err->kind == ERR_TIMEOUT;
}

static bool read_input(struct websocket *socket, struct wait wait, struct error *err)
{
    if (!wslay_event_get_read_enabled(socket->wslay))
        return wslay_event_get_close_received(socket->wslay)
                   ? fail(err, ERR_CLOSED, "the WebSocket was closed")
                   : fail(err, ERR_PROTOCOL, "a WebSocket frame was malformed or too large");
    if (socket->outbox.size > MAX_BACKLOG)
        return fail(err, ERR_PROTOCOL, "the peer does not read its WebSocket");
    if (socket->unread.left)
        return true;
    buf_clear(&socket->inbox);
    uint8_t *room = buf_reserve(&socket->inbox, READ_SIZE);
    size_t got = 0;
    if (!socket->stream->op->read(socket->stream, room, READ_SIZE, &got, wait, err))
        return false;
    socket->unread = rd_start((struct slice){room, got});
    return got || fail(err, ERR_CLOSED, "the connection was closed");
}

bool websocket_receive(struct websocket *socket, struct websocket_message *out, struct wait wait,
                       struct error *err)
{
    for (size_t reads = 0; !socket->undelivered.left; reads++) {
        if (reads >= READS_PER_POLL && clock_steady_ms() >= wait.deadline_ms)
            return fail(err, ERR_TIMEOUT, "timed out");
        if (!read_input(socket, wait, err))
            return false;
        buf_clear(&socket->messages);
        wslay_event_recv(socket->wslay);
        wslay_event_send(socket->wslay);
        socket->undelivered = rd_start(buf_slice(&socket->messages));
        if (!socket->undelivered.left && !websocket_flush(socket, err))
            return false;
    }
    out->binary = rd_be(&socket->undelivered, 1);
    out->data = rd_take(&socket->undelivered, rd_be(&socket->undelivered, LENGTH_WIDTH));
    return true;
}

void websocket_close(struct websocket *socket, uint16_t code, struct wait wait)
{
    struct error err = {0};
    struct websocket_message ignored;
    wslay_event_queue_close(socket->wslay, code, NULL, 0);
    wslay_event_send(socket->wslay);
    if (!send_backlog(socket, wait, &err))
        return;
    while (clock_steady_ms() < wait.deadline_ms && websocket_receive(socket, &ignored, wait, &err))
        continue;
}
