/* A session as a WebSocket. Each side is read only while there is room for what it says. */
#include "api/data/controls.h"
#include "api/data/problem.h"
#include "api/data/transports.h"
#include "api/data/uplink.h"
#include "base/clock.h"
#include "base/text.h"
#include "http/websocket.h"

#include <stdatomic.h>

enum {
    ATTACH_FRAME_WAIT_MS = 5 * 1000,
    MAX_UNAUTHENTICATED_SOCKETS = 256,
    OUTPUT_BACKLOG_SIZE = 256 * KIB,
    /* Above what output can reach, so that a client which is behind can still send a signal. */
    ANSWER_BACKLOG_SIZE = 4 * MIB,
    LAST_BYTES_MAX_SIZE = 32 * MIB, /* the most that Linux lets a socket hold by default */
    FRAMES_PER_TURN = 64,
    PING_MS = 15 * 1000,
    STALL_MS = 24 * 60 * 60 * 1000, /* the reader may be a person at a pager */
    BRIEF_FAREWELL_MS = 2 * 1000,
};

struct conversation {
    struct http_exchange *exchange;
    struct websocket *socket;
    struct feed feed;
    struct controls controls; /* for a process */
    struct uplink uplink;     /* for a port */
    bool attached;
    bool frames_ready; /* more may have arrived than were taken */
    int64_t last_sent_at;
};

static atomic_int unauthenticated_sockets;

static void queue_event(void *context, const char *type, const char *id, struct slice json)
{
    (void)type;
    (void)id;
    struct conversation *talk = context;
    websocket_queue_text(talk->socket, json);
}

static void queue_bytes(void *context, struct slice bytes)
{
    struct conversation *talk = context;
    websocket_queue_binary(talk->socket, bytes);
}

static void hear_answer(void *context, const struct process_event *answer)
{
    struct conversation *talk = context;
    controls_answered(&talk->controls, &talk->feed, answer);
}

static bool turn_away(struct conversation *talk, const char *code, const char *message,
                      bool retryable)
{
    feed_end_with_error(&talk->feed, problem_event(code, message, retryable));
    return false;
}

static bool check_first_frame(struct conversation *talk, const char *session_id,
                              struct session *out)
{
    struct websocket_message message;
    struct refusal why = {0};
    struct wait wait = wait_within(talk->feed.wait, ATTACH_FRAME_WAIT_MS);
    if (!websocket_receive(talk->socket, &message, wait, &why.error))
        return turn_away(talk, "attach_deadline_exceeded", "no attach frame came in time", true);
    if (message.binary)
        return turn_away(talk, "attach_required", "the first frame must be attach", false);
    autoframe struct frame frame = {0};
    if (!frame_parse(message.data, &frame, &why.error))
        return turn_away(talk, "attach_frame_invalid", why.error.text, false);
    if (frame.type != FRAME_ATTACH)
        return turn_away(talk, "attach_required", "the first frame must be attach", false);
    if (control_authenticate_session(talk->feed.control, session_id, buf_text(&frame.data), out,
                                     &why))
        return true;
    if (why.error.kind == ERR_INVALID)
        return turn_away(talk, "invalid_token", why.error.text, false);
    feed_end_with_error(&talk->feed, problem_refusal_event(&why, NULL, true));
    return false;
}

static bool authenticate(struct conversation *talk, const char *session_id, struct session *out)
{
    bool accepted = unauthenticated_sockets++ < MAX_UNAUTHENTICATED_SOCKETS
                        ? check_first_frame(talk, session_id, out)
                        : turn_away(talk, "too_many_unauthenticated_sockets",
                                    "too many sockets have yet to send their token", true);
    unauthenticated_sockets--;
    return accepted;
}

static void complain(struct conversation *talk, const char *code, const char *message)
{
    feed_emit(&talk->feed, "error", problem_event(code, message, false));
}

static bool leads_to_port(const struct conversation *talk)
{
    return session_has_port(talk->feed.session->kind);
}

