#include "http/head.h"

#include "base/text.h"

#include <inttypes.h>
#include <strings.h>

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

void http_headers_free(struct http_headers *headers)
{
    for (size_t i = 0; i < headers->count; i++) {
        free(headers->item[i].name);
        free(headers->item[i].value);
    }
    free(headers->item);
    *headers = (struct http_headers){0};
}

void http_headers_add(struct http_headers *headers, struct slice name, struct slice value)
{
    headers->item = must_realloc(headers->item, (headers->count + 1) * sizeof(*headers->item));
    headers->item[headers->count++] =
        (struct http_header){must_strndup((const char *)name.data, name.size),
                             must_strndup((const char *)value.data, value.size)};
}

void http_headers_remove(struct http_headers *headers, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < headers->count; i++) {
        struct http_header header = headers->item[i];
        if (strcasecmp(header.name, name) != 0) {
            headers->item[kept++] = header;
        } else {
            free(header.name);
            free(header.value);
        }
    }
    headers->count = kept;
}

void http_headers_set(struct http_headers *headers, const char *name, const char *value)
{
    http_headers_remove(headers, name);
    http_headers_add(headers, text_slice(name), text_slice(value));
}

void http_head_free(struct http_head *head)
{
    free(head->target);
    http_headers_free(&head->headers);
    *head = (struct http_head){0};
}

const char *http_header(const struct http_headers *headers, const char *name)
{
    for (size_t i = 0; i < headers->count; i++)
        if (strcasecmp(headers->item[i].name, name) == 0)
            return headers->item[i].value;
    return NULL;
}

size_t http_header_count(const struct http_headers *headers, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < headers->count; i++)
        count += strcasecmp(headers->item[i].name, name) == 0;
    return count;
}

struct slice http_trimmed(const char *text, size_t size)
{
    while (size && (*text == ' ' || *text == '\t')) {
        text++;
        size--;
    }
    while (size && (text[size - 1] == ' ' || text[size - 1] == '\t'))
        size--;
    return (struct slice){(const uint8_t *)text, size};
}

bool http_next_item(struct http_items *items, struct slice *out)
{
    for (;;) {
        while (!items->at || !*items->at) {
            if (items->next_header == items->headers->count)
                return false;
            const struct http_header *header = &items->headers->item[items->next_header++];
            items->at = strcasecmp(header->name, items->name) == 0 ? header->value : NULL;
        }
        size_t size = strcspn(items->at, ",");
        *out = http_trimmed(items->at, size);
        items->at += size + (items->at[size] == ',');
        if (out->size)
            return true;
    }
}

static bool is_zero_weight(struct slice parameter)
{
    if (parameter.size < 3 || strncasecmp((const char *)parameter.data, "q=0", 3) != 0)
        return false;
    for (size_t i = 3; i < parameter.size; i++)
        if (parameter.data[i] != '.' && parameter.data[i] != '0')
            return false;
    return true;
}

static bool item_offers(struct slice item, const char *wanted)
{
    autofree char *text = must_strndup((const char *)item.data, item.size);
    size_t size = strcspn(text, ";");
    struct slice name = http_trimmed(text, size);
    if (name.size != strlen(wanted) || strncasecmp((const char *)name.data, wanted, name.size) != 0)
        return false;
    for (const char *at = text + size; *at++; at += size) {
        size = strcspn(at, ";");
        if (is_zero_weight(http_trimmed(at, size)))
            return false;
    }
    return true;
}

bool http_header_lists(const struct http_headers *headers, const char *name, const char *item)
{
    struct http_items items = {.headers = headers, .name = name};
    for (struct slice listed; http_next_item(&items, &listed);)
        if (item_offers(listed, item))
            return true;
    return false;
}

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
    buf_printf(out, "%s ", method);
    for (const uint8_t *at = (const uint8_t *)target; *at; at++)
        buf_printf(out, *at <= ' ' || *at >= 0x7f ? "%%%02X" : "%c", *at);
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
