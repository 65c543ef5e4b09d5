/* A connection's bytes in both directions, whether they travel bare or inside TLS. */
#pragma once

#include "base/buf.h"
#include "base/wait.h"

struct stream;

/*
 * Each moves at least one byte, or reads 0 at the end of the stream. With wait_for(0) they poll,
 * failing with ERR_TIMEOUT; only after that does `fd` tell when to try again.
 */
struct stream_operations {
    bool (*read)(struct stream *stream, void *data, size_t size, size_t *got, struct wait wait,
                 struct error *err);
    bool (*write)(struct stream *stream, struct slice data, size_t *sent, struct wait wait,
                  struct error *err);
};

struct stream {
    const struct stream_operations *op;
    int fd; /* borrowed */
    void *context;
};

/* On a non-blocking socket. */
struct stream stream_on_socket(int fd);
/* Fails once `wait` ends, or when the peer has taken nothing for `stall_ms`. */
MUST_USE bool stream_write_all(struct stream *stream, struct slice data, int64_t stall_ms,
                               struct wait wait, struct error *err);
