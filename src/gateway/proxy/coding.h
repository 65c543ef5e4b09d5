/* Undoes a content coding a piece at a time, so that no input can ask for much memory. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum {
    /* In one process. Each br or zstd decoder may need a window of 16 MiB; gzip needs 32 KiB. */
    CODING_MAX_LARGE_DECODERS = 4,
};

struct decoder;

/* For gzip, x-gzip, deflate, br or zstd, in any case. Otherwise ERR_UNSUPPORTED, or ERR_LIMIT. */
MUST_USE bool decoder_new(struct slice coding, struct decoder **out, struct error *err);
void decoder_free(struct decoder *decoder);

/*
 * Takes from the front of `*input`, which may be empty, and appends at most `room` bytes to `out`.
 * If it appends fewer, it has used all of the input.
 */
MUST_USE bool decoder_run(struct decoder *decoder, struct slice *input, size_t room,
                          struct buf *out, struct error *err);
/* Whether the input may end here. */
bool decoder_at_end(const struct decoder *decoder);
