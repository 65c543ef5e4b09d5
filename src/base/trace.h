/*
 * The request that a thread is working for, and the spans of its trace. Without a sink, or outside
 * a trace, a span costs one test.
 */
#pragma once

#include "base/scope.h"

enum {
    TRACE_REQUEST_ID_SIZE = 129,
    TRACE_ID_DIGITS = 32,
    SPAN_ID_DIGITS = 16,
    SPAN_NAME_SIZE = 96,
    SPAN_ATTRIBUTES_MAX = 6,
    TRACEPARENT_SIZE = sizeof("00---01") + TRACE_ID_DIGITS + SPAN_ID_DIGITS,
};

/* Each may be "". */
struct trace_context {
    char request_id[TRACE_REQUEST_ID_SIZE];
    char trace_id[TRACE_ID_DIGITS + 1], span_id[SPAN_ID_DIGITS + 1];
    bool sampled;
};

const struct trace_context *trace_current(void);
/*
 * Until trace_leave, the thread works for this request. `traceparent` is the W3C's header. If that
 * is NULL or malformed a new trace begins, and one that is not sampled gets no spans.
 */
void trace_enter(const char *request_id, const char *traceparent);
void trace_leave(void);
/* What trace_enter takes, to go on from the present span in another thread or process; or "". */
void trace_export(char out[TRACEPARENT_SIZE]);

struct span_attribute {
    const char *key; /* a literal */
    char text[TRACE_REQUEST_ID_SIZE];
    int64_t number;
    bool is_number;
};

struct trace_span {
    char trace_id[TRACE_ID_DIGITS + 1]; /* "" if it is not recorded */
    char id[SPAN_ID_DIGITS + 1], parent_id[SPAN_ID_DIGITS + 1];
    char name[SPAN_NAME_SIZE];
    int64_t start_ns, end_ns; /* on the wall clock */
    bool serves_request, failed;
    size_t attribute_count;
    struct span_attribute attribute[SPAN_ATTRIBUTES_MAX];
};

/* It is the parent of the thread's later spans until its end. */
void span_begin(struct trace_span *out, const char *name);
void span_add_text(struct trace_span *span, const char *key, const char *text);
void span_add_number(struct trace_span *span, const char *key, int64_t number);
void span_end(struct trace_span *span);

/* A span until the end of the enclosing block. */
#define SPAN(name)                                                                                 \
    __attribute__((cleanup(span_end))) struct trace_span enclosing_span;                           \
    span_begin(&enclosing_span, name)

/* Called on any thread, and must not wait. */
typedef void span_sink(const struct trace_span *span);

/* While no thread is in a trace. NULL ends all tracing. */
void trace_set_sink(span_sink *sink);
