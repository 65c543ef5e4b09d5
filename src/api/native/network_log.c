/* A sandbox's decision log, as pages or as a stream that follows it. */
#include "api/native/page.h"
#include "base/text.h"
#include "control/network.h"
#include "http/sse.h"

enum {
    SEQ_SIZE = 24,
    STREAM_BATCH = 256,
};

static void format_seq(char out[SEQ_SIZE], const json_t *entry)
{
    text_format(out, SEQ_SIZE, "%" JSON_INTEGER_FORMAT,
                json_integer_value(json_object_get(entry, "seq")));
}

/* `resumed` is a cursor's or a reconnecting client's place, which comes before ?after=. */
static bool open_log(struct call *call, const char *resumed, bool follows,
                     struct decision_reader *out)
{
    const char *after = resumed && resumed[0] ? resumed : url_query(&call->exchange->url, "after");
    if (after && !text_to_number(after, INT64_MAX, &out->after))
        return reject_field(&call->problem, STATUS_BAD_REQUEST, "after",
                            "after and Last-Event-ID must be an entry's seq, or 0");
    return control_open_decisions(call->control, &call->caller, call->sandbox_id, follows, out,
                                  &call->problem.why);
}

static bool respond_with_page(struct call *call)
{
    autopage struct page page = {0};
    autodecisions struct decision_reader reader = {0};
    json_auto_t *entries = NULL;
    if (!page_open(call, "network-log", &page) || !open_log(call, page.after, false, &reader))
        return false;
    int64_t wait_ms = call_preferred_wait_ms(call);
    if (!decision_reader_next(&reader, page.limit + 1, &entries, call_patience(call, wait_ms),
                              &call->problem.why.error))
        return false;
    char seq[SEQ_SIZE];
    for (size_t i = 0; i < json_array_size(entries); i++) {
        format_seq(seq, json_array_get(entries, i));
        page_add(&page, seq, json_incref(json_array_get(entries, i)));
    }
    return page_respond(call, &page);
}

static void put_entries(struct buf *out, const json_t *entries)
{
    char seq[SEQ_SIZE];
    for (size_t i = 0; i < json_array_size(entries); i++) {
        autobuf struct buf text = {0};
        json_auto_t *event = json_pack("{ss}", "type", "decision");
        json_object_update(event, json_array_get(entries, i));
        json_append(&text, event);
        format_seq(seq, json_array_get(entries, i));
        sse_put_event(out, "decision", seq, buf_slice(&text));
    }
    if (!out->size)
        sse_put_keep_alive(out);
}

/* Any end but the sandbox's cuts the stream off, so that the client reconnects. */
static void follow(struct call *call, struct decision_reader *reader)
{
    struct error err = {0};
    for (;;) {
        json_auto_t *entries = NULL;
        autobuf struct buf events = {0};
        if (!decision_reader_next(reader, STREAM_BATCH, &entries,
                                  wait_within(call_wait(call), SSE_KEEP_ALIVE_MS), &err))
            break;
        put_entries(&events, entries);
        if (!exchange_write(call->exchange, buf_slice(&events), &err))
            return;
    }
    if (err.kind != ERR_NOT_FOUND)
        return;
    autobuf struct buf last = {0};
    sse_put_event(&last, "closed", NULL,
                  text_slice("{\"type\":\"closed\",\"reason\":\"sandbox_deleted\"}"));
    exchange_end_stream(call->exchange, buf_slice(&last));
}

bool get_network_log(struct call *call)
{
    if (!sse_wanted(call->exchange) || text_equal(call->exchange->method, "HEAD"))
        return respond_with_page(call);
    autodecisions struct decision_reader reader = {0};
    struct error err;
    if (!open_log(call, exchange_header(call->exchange, "Last-Event-ID"), true, &reader))
        return false;
    if (sse_begin(call->exchange, STATUS_OK, (struct slice){0}, &err))
        follow(call, &reader);
    return true;
}
