#include "gateway/proxy/frames.h"

#include "base/reader.h"

#include <string.h>

enum {
    FINAL_BIT = 0x80,
    EXTENSION_BITS = 0x70,
    OPCODE_BITS = 0x0f,
    KEYED_BIT = 0x80,
    SIZE_BITS = 0x7f,
    SIZE_IN_TWO_BYTES = 126,
    SIZE_IN_EIGHT_BYTES = 127,

    OPCODE_CONTINUATION = 0,
    OPCODE_BINARY = 2,
    OPCODE_CLOSE = 8,
    OPCODE_PONG = 10,
};

void frames_free(struct frames *frames)
{
    masker_free(&frames->masker);
}

/* False if more bytes are needed. */
static bool read_header(struct slice bytes, struct frame *out)
{
    struct reader reader = rd_start(bytes);
    uint8_t first = (uint8_t)rd_be(&reader, 1), second = (uint8_t)rd_be(&reader, 1);
    *out = (struct frame){.final = first & FINAL_BIT,
                          .extension_bits = first & EXTENSION_BITS,
                          .opcode = first & OPCODE_BITS,
                          .keyed = second & KEYED_BIT,
                          .size = second & SIZE_BITS};
    if (out->size >= SIZE_IN_TWO_BYTES)
        out->size = rd_be(&reader, out->size == SIZE_IN_TWO_BYTES ? 2 : 8);
    if (out->keyed)
        out->key = (uint32_t)rd_be(&reader, sizeof(out->key));
    return !reader.bad;
}

static void put_header(struct buf *out, struct frame frame)
{
    size_t width = frame.size < SIZE_IN_TWO_BYTES ? 0 : frame.size <= UINT16_MAX ? 2 : 8;
    uint64_t size_bits = !width ? frame.size : width == 2 ? SIZE_IN_TWO_BYTES : SIZE_IN_EIGHT_BYTES;
    buf_append_be(out, (frame.final ? FINAL_BIT : 0) | frame.extension_bits | frame.opcode, 1);
    buf_append_be(out, (frame.keyed ? KEYED_BIT : 0) | size_bits, 1);
    buf_append_be(out, frame.size, width);
    if (frame.keyed)
        buf_append_be(out, frame.key, sizeof(frame.key));
}

static bool is_control(const struct frame *frame)
{
    return frame->opcode >= OPCODE_CLOSE;
}

static bool check_frame(const struct frames *frames, bool masked, struct error *err)
{
    const struct frame *frame = &frames->frame;
    if (frame->extension_bits && masked)
        return fail(err, ERR_UNSUPPORTED,
                    "a WebSocket frame is compressed, so secrets in it could not be masked");
    bool sound =
        is_control(frame)
            ? frame->opcode <= OPCODE_PONG && frame->final && frame->size <= FRAME_MAX_CONTROL_SIZE
            : frame->opcode <= OPCODE_BINARY && frame->size <= INT64_MAX &&
                  (frame->opcode == OPCODE_CONTINUATION) == frames->in_message;
    return (sound && frame->keyed == frames->from_client) ||
           fail(err, ERR_PROTOCOL, "a WebSocket frame is malformed");
}

static void put_fragment_header(struct frames *frames, bool final, uint64_t size, struct buf *out)
{
    put_header(out, (struct frame){.final = final, .opcode = frames->next_opcode, .size = size});
    frames->next_opcode = OPCODE_CONTINUATION;
}

static void begin_payload(struct frames *frames, const struct mask *mask, struct buf *out)
{
    const struct frame *frame = &frames->frame;
    frames->in_payload = true;
    frames->left = frame->size;
    if (!is_control(frame)) {
        if (!frames->in_message)
            frames->next_opcode = frame->opcode;
        frames->in_message = !frame->final;
    }
    /* Nothing is held back past a message's end, so the size of its last frame is known now. */
    if (!mask || is_control(frame))
        put_header(out, *frame);
    else if (frame->final)
        put_fragment_header(frames, true, frames->masker.held.size + frame->size, out);
}

static void take_payload(struct frames *frames, const struct mask *mask, struct slice piece,
                         struct buf *out)
{
    if (!mask) {
        buf_append(out, piece.data, piece.size);
    } else if (is_control(&frames->frame)) {
        memcpy(frames->control + (frames->frame.size - frames->left), piece.data, piece.size);
    } else if (frames->frame.final) {
        masker_push(&frames->masker, mask, piece, out);
    } else {
        autobuf struct buf released = {0};
        masker_push(&frames->masker, mask, piece, &released);
        if (released.size)
            put_fragment_header(frames, false, released.size, out);
        buf_append(out, released.data, released.size);
    }
    frames->left -= piece.size;
}

static void end_payload(struct frames *frames, const struct mask *mask, struct buf *out)
{
    frames->in_payload = false;
    frames->header_size = 0;
    if (mask && is_control(&frames->frame)) {
        mask_in_place(mask, frames->control, frames->frame.size);
        buf_append(out, frames->control, frames->frame.size);
    } else if (mask && frames->frame.final) {
        masker_finish(&frames->masker, mask, out);
    }
}

bool frames_relay(struct frames *frames, const struct mask *mask, struct slice input,
                  struct buf *out, struct error *err)
{
    for (struct reader reader = rd_start(input); reader.left;) {
        if (frames->in_payload) {
            take_payload(frames, mask, rd_take(&reader, MIN_OF(reader.left, frames->left)), out);
        } else {
            frames->header[frames->header_size++] = (uint8_t)rd_be(&reader, 1);
            if (!read_header((struct slice){frames->header, frames->header_size}, &frames->frame))
                continue;
            if (!check_frame(frames, mask != NULL, err))
                return false;
            begin_payload(frames, mask, out);
        }
        if (!frames->left)
            end_payload(frames, mask, out);
    }
    return true;
}
