#include "guest/sink.h"

static void discard(struct watch *sink, uint32_t events)
{
    (void)events;
    static uint8_t unwanted[64 * KIB];
    ssize_t got = read(sink->fd, unwanted, sizeof(unwanted));
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        watch_close(sink);
        free(sink);
    }
}

void sink_take(struct watch *from)
{
    if (from->fd < 0)
        return;
    watch_set(from, 0);
    struct watch *sink = must_alloc(sizeof(*sink));
    *sink = (struct watch){fd_move(&from->fd), discard};
    watch_set(sink, EPOLLIN);
}
