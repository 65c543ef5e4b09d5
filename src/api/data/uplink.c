#include "api/data/uplink.h"

#include "http/stream.h"
#include "wire/tunnel.h"

#include <sys/socket.h>

enum {
    FINISH_WAIT_MS = 60 * 1000
};

void uplink_free(struct uplink *uplink)
{
    buf_free(&uplink->waiting);
}

bool uplink_busy(const struct uplink *uplink)
{
    return uplink->waiting.size > 0;
}

void uplink_add(struct uplink *uplink, struct slice bytes)
{
    buf_append(&uplink->waiting, bytes.data, bytes.size);
}

void uplink_send(struct uplink *uplink, struct feed *feed)
{
    if (!uplink_busy(uplink) || feed->state != FEED_FOLLOWING)
        return;
    struct stream port = stream_on_socket(feed->attachment.fd);
    struct error err = {0};
    size_t sent = 0;
    if (port.op->write(&port, buf_slice(&uplink->waiting), &sent, wait_for(0), &err)) {
        buf_consume(&uplink->waiting, sent);
    } else if (err.kind != ERR_TIMEOUT || err.sys) {
        /* What the port said before it broke is still to be read. */
        buf_clear(&uplink->waiting);
        feed->input_failed = feed->more = true;
        feed->reset |= err.sys == ECONNRESET;
    }
}

void uplink_end(struct feed *feed)
{
    shutdown(feed->attachment.fd, SHUT_WR);
    feed->input_ended = feed->more = true;
}

void uplink_finish(struct uplink *uplink, struct feed *feed, int cancel_fd)
{
    struct wait wait = wait_within(wait_until_canceled(cancel_fd), FINISH_WAIT_MS);
    struct error ignored = {0};
    int fd = feed->attachment.fd;
    if (io_write_all(fd, uplink->waiting.data, uplink->waiting.size, wait, &ignored))
        tunnel_finish(fd, wait);
}
