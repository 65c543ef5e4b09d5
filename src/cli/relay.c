#include "cli/relay.h"

#include "base/base64.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/client.h"
#include "cli/interrupt.h"
#include "cli/terminal.h"

#include <limits.h>
#include <signal.h>

enum {
    INPUT_CHUNK_SIZE = 48 * KIB,
    INPUT_WINDOW = 4, /* well within what the server queues, so that it still hears a signal */
    TYPE_AHEAD_MAX_SIZE = MIB,
    EVENTS_PER_TURN = 16,
    CAPTURE_MAX_SIZE = 64 * MIB,
    SIGNALS_BEFORE_KILL = 3,
    GRACE_MS = 2 * 1000,
};

void relay_free(struct relay *relay)
{
    json_decref(relay->start);
    json_decref(relay->exit);
    buf_free(&relay->unsent);
    buf_free(&relay->captured[0]);
    buf_free(&relay->captured[1]);
}

/* Takes `frame`. A failed write shows at the next flush. */
static void send_frame(struct relay *relay, json_t *frame)
{
    autobuf struct buf text = {0};
    struct error ignored = {0};
    json_append(&text, frame);
    json_decref(frame);
    websocket_queue_text(relay->socket, buf_slice(&text));
    relay->write_failed |= !websocket_flush(relay->socket, &ignored);
}

static void send_signal(struct relay *relay, int number)
{
    send_frame(relay, json_pack("{s:s,s:i,s:i}", "type", "signal", "seq", 0, "signal", number));
}

static void give_up(struct relay *relay, int status, const char *message)
{
    terminal_release(true);
    if (!relay->status) {
        cli_say("%s", message);
        relay->status = status;
    }
    relay->finished = true;
}

static void lose_connection(struct relay *relay)
{
    if (relay->status)
        relay->finished = true;
    else if (relay->inputs_sent > relay->inputs_accepted && !relay->input_refused &&
             !relay->terminal)
        give_up(relay, CLI_EXIT_OWN_FAILURE,
                "lost the server with input on its way, so there is no telling how much of it "
                "arrived. The command goes on for as long as its sandbox does");
    else
        relay->finished = relay->broken = true;
}

/* Ends a command whose outcome no longer matters: with this signal, and then by force. */
static void leave(struct relay *relay, int status, int number)
{
    if (!relay->status)
        relay->status = status;
    relay->finished |= relay->leaving == LEAVING_KILLED;
    relay->leaving = number == SIGKILL ? LEAVING_KILLED : LEAVING_SIGNALED;
    relay->leave_by = clock_steady_ms() + GRACE_MS;
    relay->input_open = false;
    send_signal(relay, number);
}

static void forward_signals(struct relay *relay)
{
    for (int number = 0; (number = interrupts_take());) {
        relay->last_signal = number;
        if (relay->terminal && !relay->leaving)
            leave(relay, CLI_EXIT_SIGNALED + number, SIGHUP);
        else if (++relay->signals_received < SIGNALS_BEFORE_KILL && relay->start && !relay->leaving)
            send_signal(relay, number);
        else
            leave(relay, CLI_EXIT_SIGNALED + number, SIGKILL);
    }
}

static bool can_send_input(const struct relay *relay)
{
    return relay->start && relay->input_open && !relay->write_failed &&
           relay->inputs_sent - relay->inputs_accepted < INPUT_WINDOW;
}

/* A terminal is read ahead, so that the escape works when the guest takes nothing. */
static bool wants_input(const struct relay *relay)
{
    if (relay->terminal)
        return !relay->leaving && relay->unsent.size < TYPE_AHEAD_MAX_SIZE;
    return can_send_input(relay);
}

static void send_input(struct relay *relay)
{
    while (relay->unsent.size && can_send_input(relay)) {
        size_t size = MIN_OF(relay->unsent.size, INPUT_CHUNK_SIZE);
        json_int_t seq = ++relay->inputs_sent;
        autobuf struct buf encoded = {0};
        base64_encode(&encoded, (struct slice){relay->unsent.data, size});
        buf_consume(&relay->unsent, size);
        send_frame(relay, json_pack("{s:s,s:I,s:s}", "type", "input", "seq", seq, "data_base64",
                                    buf_text(&encoded)));
    }
}

static void send_size(struct relay *relay)
{
    event_clear(terminal_resized_fd());
    json_t *frame = terminal_size();
    json_object_set_new(frame, "type", json_string("resize"));
    send_frame(relay, frame);
}

