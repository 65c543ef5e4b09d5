#include "api/data/feed.h"

#include "api/data/problem.h"
#include "api/render.h"
#include "base/base64.h"
#include "base/text.h"

#include <inttypes.h>

enum {
    BATCH_SIZE = 256 * KIB,
    BATCH_EVENTS = 256,
    EVENT_ID_SIZE = 24,
    /* A link breaks a moment before the controller has recorded why. */
    EXPLANATION_WAIT_MS = 1000,
};

#define MAX_CHUNK_SEQ ((UINT64_C(1) << 50) - 1)

/* Event ids are positions in the output: 2n is just before chunk n, and 2n + 1 just after it. */
static void format_id(char id[EVENT_ID_SIZE], uint64_t seq, bool after)
{
    text_format(id, EVENT_ID_SIZE, "%" PRIu64, 2 * seq + after);
}

void feed_resume_after(struct feed *feed, uint64_t event_id)
{
    feed->cursor_unknown = event_id == 1;
    feed->request.after_seq = event_id ? MIN_OF((event_id - 1) / 2, MAX_CHUNK_SEQ) : 0;
}

void feed_free(struct feed *feed)
{
    attachment_close(&feed->attachment);
    buf_free(&feed->scratch);
}

static void emit_with_id(struct feed *feed, const char *type, const char *id, json_t *fields)
{
    json_auto_t *event = json_pack("{s:s}", "type", type);
    json_object_update_new(event, fields);
    buf_clear(&feed->scratch);
    json_append(&feed->scratch, event);
    feed->emit(feed->context, type, id, buf_slice(&feed->scratch));
}

void feed_emit(struct feed *feed, const char *type, json_t *fields)
{
    emit_with_id(feed, type, NULL, fields);
}

static void emit_resync(struct feed *feed, const char *reason, uint64_t next_seq)
{
    char id[EVENT_ID_SIZE];
    format_id(id, next_seq, false);
    emit_with_id(feed, "resync_required", id, json_pack("{s:s}", "reason", reason));
}

/* Written by hand: this is the bulk of a stream, and base64 needs no escaping. */
static void emit_output(struct feed *feed, const char *type, const struct process_event *chunk)
{
    char id[EVENT_ID_SIZE];
    format_id(id, chunk->seq, true);
    buf_clear(&feed->scratch);
    buf_printf(&feed->scratch, "{\"type\":\"%s\",\"seq\":%" PRIu64 ",\"data_base64\":\"", type,
               chunk->seq);
    base64_encode(&feed->scratch, chunk->data);
    buf_append_text(&feed->scratch, "\"}");
    feed->emit(feed->context, type, id, buf_slice(&feed->scratch));
    feed->request.after_seq = chunk->seq;
}

static void emit_exit(struct feed *feed, const struct process_exit *exit)
{
    json_t *fields =
        json_pack("{s:s,s:i,s:s,s:b}", "process_id", feed->session->id, "exit_code", exit->code,
                  "status", render_exit_status(exit), "output_truncated", feed->skipped_output);
    render_exit_cause(fields, exit);
    feed_emit(feed, "process_exited", fields);
}

static void emit_reconnecting(struct feed *feed, const char *reason)
{
    feed_emit(feed, "backend_reconnecting",
              json_pack("{s:I,s:s}", "route_generation", (json_int_t)feed->attachment.generation,
                        "reason", reason));
}

static json_t *route_fields(const struct feed *feed)
{
    return json_pack("{s:I,s:s}", "route_generation", (json_int_t)feed->attachment.generation,
                     "current_node_id", feed->attachment.node_id);
}

/* Detaches at once, so that a client which reacts to the last event finds the session free. */
static void end(struct feed *feed)
{
    attachment_close(&feed->attachment);
    feed->state = FEED_ENDED;
}

void feed_close(struct feed *feed, const char *reason)
{
    if (feed->state != FEED_ENDED)
        feed_emit(feed, "closed", json_pack("{s:s}", "reason", reason));
    end(feed);
}

void feed_end_with_error(struct feed *feed, json_t *problem)
{
    json_auto_t *fields = problem;
    if (feed->state != FEED_ENDED)
        feed_emit(feed, "error", json_incref(fields));
    /* A WebSocket outlives some errors, so it is told that this one is final. */
    if (feed->request.interactive)
        feed_close(feed, "error");
    end(feed);
}

void feed_refuse(struct feed *feed, const struct refusal *why)
{
    const char *sandbox_id = feed->session->sandbox_id;
    if (feed->state != FEED_DETACHED && text_equal(why->reason, REASON_NO_SESSION))
        feed_close(feed, "revoked");
    else
        feed_end_with_error(feed,
                            problem_refusal_event(why, sandbox_id, feed->request.interactive));
}

void feed_announce_restart(struct feed *feed)
{
    if (feed->state != FEED_ENDED)
        emit_reconnecting(feed, "data_plane_restart");
    feed_close(feed, "backend_reconnecting");
}

