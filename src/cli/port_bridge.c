/* Each side is read only while there is room for what it says. */
#include "cli/port_bridge.h"

#include "base/text.h"
#include "cli/client.h"
#include "cli/interrupt.h"

#include <sys/socket.h>

enum {
    READ_SIZE = 64 * KIB,
    BACKLOG_SIZE = 256 * KIB,
};

struct port_bridge {
    int local, stop_fd;
    struct websocket *socket;
    struct slice unwritten; /* the rest of the last message */
    bool more;              /* another message may be there without waiting */
    bool input_ended, done;
};

static bool local_broke(struct error *err)
{
    return errno == EAGAIN || errno == EINTR || fail(err, ERR_CANCELED, "%s", strerror(errno));
}

static bool wants_input(const struct port_bridge *bridge)
{
    return !bridge->input_ended && websocket_backlog(bridge->socket) < BACKLOG_SIZE;
}

static bool carry_up(struct port_bridge *bridge, struct error *err)
{
    uint8_t data[READ_SIZE];
    if (!wants_input(bridge))
        return true;
    ssize_t size = read(bridge->local, data, sizeof(data));
    if (size < 0)
        return local_broke(err);
    bridge->input_ended = size == 0;
    if (size)
        websocket_queue_binary(bridge->socket, (struct slice){data, (size_t)size});
    else
        websocket_queue_text(bridge->socket, text_slice("{\"type\":\"close_stdin\"}"));
    return true;
}

static bool take_event(struct port_bridge *bridge, struct slice text, struct error *err)
{
    json_auto_t *event = NULL;
    if (!json_parse(text, &event, err))
        return fail_wrap(err, "read the server's event");
    const char *type = reply_text(event, "type"), *reason = reply_text(event, "reason");
    if (text_equal(type, "error"))
        return fail(err, ERR_CLOSED, "%s", reply_text(event, "message"));
    if (text_equal(type, "output_closed"))
        shutdown(bridge->local, SHUT_WR);
    bridge->done = text_equal(type, "closed");
    return !bridge->done || text_equal(reason, "backend_closed") ||
           fail(err, ERR_CLOSED, "%s",
                text_equal(reason, "revoked") ? "the sandbox was deleted, or the session revoked"
                                              : "the server closed the connection");
}

static bool carry_down(struct port_bridge *bridge, struct error *err)
{
    if (!bridge->unwritten.size) {
        struct websocket_message message;
        bridge->more = websocket_receive(bridge->socket, &message, wait_for(0), err);
        if (!bridge->more)
            return err->kind == ERR_TIMEOUT || fail_wrap(err, "lost the server");
        if (!message.binary)
            return take_event(bridge, message.data, err);
        bridge->unwritten = message.data;
    }
    struct slice *rest = &bridge->unwritten;
    ssize_t sent = write(bridge->local, rest->data, rest->size);
    if (sent < 0)
        return local_broke(err);
    *rest = (struct slice){rest->data + sent, rest->size - (size_t)sent};
    return true;
}

static struct pollfd poll_for(int fd, bool readable, bool writable)
{
    short events = (short)((readable ? POLLIN : 0) | (writable ? POLLOUT : 0));
    return (struct pollfd){events ? fd : -1, events};
}

static bool await_turn(const struct port_bridge *bridge, struct error *err)
{
    bool writing = bridge->unwritten.size > 0;
    struct pollfd fds[] = {
        poll_for(bridge->local, wants_input(bridge), writing),
        poll_for(websocket_fd(bridge->socket), !writing, websocket_backlog(bridge->socket) > 0),
        {bridge->stop_fd, POLLIN},
    };
    struct wait wait = wait_until_canceled(interrupts_fd());
    if (!wait_any(fds, COUNT_OF(fds), bridge->more && !writing ? wait_within(wait, 0) : wait, err))
        return err->kind == ERR_TIMEOUT;
    return !fds[2].revents || fail(err, ERR_CANCELED, "stopped");
}

bool port_bridge_run(int local, struct websocket *socket, int stop_fd, struct error *err)
{
    struct port_bridge bridge = {local, stop_fd, socket};
    while (carry_down(&bridge, err)) {
        if (bridge.done)
            return true;
        if (!carry_up(&bridge, err))
            return false;
        if (!websocket_flush(socket, err))
            return fail_wrap(err, "lost the server");
        if (!await_turn(&bridge, err))
            return false;
    }
    return false;
}
