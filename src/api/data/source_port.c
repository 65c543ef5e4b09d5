/* The bytes that come from a guest's TCP port, which are relayed and never looked at. */
#include "api/data/source.h"
#include "wire/tunnel.h"

enum {
    READ_SIZE = 64 * KIB
};

static bool next(struct feed *feed, size_t *size, struct error *err)
{
    int fd = feed->attachment.fd;
    if (!feed->output_ended) {
        size_t got = 0;
        buf_clear(&feed->scratch);
        uint8_t *room = buf_reserve(&feed->scratch, READ_SIZE);
        if (!io_read_some(fd, room, READ_SIZE, &got, wait_for(0), err))
            return false;
        *size += got;
        if (got) {
            feed->emit_bytes(feed->context, (struct slice){room, got});
            return true;
        }
        if (feed->reset || !tunnel_ended_cleanly(fd))
            return fail(err, ERR_CLOSED, "the connection was cut");
        feed->output_ended = true;
        if (feed->half_close)
            feed_emit(feed, "output_closed", json_object());
    }
    if (feed->half_close && feed->input_failed)
        return fail(err, ERR_CLOSED, "it closed before it had taken all input");
    if (feed->half_close && !feed->input_ended)
        return fail(err, ERR_TIMEOUT, "the input is still open");
    feed->lingers = true;
    feed_close(feed, "backend_closed");
    return true;
}

const struct feed_source port_source = {.activity = "read from the port", .next = next};
