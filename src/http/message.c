#include "http/message.h"

enum {
    READ_SIZE = 64 * KIB
};

struct http_reader http_reader_on(struct stream *stream, enum http_side side)
{
    return (struct http_reader){.stream = stream, .parser = http_parser_new(side)};
}

void http_reader_free(struct http_reader *reader)
{
    http_parser_free(reader->parser);
    buf_free(&reader->inbox);
    *reader = (struct http_reader){0};
}

static bool next_part(struct http_reader *reader, struct http_part *out, struct wait wait,
                      struct error *err)
{
    for (;;) {
        if (!http_parse(reader->parser, &reader->unread, out, err))
            return false;
        if (out->type != HTTP_PART_NONE)
            return true;
        uint8_t *room = buf_reserve(&reader->inbox, READ_SIZE);
        size_t got = 0;
        if (!reader->stream->op->read(reader->stream, room, READ_SIZE, &got, wait, err))
            return false;
        if (!got)
            return http_parse_end(reader->parser, out, err);
        reader->unread = (struct slice){room, got};
    }
}

bool http_read_head(struct http_reader *reader, const struct http_head **out, struct wait wait,
                    struct error *err)
{
    struct http_part part;
    struct slice nothing = {0};
    if (reader->in_body)
        return fail(err, ERR_CONFLICT, "the previous body was not read");
    /* The second call needs no input to find the end of a message that has no body. */
    if (!next_part(reader, &part, wait, err) || !http_parse(reader->parser, &nothing, &part, err))
        return false;
    reader->in_body = part.type != HTTP_PART_END;
    *out = http_parser_head(reader->parser);
    return true;
}

bool http_read_body(struct http_reader *reader, struct slice *out, struct wait wait,
                    struct error *err)
{
    struct http_part part = {HTTP_PART_END};
    if (reader->in_body && !next_part(reader, &part, wait, err))
        return false;
    reader->in_body = part.type != HTTP_PART_END;
    *out = part.body;
    return true;
}

bool http_read_whole_body(struct http_reader *reader, size_t max_size, struct buf *out,
                          struct wait wait, struct error *err)
{
    for (size_t room = max_size; reader->in_body;) {
        struct slice piece;
        if (!http_read_body(reader, &piece, wait, err))
            return false;
        if (piece.size > room)
            return fail(err, ERR_LIMIT, "the body is larger than %zu bytes", max_size);
        room -= piece.size;
        buf_append(out, piece.data, piece.size);
    }
    return true;
}