static bool attach(struct feed *feed, struct refusal *why)
{
    if (!control_attach(feed->control, feed->session, &feed->request, &feed->attachment,
                        wait_until_canceled(feed->cancel_fd), why))
        return false;
    feed->state = FEED_FOLLOWING;
    feed->more = true;
    return true;
}

bool feed_open(struct feed *feed, struct refusal *why)
{
    if (!attach(feed, why))
        return false;
    json_t *fields = json_pack("{s:s}", "session_id", feed->session->id);
    json_object_update_new(fields, route_fields(feed));
    feed_emit(feed, "attached", fields);
    feed_emit(feed, "process_started",
              json_pack("{s:s,s:I}", "process_id", feed->session->id, "pid",
                        (json_int_t)feed->attachment.stream.pid));
    if (feed->cursor_unknown)
        emit_resync(feed, "cursor_replay_unavailable", 1);
    return true;
}

/* True if the VM behind the stream is still there. If not, the feed ends or will reconnect. */
static bool check_sandbox(struct feed *feed)
{
    struct refusal why = {0};
    if (attachment_check(&feed->attachment, &why))
        return true;
    if (why.error.kind != ERR_CLOSED) {
        feed_refuse(feed, &why);
        return false;
    }
    emit_reconnecting(feed, "route_generation_changed");
    attachment_close(&feed->attachment);
    feed->state = FEED_RECONNECTING;
    feed->more = true;
    return false;
}

static void explain_break(struct feed *feed, const struct error *cause)
{
    struct wait patience = wait_within(wait_until_canceled(feed->cancel_fd), EXPLANATION_WAIT_MS);
    struct error err = {0};
    do {
        if (!check_sandbox(feed))
            return;
    } while (cause->kind == ERR_CLOSED &&
             wait_fd(feed->attachment.changed_fd, POLLIN, patience, &err));
    struct refusal why = {.error = *cause};
    error_wrap(&why.error, "follow the process");
    feed_refuse(feed, &why);
}

static void relay(struct feed *feed, const struct process_event *event)
{
    switch (event->type) {
    case PROCESS_EVENT_STDOUT:
        emit_output(feed, "stdout", event);
        break;
    case PROCESS_EVENT_STDERR:
        emit_output(feed, "stderr", event);
        break;
    case PROCESS_EVENT_GAP:
        /* A gap that leads to the first chunk is a replay, and loses nothing. */
        feed->skipped_output |= event->seq > 1;
        feed->request.after_seq = event->seq ? event->seq - 1 : 0;
        emit_resync(feed, "cursor_out_of_window", feed->request.after_seq + 1);
        break;
    case PROCESS_EVENT_ACCEPTED:
    case PROCESS_EVENT_REFUSED:
        if (feed->answered)
            feed->answered(feed->context, event);
        break;
    case PROCESS_EVENT_EXITED:
        emit_exit(feed, &event->exit);
        attachment_finish(&feed->attachment);
        feed_close(feed, "backend_closed");
        break;
    }
}

static void reconnect(struct feed *feed)
{
    struct refusal why = {0};
    if (attach(feed, &why))
        feed_emit(feed, "backend_reconnected", route_fields(feed));
    else
        feed_refuse(feed, &why);
}

void feed_advance(struct feed *feed)
{
    if (feed->state == FEED_RECONNECTING)
        reconnect(feed);
    size_t size = 0;
    for (size_t count = 0; feed->state == FEED_FOLLOWING; count++) {
        struct process_event event;
        struct error err = {0};
        feed->more = count == BATCH_EVENTS || size >= BATCH_SIZE;
        if (feed->more)
            return;
        if (!process_next(&feed->attachment.stream, &event, wait_for(0), &err)) {
            /* With `sys` set, it is the link that timed out and not our poll. */
            if (err.kind != ERR_TIMEOUT || err.sys)
                explain_break(feed, &err);
            return;
        }
        size += event.data.size;
        relay(feed, &event);
    }
}

bool feed_wait(struct feed *feed, bool wants_output, const struct pollfd *client,
               int64_t timeout_ms, struct error *err)
{
    /* What the process has already said comes ahead of any news of its sandbox. */
    bool watching = feed->state == FEED_FOLLOWING && wants_output && !feed->more;
    struct pollfd fds[] = {
        {watching ? feed->attachment.stream.fd : -1, POLLIN},
        {watching ? feed->attachment.changed_fd : -1, POLLIN},
        client ? *client : (struct pollfd){-1},
    };
    struct wait wait = wait_within(wait_until_canceled(feed->cancel_fd),
                                   wants_output && feed->more ? 0 : timeout_ms);
    if (!wait_any(fds, COUNT_OF(fds), wait, err))
        return err->kind == ERR_TIMEOUT;
    if (fds[1].revents && !fds[0].revents)
        check_sandbox(feed);
    return true;
}
