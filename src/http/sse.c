#include "http/sse.h"

#include <string.h>

#define EVENT_STREAM "text/event-stream"

bool sse_wanted(const struct http_exchange *exchange)
{
    return http_header_lists(&exchange->head->headers, "Accept", EVENT_STREAM);
}

bool sse_begin(struct http_exchange *exchange, int status, struct slice first, struct error *err)
{
    exchange_add_header(exchange, "Cache-Control", "no-cache");
    /* Or nginx, as a reverse proxy, holds events back. */
    exchange_add_header(exchange, "X-Accel-Buffering", "no");
    return exchange_begin_stream(exchange, status, EVENT_STREAM, first, err);
}

static void put_field(struct buf *out, const char *name, const char *value)
{
    buf_printf(out, "%s: %.*s\n", name, (int)strcspn(value, "\r\n"), value);
}

void sse_put_event(struct buf *out, const char *type, const char *id, struct slice data)
{
    put_field(out, "event", type);
    if (id)
        put_field(out, "id", id);
    for (size_t start = 0, end = 0; start <= data.size; start = ++end) {
        while (end < data.size && data.data[end] != '\r' && data.data[end] != '\n')
            end++;
        buf_append_text(out, "data: ");
        if (end > start)
            buf_append(out, data.data + start, end - start);
        buf_append_text(out, "\n");
        end += end + 1 < data.size && data.data[end] == '\r' && data.data[end + 1] == '\n';
    }
    buf_append_text(out, "\n");
}

void sse_put_keep_alive(struct buf *out)
{
    buf_append_text(out, ": keep-alive\n\n");
}
