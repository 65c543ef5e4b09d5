/* A traceparent that is taken is passed on as it came, and any other begins a new trace. */
#include "fuzz.h"

#include "base/text.h"
#include "base/trace.h"

static void discard(const struct trace_span *span)
{
    (void)span;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *header = must_strndup((const char *)data, size);
    char passed[TRACEPARENT_SIZE];
    trace_set_sink(discard);
    trace_enter("request", header);
    trace_export(passed);
    const struct trace_context *context = trace_current();
    if (strlen(context->trace_id) != TRACE_ID_DIGITS ||
        !text_is_hex(context->trace_id, TRACE_ID_DIGITS) ||
        (passed[0] ? strncmp(passed, header, strlen(passed) - 2) != 0 : !context->sampled))
        abort();
    trace_leave();
    return 0;
}
