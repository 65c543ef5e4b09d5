/* Server-sent events. Append them to a buffer, and send that with the exchange's stream calls. */
#pragma once

#include "http/exchange.h"

enum {
    SSE_KEEP_ALIVE_MS = 15 * 1000
};

bool sse_wanted(const struct http_exchange *exchange);
/* exchange_begin_stream, with the headers of an event stream. */
MUST_USE bool sse_begin(struct http_exchange *exchange, int status, struct slice first,
                        struct error *err);
/* `type` and `id` (NULL for none) are one line each. `data` may have several. */
void sse_put_event(struct buf *out, const char *type, const char *id, struct slice data);
void sse_put_keep_alive(struct buf *out);
