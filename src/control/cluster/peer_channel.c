#include "control/cluster/peer_channel.h"

enum {
    RECORD_SIZE = 16 * KIB /* the most that one read of TLS gives */
};

void peer_channel_free(struct peer_channel *channel)
{
    tls_drop(&channel->tls);
    wire_inbox_free(&channel->inbox);
    buf_free(&channel->outbox);
}

static struct stream stream_of(struct peer_channel *channel)
{
    return channel->tls ? *tls_stream(channel->tls) : stream_on_socket(channel->fd);
}

bool peer_receive_frame(struct peer_channel *channel, struct wire_message *out, struct wait wait,
                        struct error *err)
{
    struct stream stream = stream_of(channel);
    struct wire_inbox *inbox = &channel->inbox;
    struct buf *bytes = &inbox->bytes;
    buf_reserve(bytes, 0);
    for (;;) {
        size_t used = 0, got = 0;
        if (!wire_parse((struct slice){bytes->data + inbox->start, bytes->size - inbox->start}, out,
                        &used, err))
            return false;
        inbox->start += used;
        if (used)
            return true;
        if (inbox->start)
            buf_consume(bytes, inbox->start);
        inbox->start = 0;
        if (!stream.op->read(&stream, buf_reserve(bytes, RECORD_SIZE), RECORD_SIZE, &got, wait,
                             err))
            return false;
        if (!got)
            return fail(err, ERR_CLOSED, "the connection was closed");
        buf_commit(bytes, got);
    }
}

bool peer_flush(struct peer_channel *channel, struct wait wait, struct error *err)
{
    struct stream stream = stream_of(channel);
    struct buf *outbox = &channel->outbox;
    for (size_t sent = 0; channel->sent < outbox->size; channel->sent += sent) {
        struct slice rest = {outbox->data + channel->sent, outbox->size - channel->sent};
        if (!stream.op->write(&stream, rest, &sent, wait, err))
            return false;
    }
    buf_clear(outbox);
    channel->sent = 0;
    return true;
}

bool peer_start_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *err)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PEER_THREAD_STACK_SIZE);
    int problem = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    errno = problem;
    return !problem || fail_errno(err, "start a thread");
}
