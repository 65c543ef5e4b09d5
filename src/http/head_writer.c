/* Writes the lines of a message, and the framing of its body. */
#include "http/head.h"

#include <inttypes.h>

static const struct {
    int status;
    const char *phrase;
} reason_phrases[] = {
    {100, "Continue"},
    {101, "Switching Protocols"},
    {200, "OK"},
    {201, "Created"},
    {202, "Accepted"},
    {204, "No Content"},
    {206, "Partial Content"},
    {301, "Moved Permanently"},
    {302, "Found"},
    {303, "See Other"},
    {304, "Not Modified"},
    {307, "Temporary Redirect"},
    {308, "Permanent Redirect"},
    {400, "Bad Request"},
    {401, "Unauthorized"},
    {403, "Forbidden"},
    {404, "Not Found"},
    {405, "Method Not Allowed"},
    {408, "Request Timeout"},
    {409, "Conflict"},
    {410, "Gone"},
    {412, "Precondition Failed"},
    {413, "Content Too Large"},
    {415, "Unsupported Media Type"},
    {416, "Range Not Satisfiable"},
    {417, "Expectation Failed"},
    {421, "Misdirected Request"},
    {422, "Unprocessable Content"},
    {429, "Too Many Requests"},
    {431, "Request Header Fields Too Large"},
    {500, "Internal Server Error"},
    {501, "Not Implemented"},
    {502, "Bad Gateway"},
    {503, "Service Unavailable"},
    {504, "Gateway Timeout"},
};

static void put_without_controls(struct buf *out, const char *text)
{
    size_t start = out->size;
    buf_append_text(out, text);
    for (size_t i = start; i < out->size; i++)
        if ((out->data[i] < ' ' && out->data[i] != '\t') || out->data[i] == 0x7f)
            out->data[i] = ' ';
}

void http_put_request_line(struct buf *out, const char *method, const char *target)
{
    buf_append_text(out, method);
    buf_append_text(out, " ");
    for (const uint8_t *at = (const uint8_t *)target; *at; at++)
        if (*at <= ' ' || *at >= 0x7f)
            buf_printf(out, "%%%02X", *at);
        else
            buf_append(out, at, 1);
    buf_append_text(out, " HTTP/1.1\r\n");
}

void http_put_status_line(struct buf *out, int status)
{
    const char *phrase = "";
    for (size_t i = 0; i < COUNT_OF(reason_phrases); i++)
        if (reason_phrases[i].status == status)
            phrase = reason_phrases[i].phrase;
    buf_printf(out, "HTTP/1.1 %d %s\r\n", status, phrase);
}

void http_put_header(struct buf *out, const char *name, const char *value)
{
    put_without_controls(out, name);
    buf_append_text(out, ": ");
    put_without_controls(out, value);
    buf_append_text(out, "\r\n");
}

void http_put_headers(struct buf *out, const struct http_headers *headers)
{
    for (size_t i = 0; i < headers->count; i++)
        http_put_header(out, headers->item[i].name, headers->item[i].value);
}

void http_put_length(struct buf *out, uint64_t content_length)
{
    buf_printf(out, "Content-Length: %" PRIu64 "\r\n", content_length);
}

void http_put_end(struct buf *out)
{
    buf_append_text(out, "\r\n");
}

void http_put_chunk(struct buf *out, struct slice data)
{
    if (!data.size)
        return;
    buf_printf(out, "%zx\r\n", data.size);
    buf_append(out, data.data, data.size);
    buf_append_text(out, "\r\n");
}

void http_put_last_chunk(struct buf *out, const struct http_headers *trailers)
{
    buf_append_text(out, "0\r\n");
    if (trailers)
        http_put_headers(out, trailers);
    http_put_end(out);
}
