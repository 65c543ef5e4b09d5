#include "base/trace.h"

#include "base/clock.h"
#include "base/id.h"
#include "base/text.h"

enum {
    TRACE_ID_AT = 3,
    SPAN_ID_AT = TRACE_ID_AT + TRACE_ID_DIGITS + 1,
    FLAGS_AT = SPAN_ID_AT + SPAN_ID_DIGITS + 1,
};

static span_sink *current_sink;
static _Thread_local struct trace_context current;

void trace_set_sink(span_sink *sink)
{
    current_sink = sink;
}

const struct trace_context *trace_current(void)
{
    return &current;
}

static void new_id(char *out, size_t digits)
{
    uint8_t random[TRACE_ID_DIGITS / 2];
    random_fill(random, digits / 2);
    text_hex(out, random, digits / 2);
}

static bool is_id(const char *text, size_t digits)
{
    return strspn(text, "0123456789abcdef") == digits && strspn(text, "0") < digits &&
           text[digits] == '-';
}

static bool is_traceparent(const char *text)
{
    return text && strlen(text) == TRACEPARENT_SIZE - 1 && text_starts(text, "00-") &&
           is_id(text + TRACE_ID_AT, TRACE_ID_DIGITS) && is_id(text + SPAN_ID_AT, SPAN_ID_DIGITS) &&
           strspn(text + FLAGS_AT, "0123456789abcdef") == 2;
}

void trace_enter(const char *request_id, const char *traceparent)
{
    trace_leave();
    text_copy(current.request_id, sizeof(current.request_id), request_id);
    if (!current_sink)
        return;
    if (!is_traceparent(traceparent)) {
        new_id(current.trace_id, TRACE_ID_DIGITS);
        current.sampled = true;
    } else {
        current.sampled = strchr("13579bdf", traceparent[FLAGS_AT + 1]) != NULL;
        memcpy(current.trace_id, traceparent + TRACE_ID_AT, TRACE_ID_DIGITS);
        memcpy(current.span_id, traceparent + SPAN_ID_AT, SPAN_ID_DIGITS);
    }
}

void trace_leave(void)
{
    current = (struct trace_context){0};
}

void trace_export(char out[TRACEPARENT_SIZE])
{
    out[0] = 0;
    if (current.span_id[0])
        text_format(out, TRACEPARENT_SIZE, "00-%s-%s-0%d", current.trace_id, current.span_id,
                    current.sampled);
}

void span_begin(struct trace_span *out, const char *name)
{
    out->trace_id[0] = 0;
    if (!current.sampled)
        return;
    *out = (struct trace_span){.start_ns = clock_wall_ns()};
    text_copy(out->name, sizeof(out->name), name);
    memcpy(out->trace_id, current.trace_id, sizeof(out->trace_id));
    memcpy(out->parent_id, current.span_id, sizeof(out->parent_id));
    new_id(out->id, SPAN_ID_DIGITS);
    memcpy(current.span_id, out->id, sizeof(out->id));
}

static struct span_attribute *add_attribute(struct trace_span *span, const char *key)
{
    if (!span->trace_id[0] || span->attribute_count == SPAN_ATTRIBUTES_MAX)
        return NULL;
    span->attribute[span->attribute_count].key = key;
    return &span->attribute[span->attribute_count++];
}

void span_add_text(struct trace_span *span, const char *key, const char *text)
{
    struct span_attribute *attribute = text[0] ? add_attribute(span, key) : NULL;
    if (attribute)
        text_printable(attribute->text, sizeof(attribute->text), text, strlen(text));
}

void span_add_number(struct trace_span *span, const char *key, int64_t number)
{
    struct span_attribute *attribute = add_attribute(span, key);
    if (attribute)
        *attribute = (struct span_attribute){key, .number = number, .is_number = true};
}

void span_end(struct trace_span *span)
{
    if (!span->trace_id[0])
        return;
    span->end_ns = clock_wall_ns();
    memcpy(current.span_id, span->parent_id, sizeof(current.span_id));
    current_sink(span);
    span->trace_id[0] = 0;
}