static void accept_control(struct conversation *talk, const struct frame *frame)
{
    feed_emit(&talk->feed, "control_accepted", json_pack("{s:I}", "seq", (json_int_t)frame->seq));
}

static void take_control(struct conversation *talk, struct frame *frame)
{
    if (session_has_process(talk->feed.session->kind)) {
        controls_add(&talk->controls, frame);
    } else if (frame->type == FRAME_CLOSE_STDIN && leads_to_port(talk)) {
        uplink_end(&talk->feed);
        accept_control(talk, frame);
    } else {
        complain(talk, frame->type == FRAME_RESIZE ? "resize_not_supported" : "input_not_supported",
                 leads_to_port(talk) ? "a port takes binary frames, and close_stdin"
                                     : "this session has no process");
    }
}

static void take_bytes(struct conversation *talk, struct slice bytes)
{
    if (!leads_to_port(talk)) {
        complain(talk, "binary_client_frames_not_supported", "frames must be JSON text");
    } else if (talk->feed.input_ended) {
        complain(talk, "input_not_supported", "the input has been closed");
    } else {
        uplink_add(&talk->uplink, bytes);
        uplink_send(&talk->uplink, &talk->feed);
    }
}

static void detach(struct conversation *talk)
{
    talk->feed.lingers = leads_to_port(talk);
    feed_close(&talk->feed, "client_closed");
}

static void take_frame(struct conversation *talk, const struct websocket_message *message)
{
    autoframe struct frame frame = {0};
    struct error err = {0};
    if (message->binary)
        take_bytes(talk, message->data);
    else if (!frame_parse(message->data, &frame, &err))
        complain(talk, frame.type == FRAME_RESIZE ? "invalid_resize" : "invalid_request", err.text);
    else if (frame.type == FRAME_ATTACH)
        complain(talk, "already_attached", "this socket is already attached");
    else if (frame.type == FRAME_HEARTBEAT)
        accept_control(talk, &frame);
    else if (frame.type == FRAME_CLOSE)
        detach(talk);
    else
        take_control(talk, &frame);
}

static bool wants_frames(const struct conversation *talk)
{
    return talk->feed.state != FEED_ENDED && !controls_full(&talk->controls) &&
           !uplink_busy(&talk->uplink) && websocket_backlog(talk->socket) < ANSWER_BACKLOG_SIZE;
}

static bool wants_output(const struct conversation *talk)
{
    return websocket_backlog(talk->socket) < OUTPUT_BACKLOG_SIZE;
}

static bool take_frames(struct conversation *talk, struct error *err)
{
    talk->frames_ready = true;
    for (size_t i = 0; i < FRAMES_PER_TURN && wants_frames(talk); i++) {
        struct websocket_message message;
        if (!websocket_receive(talk->socket, &message, wait_for(0), err)) {
            talk->frames_ready = false;
            return err->kind == ERR_TIMEOUT;
        }
        take_frame(talk, &message);
    }
    return true;
}

static bool send_events(struct conversation *talk, struct error *err)
{
    int64_t now = clock_steady_ms();
    if (!websocket_backlog(talk->socket) && now - talk->last_sent_at >= PING_MS)
        websocket_queue_ping(talk->socket);
    size_t backlog = websocket_backlog(talk->socket);
    if (!websocket_flush(talk->socket, err))
        return false;
    if (websocket_backlog(talk->socket) < backlog)
        talk->last_sent_at = now;
    return now - talk->last_sent_at < STALL_MS ||
           fail(err, ERR_TIMEOUT, "the client has stopped reading");
}

static bool await_turn(struct conversation *talk, struct error *err)
{
    struct pollfd client = {.fd = websocket_fd(talk->socket)};
    if (wants_frames(talk))
        client.events |= POLLIN;
    if (websocket_backlog(talk->socket))
        client.events |= POLLOUT;
    int64_t timeout_ms = talk->frames_ready && wants_frames(talk) ? 0 : PING_MS;
    const struct feed_others others = {client, uplink_busy(&talk->uplink)};
    return feed_wait(&talk->feed, wants_output(talk), &others, timeout_ms, err);
}

