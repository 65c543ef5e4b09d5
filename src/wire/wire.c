#include "wire/wire.h"

#include "base/text.h"

enum {
    TYPE_WIDTH = 2,
    TAG_WIDTH = 2,
    NUMBER_WIDTH = 8,
    FIRST_READ_SIZE = 4 * KIB,
};

size_t wire_begin(struct buf *out, uint16_t type)
{
    size_t start = out->size;
    buf_append_be(out, 0, WIRE_SIZE_WIDTH);
    buf_append_be(out, type, TYPE_WIDTH);
    return start;
}

void wire_put_bytes(struct buf *out, uint16_t tag, struct slice value)
{
    buf_append_be(out, tag, TAG_WIDTH);
    buf_append_be(out, value.size, WIRE_SIZE_WIDTH);
    buf_append(out, value.data, value.size);
}

void wire_put_text(struct buf *out, uint16_t tag, const char *text)
{
    if (text)
        wire_put_bytes(out, tag, text_slice(text));
}

void wire_put_number(struct buf *out, uint16_t tag, uint64_t value)
{
    buf_append_be(out, tag, TAG_WIDTH);
    buf_append_be(out, NUMBER_WIDTH, WIRE_SIZE_WIDTH);
    buf_append_be(out, value, NUMBER_WIDTH);
}

void wire_end(struct buf *out, size_t start)
{
    size_t size = out->size - start - WIRE_SIZE_WIDTH;
    for (size_t i = 0; i < WIRE_SIZE_WIDTH; i++)
        out->data[start + i] = (uint8_t)(size >> (8 * (WIRE_SIZE_WIDTH - 1 - i)));
}

void wire_put_empty(struct buf *out, uint16_t type)
{
    wire_end(out, wire_begin(out, type));
}

void wire_put_error(struct buf *out, const struct error *problem)
{
    size_t start = wire_begin(out, WIRE_ERROR);
    wire_put_number(out, TAG_ERROR_KIND, problem->kind);
    wire_put_text(out, TAG_ERROR_TEXT, problem->text);
    wire_end(out, start);
}

bool wire_next(struct reader *fields, struct wire_field *out)
{
    if (!fields->left)
        return false;
    out->tag = (uint16_t)rd_be(fields, TAG_WIDTH);
    out->value = rd_take(fields, rd_be(fields, WIRE_SIZE_WIDTH));
    return !fields->bad;
}

bool wire_parse(struct slice bytes, struct wire_message *out, size_t *used, struct error *err)
{
    struct reader stream = rd_start(bytes);
    uint64_t size = rd_be(&stream, WIRE_SIZE_WIDTH);
    if (size > WIRE_MAX_FRAME)
        return fail(err, ERR_PROTOCOL, "a message is larger than %d bytes", WIRE_MAX_FRAME);
    struct reader frame = rd_start(rd_take(&stream, size));
    *used = 0;
    if (stream.bad)
        return true;

    out->type = (uint16_t)rd_be(&frame, TYPE_WIDTH);
    out->fields = (struct slice){frame.at, frame.left};
    for (struct wire_field field; wire_next(&frame, &field);)
        continue;
    if (frame.bad)
        return fail(err, ERR_PROTOCOL, "a message is malformed");
    *used = WIRE_SIZE_WIDTH + size;
    return true;
}

static bool find(const struct wire_message *message, uint16_t tag, struct slice *out)
{
    struct reader fields = rd_start(message->fields);
    for (struct wire_field field; wire_next(&fields, &field);) {
        if (field.tag == tag) {
            *out = field.value;
            return true;
        }
    }
    *out = (struct slice){0};
    return false;
}

bool wire_has(const struct wire_message *message, uint16_t tag)
{
    struct slice value;
    return find(message, tag, &value);
}

struct slice wire_bytes(const struct wire_message *message, uint16_t tag)
{
    struct slice value;
    find(message, tag, &value);
    return value;
}

uint64_t wire_number(const struct wire_message *message, uint16_t tag)
{
    struct reader value = rd_start(wire_bytes(message, tag));
    return value.left == NUMBER_WIDTH ? rd_be(&value, NUMBER_WIDTH) : 0;
}

bool wire_text(const struct wire_message *message, uint16_t tag, char *out, size_t size)
{
    struct slice value;
    if (!find(message, tag, &value) || value.size >= size || memchr(value.data, 0, value.size))
        return false;
    memcpy(out, value.data, value.size);
    out[value.size] = 0;
    return true;
}

bool wire_expect(const struct wire_message *message, uint16_t type, struct error *err)
{
    if (message->type == type)
        return true;
    if (message->type != WIRE_ERROR)
        return fail(err, ERR_PROTOCOL, "got a message of type %u instead of %u", message->type,
                    type);
    uint64_t kind = wire_number(message, TAG_ERROR_KIND);
    struct slice text = wire_bytes(message, TAG_ERROR_TEXT);
    *err =
        (struct error){.kind = kind && kind < ERR_KIND_COUNT ? (enum error_kind)kind : ERR_SYSTEM};
    text_printable(err->text, sizeof(err->text), text.data, text.size);
    return false;
}

void wire_inbox_free(struct wire_inbox *inbox)
{
    buf_free(&inbox->bytes);
    inbox->start = 0;
}

bool wire_read(int fd, struct wire_inbox *inbox, struct wire_message *out, struct wait wait,
               struct error *err)
{
    struct buf *bytes = &inbox->bytes;
    buf_reserve(bytes, 0);
    for (;;) {
        struct slice unread = {bytes->data + inbox->start, bytes->size - inbox->start};
        size_t used = 0;
        if (!wire_parse(unread, out, &used, err))
            return false;
        inbox->start += used;
        if (used)
            return true;

        buf_consume(bytes, inbox->start);
        inbox->start = 0;
        /* The buffer grows with what really arrives, not with what a frame claims. */
        size_t room = MAX_OF(bytes->capacity - bytes->size - 1, (size_t)FIRST_READ_SIZE);
        size_t got = 0;
        if (!io_read_some(fd, buf_reserve(bytes, room), room, &got, wait, err))
            return false;
        if (!got)
            return fail(err, ERR_CLOSED, "the connection was closed");
        buf_commit(bytes, got);
    }
}

void wire_packet_free(struct wire_packet *packet)
{
    buf_free(&packet->bytes);
    passed_fds_drop(&packet->fds);
}

bool wire_receive(int fd, struct wire_packet *out, struct wait wait, struct error *err)
{
    size_t used = 0;
    passed_fds_drop(&out->fds);
    return io_receive_packet(fd, &out->bytes, WIRE_MAX_PACKET, &out->fds, wait, err) &&
           wire_parse(buf_slice(&out->bytes), &out->message, &used, err) &&
           (used == out->bytes.size || fail(err, ERR_PROTOCOL, "a packet is not one message"));
}

bool wire_call(int fd, const struct buf *request, const struct passed_fds *fds,
               struct wire_packet *reply, struct wait wait, struct error *err)
{
    autopacket struct wire_packet discarded = {0};
    if (!reply)
        reply = &discarded;
    return io_send_packet(fd, buf_slice(request), fds, wait, err) &&
           wire_receive(fd, reply, wait, err) && wire_expect(&reply->message, WIRE_OK, err);
}
