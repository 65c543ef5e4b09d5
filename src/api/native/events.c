/* The events of operations, as pages or as streams. */
#include "api/native/objects.h"
#include "api/native/page.h"
#include "base/text.h"
#include "http/sse.h"

enum {
    SEQUENCE_SIZE = 24
};

static void format_sequence(char out[SEQUENCE_SIZE], const struct event *event)
{
    text_format(out, SEQUENCE_SIZE, "%lld", (long long)event->sequence);
}

static void put_event(void *out, const struct operation *operation, const struct event *event)
{
    char sequence[SEQUENCE_SIZE];
    autobuf struct buf text = {0};
    json_auto_t *rendered = render_event(operation, event);
    json_append(&text, rendered);
    format_sequence(sequence, event);
    sse_put_event(out, json_text_at(rendered, "event_type"), sequence, buf_slice(&text));
}

/* A failure cuts the stream off, so that the client does not take it for the end. */
static bool follow(struct call *call, struct event_reader *reader)
{
    struct error err = {0};
    bool quiet = false;
    if (!sse_begin(call->exchange, STATUS_OK, (struct slice){0}, &err))
        return true;
    for (;;) {
        autobuf struct buf events = {0};
        bool ended = false;
        if (!event_reader_next(reader, put_event, &events, &ended, &err))
            return true;
        if (ended) {
            exchange_end_stream(call->exchange, buf_slice(&events));
            return true;
        }
        if (quiet)
            sse_put_keep_alive(&events);
        if (events.size && !exchange_write(call->exchange, buf_slice(&events), &err))
            return true;
        quiet = !event_reader_wait(reader, wait_within(call_wait(call), SSE_KEEP_ALIVE_MS), &err);
        if (quiet && err.kind != ERR_TIMEOUT)
            return true;
    }
}

static bool respond_with_page(struct call *call, struct page *page,
                              const struct operation *operation, int64_t after)
{
    char sequence[SEQUENCE_SIZE];
    for (struct event event = {after}; event_after(operation, event.sequence, &event);) {
        format_sequence(sequence, &event);
        page_add(page, sequence, render_event(operation, &event));
    }
    return page_respond(call, page);
}

bool get_operation_events(struct call *call)
{
    autopage struct page page = {0};
    autoevents struct event_reader reader = {0};
    struct operation operation;
    uint64_t after = 0;
    if (!page_open(call, call->operation_id, &page))
        return false;
    const char *place =
        page.after[0] ? page.after : exchange_header(call->exchange, "Last-Event-ID");
    if (place && place[0] && !text_to_number(place, INT64_MAX, &after))
        return reject(&call->problem, STATUS_BAD_REQUEST,
                      "Last-Event-ID must be an event's sequence, or 0");
    if (!control_get_operation(call->control, &call->caller, call->operation_id, wait_for(0),
                               &operation, &call->problem.why.error))
        return false;
    if (!sse_wanted(call->exchange) || text_equal(call->exchange->method, "HEAD"))
        return respond_with_page(call, &page, &operation, (int64_t)after);
    return control_open_operation_events(call->control, &operation, (int64_t)after, &reader,
                                         &call->problem.why) &&
           follow(call, &reader);
}

bool get_lifecycle_events(struct call *call)
{
    autoevents struct event_reader reader = {0};
    if (!control_open_sandbox_events(call->control, &call->caller, call->sandbox_id, &reader,
                                     &call->problem.why))
        return false;
    if (!text_equal(call->exchange->method, "HEAD"))
        return follow(call, &reader);
    exchange_respond(call->exchange, STATUS_OK, "text/event-stream", (struct slice){0});
    return true;
}
