/* Straight-line I/O on non-blocking descriptors. Processes ignore SIGPIPE. */
#pragma once

#include "base/buf.h"
#include "base/wait.h"

enum {
    IO_MAX_PASSED_FDS = 16
};

/* Descriptors that travel with a packet. The receiver owns what is left in here. */
struct passed_fds {
    int fd[IO_MAX_PASSED_FDS];
    size_t count;
};

#define autoclose_passed __attribute__((cleanup(passed_fds_drop)))
void passed_fds_drop(struct passed_fds *fds);

/* Reads at least one byte; `*got` is 0 only at the end of the stream. */
MUST_USE bool io_read_some(int fd, void *data, size_t size, size_t *got, struct wait wait,
                           struct error *err);
/* An early end of the stream is ERR_CLOSED. */
MUST_USE bool io_read_all(int fd, void *data, size_t size, struct wait wait, struct error *err);
MUST_USE bool io_write_all(int fd, const void *data, size_t size, struct wait wait,
                           struct error *err);

/* One packet on a SOCK_SEQPACKET socket. With `fds` NULL, none are sent and any received close. */
MUST_USE bool io_send_packet(int fd, struct slice packet, const struct passed_fds *fds,
                             struct wait wait, struct error *err);
MUST_USE bool io_receive_packet(int fd, struct buf *packet, size_t max_size, struct passed_fds *fds,
                                struct wait wait, struct error *err);

/* Non-blocking Unix sockets of the given type. Listening replaces a stale socket file. */
MUST_USE bool unix_listen(const char *path, int type, int *out, struct error *err);
MUST_USE bool unix_connect(const char *path, int type, int *out, struct error *err);

/*
 * A new descriptor is the lowest that is free, so a high one says that few are left. True if `fd`
 * is in the last 1/`divisor` of those that the process may have.
 */
bool fd_is_among_the_last(int fd, int divisor);
