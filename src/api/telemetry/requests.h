/* What each request to a management API leaves in the metrics, the log and the traces. */
#pragma once

#include "base/trace.h"
#include "control/teams/teams.h"
#include "http/exchange.h"

struct observation {
    int64_t began_ms;
    struct trace_span span;
};

/* Until the end, the thread works for this request. */
void observation_begin(struct observation *out, const struct http_exchange *exchange,
                       const char *request_id);
/* Has the route's pattern and never the URL, whose query may hold a signature. */
void observation_end(struct observation *observation, const struct http_exchange *exchange,
                     const struct deed *deed);