/* As when a line drops. There is one grace period, and then no wait for an answer. */
static void hang_up(struct relay *relay)
{
    leave(relay, CLI_EXIT_SIGNALED + SIGHUP, SIGHUP);
    relay->leaving = LEAVING_KILLED;
}

static void end_input(struct relay *relay)
{
    relay->input_open = false;
    relay->input_ended = true;
    json_int_t seq = relay->inputs_sent + 1;
    send_frame(relay, json_pack("{s:s,s:I}", "type", "close_stdin", "seq", seq));
}

static void forward_input(struct relay *relay)
{
    uint8_t data[INPUT_CHUNK_SIZE];
    ssize_t size = read(STDIN_FILENO, data, sizeof(data));
    if (size < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    if (relay->terminal) {
        if (size <= 0 ||
            escape_scan(&relay->escape, (struct slice){data, (size_t)size}, &relay->unsent))
            hang_up(relay);
        return;
    }
    /* nohup leaves an input that cannot be read. */
    if (size < 0 && errno != EBADF)
        cli_say("read the input: %s", strerror(errno));
    if (size > 0)
        buf_append(&relay->unsent, data, (size_t)size);
    else
        end_input(relay);
}

static void output_failed(struct relay *relay)
{
    if (errno == EPIPE) {
        leave(relay, CLI_EXIT_SIGNALED + SIGPIPE, SIGPIPE);
        return;
    }
    const char *cause = strerror(errno);
    terminal_release(false);
    cli_say("write the output: %s", cause);
    leave(relay, CLI_EXIT_OWN_FAILURE, SIGPIPE);
}

/* A stalled reader holds the command back for as long as it likes, but not after a signal. */
static void write_output(struct relay *relay, int fd, struct slice data)
{
    while (data.size && !relay->leaving) {
        struct pollfd fds[] = {{fd, POLLOUT}, {interrupts_fd(), POLLIN}};
        struct wait wait = relay->last_signal ? wait_for(GRACE_MS) : wait_until_canceled(-1);
        struct error err = {0};
        if (!wait_any(fds, COUNT_OF(fds), wait, &err)) {
            leave(relay, CLI_EXIT_SIGNALED + relay->last_signal, SIGKILL);
        } else if (fds[1].revents) {
            forward_signals(relay);
        } else {
            /* Only PIPE_BUF is sure not to block. The first signal interrupts a longer write. */
            size_t size = relay->last_signal ? MIN_OF(data.size, PIPE_BUF) : data.size;
            ssize_t sent = write(fd, data.data, size);
            if (sent >= 0)
                data = (struct slice){data.data + sent, data.size - (size_t)sent};
            else if (errno != EINTR && errno != EAGAIN)
                output_failed(relay);
        }
    }
}

static void take_output(struct relay *relay, int fd, const json_t *event)
{
    /* A new connection starts at the oldest output that the guest still has. */
    json_int_t seq = json_integer_value(json_object_get(event, "seq"));
    if (seq <= relay->output_seq)
        return;
    relay->output_lost |= seq - 1 > relay->output_seq;
    relay->output_seq = seq;
    autobuf struct buf data = {0};
    struct buf *captured = &relay->captured[fd == STDERR_FILENO];
    if (!base64_decode(&data, text_slice(reply_text(event, "data_base64")))) {
        give_up(relay, CLI_EXIT_OWN_FAILURE, "the server sent output that is not base64");
    } else if (relay->capture) {
        size_t room = CAPTURE_MAX_SIZE - captured->size;
        relay->capture_truncated |= data.size > room;
        buf_append(captured, data.data, MIN_OF(data.size, room));
    } else {
        write_output(relay, fd, buf_slice(&data));
    }
}

static void take_error(struct relay *relay, const json_t *event)
{
    const char *code = reply_text(event, "code"), *cause = reply_detail(event, "cause");
    /* It answers a frame: the command has closed its input, or ended ahead of a signal. */
    if (*reply_detail(event, "seq") || text_equal(code, "resize_not_supported")) {
        relay->input_refused |= text_equal(code, "input_not_supported");
        relay->input_open &= !relay->input_refused;
        return;
    }
    /* The server has yet to notice that our last connection is dead. */
    if (relay->resumed && text_equal(code, "session_already_attached")) {
        lose_connection(relay);
        return;
    }
    int status = CLI_EXIT_OWN_FAILURE;
    bool failed_start = !relay->start && text_equal(code, "backend_stream_error");
    if (failed_start && text_equal(cause, "not_found"))
        status = CLI_EXIT_NOT_FOUND;
    if (failed_start && text_equal(cause, "forbidden"))
        status = CLI_EXIT_CANNOT_RUN;
    give_up(relay, status, reply_text(event, "message"));
}

static void take_close(struct relay *relay, const char *reason)
{
    if (text_equal(reason, "backend_reconnecting"))
        lose_connection(relay);
    else
        give_up(relay, CLI_EXIT_OWN_FAILURE,
                text_equal(reason, "revoked")
                    ? "the sandbox was deleted while the command ran, or its session revoked"
                    : "the server closed the connection before the command ended");
}

static void take_start(struct relay *relay, json_t *event)
{
    json_decref(relay->start);
    relay->start = json_incref(event);
    relay->finished |= relay->detach;
    /* It may have changed since the session was made. */
    if (relay->terminal)
        send_size(relay);
}

static void take_event(struct relay *relay, json_t *event)
{
    const char *type = reply_text(event, "type");
    if (text_equal(type, "stdout")) {
        take_output(relay, STDOUT_FILENO, event);
    } else if (text_equal(type, "stderr")) {
        take_output(relay, STDERR_FILENO, event);
    } else if (text_equal(type, "input_accepted")) {
        relay->inputs_accepted++;
    } else if (text_equal(type, "process_started")) {
        take_start(relay, event);
    } else if (text_equal(type, "backend_reconnected") && relay->terminal) {
        relay->output_seq = 0; /* a rollback takes the count back too */
    } else if (text_equal(type, "process_exited")) {
        relay->exit = json_incref(event);
        relay->finished = true;
    } else if (text_equal(type, "error")) {
        take_error(relay, event);
    } else if (text_equal(type, "closed")) {
        take_close(relay, reply_text(event, "reason"));
    }
}

/* True if there may be more. */
static bool take_events(struct relay *relay)
{
    for (size_t i = 0; i < EVENTS_PER_TURN && !relay->finished; i++) {
        struct websocket_message message;
        struct error err = {0};
        json_auto_t *event = NULL;
        if (!websocket_receive(relay->socket, &message, wait_for(0), &err)) {
            if (err.kind == ERR_TIMEOUT && websocket_flush(relay->socket, &err))
                return false;
            lose_connection(relay);
            return false;
        }
        if (json_parse(message.data, &event, &err))
            take_event(relay, event);
        else
            give_up(relay, CLI_EXIT_OWN_FAILURE, "the server sent an event that is not JSON");
    }
    return true;
}

static void converse(struct relay *relay)
{
    /* It may not have arrived, and twice does no harm. */
    if (relay->input_ended)
        end_input(relay);
    for (bool more = take_events(relay); !relay->finished; more = take_events(relay)) {
        send_input(relay);
        struct pollfd fds[] = {
            {interrupts_fd(), POLLIN},
            {wants_input(relay) ? STDIN_FILENO : -1, POLLIN},
            {websocket_fd(relay->socket), POLLIN},
            {terminal_resized_fd(), POLLIN},
        };
        if (websocket_backlog(relay->socket))
            fds[2].events |= POLLOUT;
        struct wait wait = wait_until(relay->leaving ? relay->leave_by : WAIT_NO_DEADLINE, -1);
        struct error err = {0};
        bool ready = wait_any(fds, COUNT_OF(fds), more ? wait_for(0) : wait, &err);
        if (ready && fds[0].revents)
            forward_signals(relay);
        else if (ready && fds[3].revents)
            send_size(relay);
        else if (ready && fds[1].revents)
            forward_input(relay);
        if (relay->leaving && clock_steady_ms() >= relay->leave_by)
            leave(relay, relay->status, SIGKILL);
    }
}

void relay_run(struct relay *relay)
{
    struct error err = {0};
    relay->resumed = relay->broken;
    relay->broken = relay->finished = relay->write_failed = false;
    /* Nothing will answer the keys that were on their way when a connection ended. */
    relay->inputs_accepted = relay->inputs_sent;
    if (relay->terminal && !terminal_take(&err))
        give_up(relay, CLI_EXIT_OWN_FAILURE, err.text);
    converse(relay);
    terminal_release(relay->status != 0);
}
