#include "http/stream.h"

#include "base/io.h"

#include <sys/socket.h>

static bool socket_read(struct stream *stream, void *data, size_t size, size_t *got,
                        struct wait wait, struct error *err)
{
    return io_read_some(stream->fd, data, size, got, wait, err);
}

static bool socket_write(struct stream *stream, struct slice data, size_t *sent, struct wait wait,
                         struct error *err)
{
    ssize_t count = 0;
    while ((count = send(stream->fd, data.data, data.size, MSG_NOSIGNAL)) < 0) {
        if (errno != EAGAIN && errno != EINTR)
            return fail_errno(err, "write");
        if (!wait_to_retry(stream->fd, POLLOUT, wait, err))
            return false;
    }
    *sent = (size_t)count;
    return true;
}

struct stream stream_on_socket(int fd)
{
    static const struct stream_operations operations = {socket_read, socket_write};
    return (struct stream){.op = &operations, .fd = fd};
}

bool stream_write_all(struct stream *stream, struct slice data, int64_t stall_ms, struct wait wait,
                      struct error *err)
{
    for (size_t done = 0, sent = 0; done < data.size; done += sent) {
        struct slice rest = {data.data + done, data.size - done};
        if (!stream->op->write(stream, rest, &sent, wait_within(wait, stall_ms), err))
            return false;
    }
    return true;
}
