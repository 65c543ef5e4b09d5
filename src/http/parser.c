/*
 * llhttp is fed one line, or one run of body bytes, at a time. That lets us check each line first,
 * so that its lenient version 8 and its strict version 9 accept the same messages, and it means
 * that no call reads past the part that it returns.
 */
#include "http/parser.h"

#include "base/reader.h"
#include "base/text.h"

#include <ctype.h>
#include <llhttp.h>
#include <strings.h>

enum {
    METHOD_SIZE = 32,
    LLHTTP_SKIP_BODY = 1,
};

/* What starts afresh with each message. */
struct progress {
    char method[METHOD_SIZE];
    bool method_known;
    size_t line_bytes; /* since the message began, or since its last body byte */
    uint8_t previous;  /* the last byte of those lines */
    uint64_t body_left;
    struct slice body;
    bool head_parsed, head_reported;
    bool end_parsed, end_reported;
};

struct http_parser {
    enum http_side side;
    llhttp_t llhttp;
    llhttp_settings_t settings;
    struct progress now;
    bool no_body;
    struct buf target, name, value;
    struct http_head head;
    struct http_headers trailers;
    struct error problem;
};

static bool is_token_character(uint8_t byte)
{
    return byte && byte < 0x80 && (isalnum(byte) || strchr("!#$%&'*+-.^_`|~", byte));
}

static int on_url(llhttp_t *llhttp, const char *at, size_t size)
{
    struct http_parser *parser = llhttp->data;
    buf_append(&parser->target, at, size);
    return 0;
}

static int on_header_field(llhttp_t *llhttp, const char *at, size_t size)
{
    struct http_parser *parser = llhttp->data;
    buf_append(&parser->name, at, size);
    return 0;
}

static int on_header_value(llhttp_t *llhttp, const char *at, size_t size)
{
    struct http_parser *parser = llhttp->data;
    buf_append(&parser->value, at, size);
    return 0;
}

static bool add_header(struct http_parser *parser, struct error *err)
{
    struct http_headers *to = parser->now.head_parsed ? &parser->trailers : &parser->head.headers;
    if (to->count == HTTP_MAX_HEADERS)
        return fail(err, ERR_LIMIT, "there are more than %d headers", HTTP_MAX_HEADERS);
    if (!parser->name.size)
        return fail(err, ERR_PROTOCOL, "a header has no name");
    for (size_t i = 0; i < parser->name.size; i++)
        if (!is_token_character(parser->name.data[i]))
            return fail(err, ERR_PROTOCOL, "a header's name is malformed");

    http_headers_add(to, buf_slice(&parser->name),
                     http_trimmed(buf_text(&parser->value), parser->value.size));
    buf_clear(&parser->name);
    buf_clear(&parser->value);
    return true;
}

static int on_header_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    return add_header(parser, &parser->problem) ? 0 : -1;
}

static bool read_framing(struct http_head *head, const llhttp_t *llhttp, struct error *err)
{
    const char *coding = http_header(&head->headers, "Transfer-Encoding");
    const char *length = http_header(&head->headers, "Content-Length");
    size_t framings = http_header_count(&head->headers, "Transfer-Encoding") +
                      http_header_count(&head->headers, "Content-Length");
    if (framings > 1 || (coding && head->version_1_0))
        return fail(err, ERR_PROTOCOL, "the length of the body is ambiguous");
    if (coding && strcasecmp(coding, "chunked") != 0)
        return fail(err, ERR_UNSUPPORTED, "the only supported transfer coding is chunked");
    if (length && !text_to_number(length, INT64_MAX, &head->content_length))
        return fail(err, ERR_PROTOCOL, "Content-Length is not a number");
    head->chunked = coding != NULL;
    if (head->chunked != ((llhttp->flags & F_CHUNKED) != 0) ||
        head->content_length != llhttp->content_length)
        return fail(err, ERR_PROTOCOL, "the length of the body is ambiguous");
    return true;
}

