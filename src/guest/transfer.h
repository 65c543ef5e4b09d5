/* How a worker takes contents from the host, and gives them. */
#pragma once

#include "guest/worker.h"

/* The contents that the host sends. Start from {worker}, and free `frame`. */
struct arrival {
    struct worker *worker;
    struct buf frame;
    uint64_t chunk_left;
    bool ended;
};

/* Reads no further than the frame, since raw bytes may follow. */
MUST_USE bool receive_frame(int fd, struct buf *frame, struct wire_message *out, struct error *err);
/* Asks the host to send. */
MUST_USE bool invite(struct worker *worker, struct error *err);
/* `context` is the arrival. A whole piece, as target_write wants it, unless it is the last. */
MUST_USE bool receive_piece(void *context, struct slice *out, struct error *err);

/*
 * Call it often during long work, in which the host would see nothing move: what waits in the
 * sockets can be minutes of it. `context` is an arrival.
 */
void arrival_say_busy(void *context);

void widen_socket(const struct worker *worker);
void put_chunk_head(struct worker *worker, uint64_t size);
/* `context` is the worker. Small chunks wait in its outbox. */
MUST_USE bool send_chunk(void *context, struct slice data, struct error *err);
