/* The events of a process. */
#include "api/data/source.h"
#include "api/render.h"
#include "base/base64.h"
#include "base/text.h"

#include <inttypes.h>

#define MAX_CHUNK_SEQ ((UINT64_C(1) << 50) - 1)

/* Event ids are positions in the output: 2n is just before chunk n, and 2n + 1 just after it. */
static void format_id(char id[EVENT_ID_SIZE], uint64_t seq, bool after)
{
    text_format(id, EVENT_ID_SIZE, "%" PRIu64, 2 * seq + after);
}

static void resume_after(struct feed *feed, uint64_t event_id)
{
    feed->cursor_unknown = event_id == 1;
    feed->request.after_seq = event_id ? MIN_OF((event_id - 1) / 2, MAX_CHUNK_SEQ) : 0;
}

static void emit_resync(struct feed *feed, const char *reason, uint64_t next_seq)
{
    char id[EVENT_ID_SIZE];
    format_id(id, next_seq, false);
    feed_emit_resync(feed, reason, id);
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

static void opened(struct feed *feed)
{
    feed_emit(feed, "process_started",
              json_pack("{s:s,s:I}", "process_id", feed->session->id, "pid",
                        (json_int_t)feed->attachment.stream.pid));
    if (feed->cursor_unknown)
        emit_resync(feed, "cursor_replay_unavailable", 1);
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

static bool next(struct feed *feed, size_t *size, struct error *err)
{
    struct process_event event;
    if (!process_next(&feed->attachment.stream, &event, wait_for(0), err))
        return false;
    *size += event.data.size;
    relay(feed, &event);
    return true;
}

const struct feed_source process_source = {
    .activity = "follow the process",
    .next = next,
    .outlasts_vm = true,
    .resume_after = resume_after,
    .opened = opened,
};