static bool finish_head(struct http_parser *parser, struct error *err)
{
    const llhttp_t *llhttp = &parser->llhttp;
    struct http_head *head = &parser->head;
    if (llhttp->http_major != 1 || llhttp->http_minor > 1)
        return fail(err, ERR_PROTOCOL, "only HTTP/1.0 and HTTP/1.1 are supported");
    head->version_1_0 = llhttp->http_minor == 0;
    head->upgrade = llhttp->upgrade;
    head->status = llhttp->status_code;
    if (parser->side == HTTP_RESPONSES)
        return read_framing(head, llhttp, err);

    size_t hosts = http_header_count(&head->headers, "Host");
    if (hosts > 1 || (!hosts && !head->version_1_0))
        return fail(err, ERR_PROTOCOL, "a request needs exactly one Host header");
    if (parser->target.size > HTTP_MAX_TARGET_SIZE)
        return fail(err, ERR_LIMIT, "the URL is longer than %d bytes", HTTP_MAX_TARGET_SIZE);
    head->method = parser->now.method;
    head->target = must_strdup(buf_text(&parser->target));
    return read_framing(head, llhttp, err);
}

static int on_headers_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    struct http_head *head = &parser->head;
    if (!finish_head(parser, &parser->problem))
        return -1;
    parser->now.head_parsed = true;
    parser->now.line_bytes = 0;

    bool response = parser->side == HTTP_RESPONSES;
    bool bodiless = response && (parser->no_body || head->status < 200 || head->status == 204 ||
                                 head->status == 304);
    bool until_closed =
        response && !bodiless && !head->chunked && !http_header(&head->headers, "Content-Length");
    head->keep_alive = !until_closed && !http_header_lists(&head->headers, "Connection", "close") &&
                       (!head->version_1_0 || (llhttp->flags & F_CONNECTION_KEEP_ALIVE));
    if (head->status >= 200)
        parser->no_body = false;
    if (bodiless)
        return LLHTTP_SKIP_BODY;
    parser->now.body_left = until_closed ? UINT64_MAX : head->content_length;
    return 0;
}

static int on_chunk_header(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    parser->now.body_left = llhttp->content_length;
    return 0;
}

static int on_body(llhttp_t *llhttp, const char *at, size_t size)
{
    struct http_parser *parser = llhttp->data;
    if (size)
        parser->now.body = (struct slice){(const uint8_t *)at, size};
    return 0;
}

static int on_message_complete(llhttp_t *llhttp)
{
    struct http_parser *parser = llhttp->data;
    parser->now.end_parsed = true;
    return 0;
}

static void start_message(struct http_parser *parser)
{
    http_head_free(&parser->head);
    http_headers_free(&parser->trailers);
    buf_free(&parser->target);
    buf_free(&parser->name);
    buf_free(&parser->value);
    parser->now = (struct progress){.method_known = parser->side == HTTP_RESPONSES};
    llhttp_init(&parser->llhttp, parser->side == HTTP_REQUESTS ? HTTP_REQUEST : HTTP_RESPONSE,
                &parser->settings);
    parser->llhttp.data = parser;
}

struct http_parser *http_parser_new(enum http_side side)
{
    struct http_parser *parser = must_alloc(sizeof(*parser));
    parser->side = side;
    parser->settings = (llhttp_settings_t){
        .on_url = on_url,
        .on_header_field = on_header_field,
        .on_header_value = on_header_value,
        .on_header_value_complete = on_header_complete,
        .on_headers_complete = on_headers_complete,
        .on_chunk_header = on_chunk_header,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };
    start_message(parser);
    return parser;
}

void http_parser_free(struct http_parser *parser)
{
    if (parser)
        start_message(parser);
    free(parser);
}

void http_parser_expect_no_body(struct http_parser *parser)
{
    parser->no_body = true;
}

static bool execute(struct http_parser *parser, struct slice bytes, struct error *err)
{
    llhttp_errno_t result = llhttp_execute(&parser->llhttp, (const char *)bytes.data, bytes.size);
    if (result == HPE_OK || result == HPE_PAUSED_UPGRADE)
        return true;
    if (err->kind)
        return false;
    return fail(err, ERR_PROTOCOL, "malformed HTTP: %s", llhttp_get_error_reason(&parser->llhttp));
}

