#include "http/multipart.h"

#include "base/text.h"
#include "http/head.h"

#include <strings.h>

#define CRLF "\r\n"
#define DISPOSITION "Content-Disposition:"

enum {
    BOUNDARY_MAX_SIZE = 200 /* RFC 2046 says 70 */
};

void multipart_free(struct multipart *parser)
{
    buf_free(&parser->delimiter);
    buf_free(&parser->input);
    buf_free(&parser->name);
    buf_free(&parser->filename);
}

/*
 * Browsers write a quote, CR and LF as %22, %0D and %0A and escape nothing else, not even a '%' or
 * a backslash. Other clients put a backslash before a backslash or a quote.
 */
static const char *take_quoted(const char *at, struct buf *out)
{
    static const char *const escapes[][2] = {{"%22", "\""}, {"%0D", "\r"}, {"%0A", "\n"}};
    while (*at && *at != '"') {
        size_t i = 0;
        while (i < COUNT_OF(escapes) && !text_starts(at, escapes[i][0]))
            i++;
        if (i < COUNT_OF(escapes)) {
            buf_append_text(out, escapes[i][1]);
            at += strlen(escapes[i][0]);
            continue;
        }
        at += at[0] == '\\' && (at[1] == '\\' || (at[1] == '"' && strchr(at + 2, '"')));
        buf_append(out, at++, 1);
    }
    return at + (*at == '"');
}

/* Sets `out` to the value of the first parameter of that name in a header's value, or to "". */
static void find_parameter(const char *header, const char *name, struct buf *out)
{
    for (const char *at = strchr(header, ';'); at; at = strchr(at, ';')) {
        at++;
        struct slice key = http_trimmed(at, strcspn(at, "=;"));
        at += strcspn(at, "=;");
        if (*at != '=')
            continue;
        at += 1 + strspn(at + 1, " \t");
        buf_clear(out);
        if (*at == '"') {
            at = take_quoted(at + 1, out);
        } else {
            struct slice value = http_trimmed(at, strcspn(at, ";"));
            buf_append(out, value.data, value.size);
        }
        if (key.size == strlen(name) && strncasecmp((const char *)key.data, name, key.size) == 0)
            return;
    }
    buf_clear(out);
}

bool multipart_start(struct multipart *parser, const char *content_type, struct error *err)
{
    autobuf struct buf boundary = {0};
    find_parameter(content_type, "boundary", &boundary);
    if (!boundary.size || boundary.size > BOUNDARY_MAX_SIZE)
        return fail(err, ERR_INVALID, "Content-Type must name a boundary of 1 to %d bytes",
                    BOUNDARY_MAX_SIZE);
    buf_printf(&parser->delimiter, CRLF "--%s", buf_text(&boundary));
    /* The first delimiter need not follow a line. */
    buf_append_text(&parser->input, CRLF);
    return true;
}

void multipart_feed(struct multipart *parser, struct slice piece)
{
    buf_consume(&parser->input, parser->used);
    parser->used = 0;
    buf_append(&parser->input, piece.data, piece.size);
}

static struct slice unread(const struct multipart *parser)
{
    return (struct slice){parser->input.data + parser->used, parser->input.size - parser->used};
}

/* How many bytes come before the next delimiter, or before what may yet prove to be one. */
static size_t find_delimiter(const struct multipart *parser, bool *found)
{
    const struct buf *delimiter = &parser->delimiter;
    struct slice rest = unread(parser);
    *found = false;
    for (size_t from = 0;;) {
        const uint8_t *match =
            memmem(rest.data + from, rest.size - from, delimiter->data, delimiter->size);
        if (!match)
            return rest.size - MIN_OF(rest.size, delimiter->size - 1);
        size_t at = (size_t)(match - rest.data);
        if (rest.size - at < delimiter->size + 2)
            return at;
        /* A longer word that begins with the boundary is data. */
        const char *after = (const char *)match + delimiter->size;
        *found =
            text_starts(after, "--") || text_starts(after, CRLF) || *after == ' ' || *after == '\t';
        if (*found)
            return at;
        from = at + 1;
    }
}

/* False if there is nothing to tell of yet. */
static bool take_content(struct multipart *parser, struct multipart_event *out)
{
    bool in_part = parser->state == MULTIPART_IN_PART;
    bool found = false;
    out->data = unread(parser);
    if (parser->state != MULTIPART_IN_EPILOGUE)
        out->data.size = find_delimiter(parser, &found);
    parser->used += out->data.size;
    if (out->data.size)
        out->type = in_part ? MULTIPART_DATA : MULTIPART_IGNORED;
    if (out->data.size || !found)
        return true;

    parser->used += parser->delimiter.size;
    bool last = text_starts((const char *)unread(parser).data, "--");
    parser->state = last ? MULTIPART_IN_EPILOGUE : MULTIPART_AFTER_DELIMITER;
    parser->head_size = 0;
    if (in_part)
        out->type = MULTIPART_PART_END;
    return in_part;
}

static bool take_line(struct multipart *parser, const char *line, struct error *err)
{
    if (parser->state == MULTIPART_AFTER_DELIMITER) {
        parser->state = MULTIPART_IN_HEAD;
        buf_clear(&parser->name);
        buf_clear(&parser->filename);
        return !line[strspn(line, " \t")] ||
               fail(err, ERR_INVALID, "a part holds a line that begins with the boundary");
    }
    if (!*line) {
        parser->state = MULTIPART_IN_PART;
    } else if (strncasecmp(line, DISPOSITION, strlen(DISPOSITION)) == 0) {
        find_parameter(line, "name", &parser->name);
        find_parameter(line, "filename", &parser->filename);
    }
    return true;
}

/* Goes on until the head has ended, or the input. */
static bool take_head(struct multipart *parser, struct error *err)
{
    while (parser->state != MULTIPART_IN_PART) {
        struct slice rest = unread(parser);
        const uint8_t *end = memmem(rest.data, rest.size, CRLF, strlen(CRLF));
        size_t size = end ? (size_t)(end - rest.data) + strlen(CRLF) : rest.size;
        if (parser->head_size + size > MULTIPART_HEAD_MAX_SIZE)
            return fail(err, ERR_INVALID, "the headers of a part are longer than %d bytes",
                        MULTIPART_HEAD_MAX_SIZE);
        if (!end)
            break;
        if (memchr(rest.data, 0, size))
            return fail(err, ERR_INVALID, "a header of a part holds a NUL");
        autofree char *line = must_strndup((const char *)rest.data, size - strlen(CRLF));
        parser->used += size;
        parser->head_size += size;
        if (!take_line(parser, line, err))
            return false;
    }
    return true;
}

bool multipart_next(struct multipart *parser, struct multipart_event *out, struct error *err)
{
    *out = (struct multipart_event){MULTIPART_HUNGRY};
    while (parser->state != MULTIPART_AFTER_DELIMITER && parser->state != MULTIPART_IN_HEAD)
        if (take_content(parser, out))
            return true;
    if (!take_head(parser, err))
        return false;
    if (parser->state == MULTIPART_IN_PART)
        *out = (struct multipart_event){MULTIPART_PART, buf_text(&parser->name),
                                        buf_text(&parser->filename)};
    return true;
}
