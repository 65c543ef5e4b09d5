/* A session as server-sent events. */
#include "api/data/data.h"
#include "api/data/feed.h"
#include "api/data/problem.h"
#include "api/data/transports.h"
#include "base/clock.h"
#include "base/text.h"
#include "http/sse.h"

static void queue_event(void *context, const char *type, const char *id, struct slice json)
{
    sse_put_event(context, type, id, json);
}

static struct feed feed_into(struct buf *queue, struct control *control,
                             struct http_exchange *exchange, const struct session *session)
{
    return (struct feed){.control = control,
                         .session = session,
                         .wait = exchange_wait(exchange),
                         .emit = queue_event,
                         .context = queue};
}

/* Nothing is read from the guest while a write waits, so a slow client slows the process. */
static void stream_to_end(struct http_exchange *exchange, struct feed *feed, struct buf *queue)
{
    struct error err = {0};
    int64_t keep_alive_at = clock_steady_ms() + SSE_KEEP_ALIVE_MS;
    for (feed_advance(feed); feed->state != FEED_ENDED; feed_advance(feed)) {
        if (!queue->size && clock_steady_ms() >= keep_alive_at)
            sse_put_keep_alive(queue);
        if (queue->size) {
            if (!exchange_write(exchange, buf_slice(queue), &err))
                return;
            buf_clear(queue);
            keep_alive_at = clock_steady_ms() + SSE_KEEP_ALIVE_MS;
        }
        if (feed_wait(feed, true, NULL, keep_alive_at - clock_steady_ms(), &err))
            continue;
        if (!exchange_server_stopping(exchange))
            return;
        feed_announce_restart(feed);
    }
    exchange_end_stream(exchange, buf_slice(queue));
}

void events_serve(struct control *control, struct http_exchange *exchange,
                  const struct session *session)
{
    const char *cursor = exchange_header(exchange, "Last-Event-ID");
    uint64_t last_event_id = 0;
    if (cursor && *cursor && !text_to_number(cursor, INT64_MAX, &last_event_id)) {
        problem_respond(exchange, 400, "invalid_request",
                        "Last-Event-ID must be an integer from 0 to 2^63-1");
        return;
    }
    autobuf struct buf queue = {0};
    autofeed struct feed feed = feed_into(&queue, control, exchange, session);
    struct refusal why = {0};
    if (cursor && *cursor)
        feed_resume_after(&feed, last_event_id);
    if (!feed_open(&feed, &why)) {
        problem_respond_refusal(exchange, &why, session->sandbox_id);
        return;
    }
    if (!sse_begin(exchange, 200, buf_slice(&queue), &why.error))
        return;
    buf_clear(&queue);
    stream_to_end(exchange, &feed, &queue);
}

void data_stream_command(struct control *control, struct http_exchange *exchange,
                         const struct session *session, json_t *command)
{
    autobuf struct buf queue = {0};
    autofeed struct feed feed = feed_into(&queue, control, exchange, session);
    struct refusal why = {0};
    feed_emit(&feed, "command", json_pack("{s:O}", "command", command));
    if (!sse_begin(exchange, 201, buf_slice(&queue), &why.error))
        return;
    buf_clear(&queue);
    if (!feed_open(&feed, &why))
        feed_refuse(&feed, &why);
    stream_to_end(exchange, &feed, &queue);
}