static bool check_line_bytes(struct progress *now, struct slice bytes, struct error *err)
{
    now->line_bytes += bytes.size;
    if (now->line_bytes > HTTP_MAX_HEAD_SIZE)
        return fail(err, ERR_LIMIT, "the headers are longer than %d bytes", HTTP_MAX_HEAD_SIZE);
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        if ((now->previous == '\r') != (byte == '\n'))
            return fail(err, ERR_PROTOCOL, "lines must end in CR LF");
        if (now->previous == '\n' && (byte == ' ' || byte == '\t'))
            return fail(err, ERR_PROTOCOL, "a line starts with white space");
        if ((byte < ' ' && byte != '\t' && byte != '\r' && byte != '\n') || byte == 0x7f)
            return fail(err, ERR_PROTOCOL, "a line holds a control character");
        now->previous = byte;
    }
    return true;
}

/* llhttp refuses methods that it has not heard of, so it is told of CONNECT and POST alone. */
static bool take_method_byte(struct http_parser *parser, struct reader *input, struct error *err)
{
    struct progress *now = &parser->now;
    struct slice next = rd_take(input, 1);
    uint8_t byte = next.size ? next.data[0] : 0;
    size_t size = strlen(now->method);
    if (!check_line_bytes(now, next, err))
        return false;
    if (!size && (byte == '\r' || byte == '\n'))
        return true;
    if (size && byte == ' ') {
        now->method_known = true;
        const char *stand_in = text_equal(now->method, "CONNECT") ? "CONNECT " : "POST ";
        return execute(parser, text_slice(stand_in), err);
    }
    if (!is_token_character(byte) || size + 1 == METHOD_SIZE)
        return fail(err, ERR_PROTOCOL, "the method is malformed");
    now->method[size] = (char)byte;
    return true;
}

static bool take_line(struct http_parser *parser, struct reader *input, struct error *err)
{
    const uint8_t *end = memchr(input->at, '\n', input->left);
    struct slice line = rd_take(input, end ? (size_t)(end - input->at) + 1 : input->left);
    return check_line_bytes(&parser->now, line, err) && execute(parser, line, err);
}

static bool take_body(struct http_parser *parser, struct reader *input, struct error *err)
{
    struct progress *now = &parser->now;
    struct slice bytes = rd_take(input, MIN_OF(input->left, now->body_left));
    now->body_left -= bytes.size;
    now->line_bytes = 0;
    return execute(parser, bytes, err);
}

static bool report(struct progress *now, struct http_part *out)
{
    *out = (struct http_part){HTTP_PART_NONE};
    if (now->head_parsed && !now->head_reported) {
        now->head_reported = true;
        out->type = HTTP_PART_HEAD;
    } else if (now->body.size) {
        *out = (struct http_part){HTTP_PART_BODY, now->body};
        now->body = (struct slice){0};
    } else if (now->end_parsed) {
        now->end_reported = true;
        out->type = HTTP_PART_END;
    }
    return out->type != HTTP_PART_NONE;
}

bool http_parse(struct http_parser *parser, struct slice *input, struct http_part *out,
                struct error *err)
{
    if (parser->now.end_reported)
        start_message(parser);
    struct reader reader = rd_start(*input);
    bool ok = !parser->problem.kind;
    while (ok && !report(&parser->now, out) && reader.left) {
        if (!parser->now.method_known)
            ok = take_method_byte(parser, &reader, &parser->problem);
        else if (parser->now.body_left)
            ok = take_body(parser, &reader, &parser->problem);
        else
            ok = take_line(parser, &reader, &parser->problem);
    }
    *input = (struct slice){reader.at, reader.left};
    if (!ok)
        *err = parser->problem;
    return ok;
}

bool http_parse_end(struct http_parser *parser, struct http_part *out, struct error *err)
{
    struct progress *now = &parser->now;
    if (parser->problem.kind || !now->head_parsed || now->end_reported)
        return fail(err, ERR_CLOSED, "the connection was closed");
    if (llhttp_finish(&parser->llhttp) != HPE_OK || !now->end_parsed)
        return fail(err, ERR_CLOSED, "the connection was closed in the middle of a body");
    report(now, out);
    return true;
}

const struct http_head *http_parser_head(const struct http_parser *parser)
{
    return &parser->head;
}

const struct http_headers *http_parser_trailers(const struct http_parser *parser)
{
    return &parser->trailers;
}
