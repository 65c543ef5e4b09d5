#include "api/telemetry/requests.h"

#include "api/problem.h"
#include "api/telemetry/metrics.h"
#include "base/clock.h"
#include "base/log_json.h"

void observation_begin(struct observation *out, const struct http_exchange *exchange,
                       const char *request_id)
{
    out->began_ms = clock_steady_ms();
    trace_enter(request_id, exchange_header(exchange, "traceparent"));
    span_begin(&out->span, "request");
}

static json_t *text_if_any(const char *text)
{
    return text[0] ? json_repaired_string(text_slice(text)) : NULL;
}

static void end_span(struct trace_span *span, const struct deed *deed, int status)
{
    if (deed->entry.action[0])
        text_copy(span->name, sizeof(span->name), deed->entry.action);
    span->serves_request = true;
    span->failed = status >= STATUS_INTERNAL;
    span_add_number(span, "http.response.status_code", status);
    span_add_text(span, "airlock.request_id", deed->entry.request_id);
    span_add_text(span, "airlock.org_id", deed->who.caller.org_id);
    span_end(span);
}

void observation_end(struct observation *observation, const struct http_exchange *exchange,
                     const struct deed *deed)
{
    int status = exchange->status;
    int64_t duration_ms = clock_steady_ms() - observation->began_ms;
    /* Probes and documents need no token, and would drown all else. */
    if (deed->entry.action[0] || status >= STATUS_BAD_REQUEST) {
        metrics_count_request(status, duration_ms);
        if (log_uses_json())
            log_event("request",
                      json_pack("{so* so* so* si sI}", "route", text_if_any(deed->entry.action),
                                "target", text_if_any(deed->entry.target), "org_id",
                                text_if_any(deed->who.caller.org_id), "status", status,
                                "duration_ms", (json_int_t)duration_ms));
        end_span(&observation->span, deed, status);
    }
    trace_leave();
}