static void converse(struct conversation *talk)
{
    struct error err = {0};
    talk->last_sent_at = clock_steady_ms();
    while (take_frames(talk, &err)) {
        /* First, so that what a reconnection may have lost is noticed before it happens. */
        controls_send(&talk->controls, &talk->feed);
        uplink_send(&talk->uplink, &talk->feed);
        if (wants_output(talk))
            feed_advance(&talk->feed);
        controls_send(&talk->controls, &talk->feed);
        if (talk->feed.state == FEED_ENDED || !send_events(talk, &err) || !await_turn(talk, &err))
            return;
    }
}

/*
 * A client's close can arrive along with bytes that the port has yet to take. If the client has
 * hung up without waiting for the echo, both may still be in the socket.
 */
static void take_last_bytes(struct conversation *talk)
{
    struct websocket_message message;
    struct error ended = {0};
    if (!leads_to_port(talk) || talk->feed.state != FEED_FOLLOWING)
        return;
    for (size_t total = 0; websocket_receive(talk->socket, &message, wait_for(0), &ended);) {
        /* An empty message counts too, so that this ends. */
        total += message.data.size + 1;
        if (total > LAST_BYTES_MAX_SIZE)
            return;
        if (message.binary)
            uplink_add(&talk->uplink, message.data);
    }
    if (websocket_peer_closed(talk->socket))
        detach(talk);
}

static void serve_session(struct conversation *talk)
{
    struct refusal why = {0};
    if (leads_to_port(talk) && !text_equal(session_target_of(talk->feed.session).protocol, "tcp")) {
        turn_away(talk, "unsupported_session_kind",
                  "only a tcp port session can be attached to: use this one's /proxy", false);
    } else if (feed_open(&talk->feed, &why)) {
        talk->attached = true;
        converse(talk);
        take_last_bytes(talk);
    } else {
        feed_refuse(&talk->feed, &why);
    }
}

static void say_farewell(struct conversation *talk, bool authenticated)
{
    uint16_t code = authenticated ? WEBSOCKET_NORMAL : WEBSOCKET_POLICY_VIOLATION;
    /* A stranger is not waited for here, where its connection could not make way for others. */
    struct wait wait = wait_for(authenticated ? BRIEF_FAREWELL_MS : 0);
    if (exchange_server_stopping(talk->exchange)) {
        feed_announce_restart(&talk->feed);
        code = WEBSOCKET_RESTARTING;
    } else if (talk->attached && talk->feed.state == FEED_ENDED && !feed_revoked(&talk->feed)) {
        /* The end of the output may still be on its way to a slow reader. */
        wait = wait_within(talk->feed.wait, STALL_MS);
    }
    if (!talk->feed.lingers)
        attachment_close(&talk->feed.attachment);
    websocket_close(talk->socket, code, wait);
    if (talk->feed.lingers)
        uplink_finish(&talk->uplink, &talk->feed, exchange_stop_fd(talk->exchange));
    feed_free(&talk->feed);
    controls_free(&talk->controls);
    uplink_free(&talk->uplink);
}

void attach_serve(struct control *control, struct http_exchange *exchange, const char *session_id,
                  const struct session *session, const char *protocol)
{
    autowebsocket struct websocket *socket = NULL;
    autosession struct session presented = {0};
    struct refusal why = {0};
    if (!websocket_accept(exchange, protocol, &socket, &why.error))
        return;
    const char *half_close = url_query(&exchange->url, "half_close");
    struct conversation talk = {
        .exchange = exchange,
        .socket = socket,
        .feed = {.control = control,
                 .session = session ? session : &presented,
                 .request = {.interactive = true},
                 .wait = exchange_wait(exchange),
                 .emit = queue_event,
                 .answered = hear_answer,
                 .emit_bytes = queue_bytes,
                 .context = &talk,
                 .half_close = half_close && text_equal(half_close, "true")},
    };
    bool authenticated = session || authenticate(&talk, session_id, &presented);
    if (authenticated)
        serve_session(&talk);
    say_farewell(&talk, authenticated);
}
