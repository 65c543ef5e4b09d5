/* One direction of a WebSocket: frames are read and written afresh, and no message is held whole.
 */
#pragma once

#include "base/error.h"
#include "gateway/proxy/mask.h"

enum {
    FRAME_MAX_HEADER_SIZE = 14,
    FRAME_MAX_CONTROL_SIZE = 125,
};

struct frame {
    bool final;
    uint8_t extension_bits, opcode;
    bool keyed; /* a client's payload is scrambled with `key` */
    uint32_t key;
    uint64_t size;
};

/* Set `from_client`, and leave the rest {0}. */
struct frames {
    bool from_client;
    uint8_t header[FRAME_MAX_HEADER_SIZE];
    size_t header_size;
    bool in_payload, in_message;
    struct frame frame;
    uint64_t left;       /* of its payload */
    uint8_t next_opcode; /* for the next fragment that we write */
    uint8_t control[FRAME_MAX_CONTROL_SIZE];
    struct masker masker;
};

#define autoframes __attribute__((cleanup(frames_free)))
void frames_free(struct frames *frames);

/*
 * Uses all of `input`. `mask` is always NULL or never, and only for a server's frames: then
 * extensions are refused, and a message that comes in fragments may leave in other fragments.
 */
MUST_USE bool frames_relay(struct frames *frames, const struct mask *mask, struct slice input,
                           struct buf *out, struct error *err);
