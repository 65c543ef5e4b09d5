/* However a server's frames are split, a real client must read the same messages, all masked. */
#include "fuzz.h"

#include "base/text.h"
#include "gateway/proxy/frames.h"

#include <wslay/wslay.h>

#define SECRET "s3cr3t/t0k3n"

static ssize_t supply(uint8_t *data, size_t room, int flags, void *context)
{
    (void)flags;
    struct slice *rest = context;
    size_t size = MIN_OF(room, rest->size);
    if (!size)
        return -1;
    memcpy(data, rest->data, size);
    *rest = (struct slice){rest->data + size, rest->size - size};
    return (ssize_t)size;
}

/* Appends each whole message and control frame, as wslay reads them, masked if `mask` is given. */
static void transcribe(struct slice bytes, const struct mask *mask, struct buf *out)
{
    wslay_frame_context_ptr context = NULL;
    wslay_frame_context_init(&context, &(struct wslay_frame_callbacks){.recv_callback = supply},
                             &bytes);
    autobuf struct buf message = {0}, control = {0};
    struct wslay_frame_iocb frame;
    uint8_t opcode = 0;
    for (uint64_t seen = 0; wslay_frame_recv(context, &frame) >= 0;) {
        struct buf *text = wslay_is_ctrl_frame(frame.opcode) ? &control : &message;
        if (text == &message && frame.opcode)
            opcode = frame.opcode;
        buf_append(text, frame.data, frame.data_length);
        seen = seen + frame.data_length < frame.payload_length ? seen + frame.data_length : 0;
        if (seen || !frame.fin || (!frame.data_length && frame.payload_length))
            continue;
        if (mask)
            mask_in_place(mask, text->data, text->size);
        buf_printf(out, "%d %zu ", text == &message ? opcode : frame.opcode, text->size);
        buf_append(out, text->data, text->size);
        buf_clear(text);
    }
    wslay_frame_context_free(context);
}

static bool relay(struct frames start, const struct mask *mask, struct slice input, size_t step,
                  struct buf *out)
{
    autoframes struct frames frames = start;
    struct error err = {0};
    for (size_t at = 0; at < input.size; at += step)
        if (!frames_relay(&frames, mask,
                          (struct slice){input.data + at, MIN_OF(step, input.size - at)}, out,
                          &err))
            return false;
    return true;
}

static void expect_same(const struct buf *a, const struct buf *b)
{
    if (a->size != b->size || memcmp(buf_text(a), buf_text(b), a->size) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {data, size};
    automask struct mask *mask = mask_new();
    mask_add(mask, text_slice(SECRET));
    autobuf struct buf whole = {0}, piecemeal = {0}, plain = {0}, expected = {0};
    relay((struct frames){.from_client = true}, NULL, input, size, &whole);
    relay((struct frames){.from_client = true}, NULL, input, 1, &piecemeal);
    expect_same(&whole, &piecemeal);

    bool sound = relay((struct frames){0}, NULL, input, size, &plain);
    transcribe(buf_slice(&plain), mask, &expected);
    const size_t steps[] = {1, 7, size};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        autobuf struct buf masked = {0}, found = {0};
        if (relay((struct frames){0}, mask, input, steps[i], &masked) && sound) {
            transcribe(buf_slice(&masked), NULL, &found);
            expect_same(&expected, &found);
        }
    }
    return 0;
}
