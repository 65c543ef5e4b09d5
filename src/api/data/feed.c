#include "api/data/feed.h"

#include "api/data/problem.h"
#include "api/data/source.h"
#include "base/text.h"
#include "control/refusal.h"

#include <inttypes.h>

enum {
    BATCH_SIZE = 256 * KIB,
    BATCH_EVENTS = 256,
    /* A link breaks a moment before the controller has recorded why. */
    EXPLANATION_WAIT_MS = 1000,
};

static const struct feed_source *source_of(const struct feed *feed)
{
    if (session_has_process(feed->session->kind))
        return &process_source;
    return session_has_port(feed->session->kind) ? &port_source : &folder_source;
}

void feed_resume_after(struct feed *feed, uint64_t event_id)
{
    if (source_of(feed)->resume_after)
        source_of(feed)->resume_after(feed, event_id);
}

void feed_free(struct feed *feed)
{
    attachment_close(&feed->attachment);
    session_hold_drop(&feed->hold);
    buf_free(&feed->scratch);
}

void feed_emit_with_id(struct feed *feed, const char *type, const char *id, json_t *fields)
{
    char number[EVENT_ID_SIZE];
    if (feed->numbered) {
        text_format(number, sizeof(number), "%" PRIu64, ++feed->last_number);
        id = number;
    }
    json_auto_t *event = json_pack("{s:s}", "type", type);
    json_object_update_new(event, fields);
    buf_clear(&feed->scratch);
    json_append(&feed->scratch, event);
    feed->emit(feed->context, type, id, buf_slice(&feed->scratch));
}

void feed_emit(struct feed *feed, const char *type, json_t *fields)
{
    feed_emit_with_id(feed, type, NULL, fields);
}

void feed_emit_resync(struct feed *feed, const char *reason, const char *id)
{
    feed_emit_with_id(feed, "resync_required", id, json_pack("{s:s}", "reason", reason));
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
    if (!feed->lingers)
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

bool feed_revoked(const struct feed *feed)
{
    return session_hold_revoked(&feed->hold);
}

static bool attach(struct feed *feed, struct refusal *why)
{
    if (!control_attach(feed->control, feed->session, &feed->request, &feed->attachment, feed->wait,
                        why))
        return false;
    /* That may have waited long for the sandbox. */
    if (feed_revoked(feed))
        return refuse(why, ERR_NOT_FOUND, REASON_NO_SESSION, "the session was revoked");
    feed->state = FEED_FOLLOWING;
    feed->more = true;
    return true;
}

bool feed_open(struct feed *feed, struct refusal *why)
{
    if (!control_hold_session(feed->control, feed->session, -1, &feed->hold, why) ||
        !attach(feed, why))
        return false;
    json_t *fields = json_pack("{s:s}", "session_id", feed->session->id);
    json_object_update_new(fields, route_fields(feed));
    feed_emit(feed, "attached", fields);
    if (source_of(feed)->opened)
        source_of(feed)->opened(feed);
    return true;
}

/* True if the VM behind the stream is still there. If not, the feed ends or will reconnect. */
static bool check_sandbox(struct feed *feed)
{
    struct refusal why = {0};
    if (attachment_check(&feed->attachment, &why))
        return true;
    if (why.error.kind != ERR_CLOSED || !source_of(feed)->outlasts_vm) {
        feed_refuse(feed, &why);
        return false;
    }
    emit_reconnecting(feed, "route_generation_changed");
    attachment_close(&feed->attachment);
    feed->state = FEED_RECONNECTING;
    feed->request.vm_changed = true;
    feed->more = true;
    return false;
}

static void explain_break(struct feed *feed, const struct error *cause)
{
    struct wait patience = wait_within(feed->wait, EXPLANATION_WAIT_MS);
    struct error err = {0};
    do {
        if (!check_sandbox(feed))
            return;
    } while (cause->kind == ERR_CLOSED &&
             wait_fd(feed->attachment.changed_fd, POLLIN, patience, &err));
    struct refusal why = {.error = *cause};
    error_wrap(&why.error, "%s", source_of(feed)->activity);
    feed_refuse(feed, &why);
}

static void reconnect(struct feed *feed)
{
    struct refusal why = {0};
    if (!attach(feed, &why)) {
        feed_refuse(feed, &why);
        return;
    }
    feed_emit(feed, "backend_reconnected", route_fields(feed));
    if (source_of(feed)->reconnected)
        source_of(feed)->reconnected(feed);
}

void feed_advance(struct feed *feed)
{
    if (feed->state == FEED_RECONNECTING)
        reconnect(feed);
    size_t size = 0;
    for (size_t count = 0; feed->state == FEED_FOLLOWING; count++) {
        struct error err = {0};
        feed->more = count == BATCH_EVENTS || size >= BATCH_SIZE;
        if (feed->more)
            return;
        if (!source_of(feed)->next(feed, &size, &err)) {
            /* With `sys` set, it is the link that timed out and not our poll. */
            if (err.kind != ERR_TIMEOUT || err.sys)
                explain_break(feed, &err);
            return;
        }
    }
}

bool feed_wait(struct feed *feed, bool wants_output, const struct feed_others *others,
               int64_t timeout_ms, struct error *err)
{
    /* What the guest has already said comes ahead of any news of its sandbox. */
    bool following = feed->state == FEED_FOLLOWING;
    bool watching = following && wants_output && !feed->more;
    struct pollfd fds[] = {
        {watching && !feed->output_ended ? feed->attachment.fd : -1, POLLIN},
        {following ? feed->attachment.changed_fd : -1, POLLIN},
        {others && others->room_in_link ? feed->attachment.fd : -1, POLLOUT},
        others ? others->client : (struct pollfd){-1},
    };
    bool has_work = (wants_output && feed->more) || (watching && feed->has_news);
    struct wait wait = wait_within(feed->wait, has_work || feed_revoked(feed) ? 0 : timeout_ms);
    if (!wait_any(fds, COUNT_OF(fds), wait, err) && err->kind != ERR_TIMEOUT)
        return false;
    if (fds[1].revents) {
        event_clear(feed->attachment.changed_fd);
        feed->has_news = true;
    }
    if (feed_revoked(feed)) {
        feed_close(feed, "revoked");
    } else if (watching && feed->has_news && !fds[0].revents) {
        feed->has_news = false;
        check_sandbox(feed);
    }
    return true;
}
