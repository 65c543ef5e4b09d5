/* Whatever the bytes, the parser must say the same of them whole as one at a time. */
#include "fuzz.h"

#include "http/parser.h"
#include "http/url.h"

#include <string.h>

static void record(struct buf *out, const struct http_parser *parser, struct http_part part)
{
    const struct http_head *head = http_parser_head(parser);
    buf_append(out, part.body.data, part.body.size);
    if (part.type == HTTP_PART_END)
        http_put_last_chunk(out, http_parser_trailers(parser));
    if (part.type != HTTP_PART_HEAD)
        return;
    for (size_t i = 0; i < head->headers.count; i++) {
        if (strpbrk(head->headers.item[i].value, "\r\n"))
            abort();
        http_put_header(out, head->headers.item[i].name, head->headers.item[i].value);
    }
    autourl struct url url = {0};
    struct error err = {0};
    const char *captures[ROUTE_MAX_CAPTURES];
    if (head->target && url_parse(head->target, &url, &err))
        buf_printf(out, "%d", url_matches(&url, 0, "/v1/{id}", captures));
    buf_printf(out, "%d", http_header_lists(&head->headers, "Accept", "a/b"));
}

static void parse(enum http_side side, struct slice bytes, size_t step, struct buf *out)
{
    struct http_parser *parser = http_parser_new(side);
    struct error err = {0};
    struct http_part part;
    for (size_t at = 0; at < bytes.size && !err.kind; at += step) {
        struct slice input = {bytes.data + at, MIN_OF(step, bytes.size - at)};
        while (http_parse(parser, &input, &part, &err) && part.type != HTTP_PART_NONE)
            record(out, parser, part);
    }
    buf_printf(out, "%d", err.kind != ERR_NONE);
    if (http_parse_end(parser, &part, &err))
        record(out, parser, part);
    http_parser_free(parser);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (enum http_side side = HTTP_REQUESTS; side <= HTTP_RESPONSES; side++) {
        autobuf struct buf whole = {0}, piecemeal = {0};
        parse(side, (struct slice){data, size}, size, &whole);
        parse(side, (struct slice){data, size}, 1, &piecemeal);
        if (whole.size != piecemeal.size || memcmp(whole.data, piecemeal.data, whole.size) != 0)
            abort();
    }
    return 0;
}
