/* What a client may say on a session's WebSocket. */
#pragma once

#include "control/command.h"

enum frame_type {
    FRAME_ATTACH,
    FRAME_INPUT,
    FRAME_CLOSE_STDIN,
    FRAME_SIGNAL,
    FRAME_RESIZE,
    FRAME_HEARTBEAT,
    FRAME_CLOSE,
    FRAME_UNKNOWN,
};

struct frame {
    enum frame_type type;
    int64_t seq;     /* the client's own number, which its answer repeats */
    struct buf data; /* the input, or the token */
    int signal;
    uint16_t cols, rows;
};

#define autoframe __attribute__((cleanup(frame_free)))
void frame_free(struct frame *frame);
/* Fails with ERR_INVALID. `out->type` is set even then; free `out` either way. */
MUST_USE bool frame_parse(struct slice text, struct frame *out, struct error *err);
