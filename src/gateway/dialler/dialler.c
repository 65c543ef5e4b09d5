/* A thread for each channel and for each call that waits, so that none holds up another. */
#include "gateway/dialler/dialler.h"

#include "base/log.h"
#include "base/text.h"
#include "gateway/dialler/interfaces.h"
#include "gateway/dialler/protocol.h"
#include "gateway/dialler/reach.h"
#include "gateway/dialler/tcp.h"
#include "gateway/thread.h"

#include <sys/select.h> /* ares.h needs it first */

#include <ares.h>

enum {
    CALL_TIMEOUT_MS = 30000
};

/* A bounded number of threads. */
struct tally {
    pthread_mutex_t lock;
    pthread_cond_t fell;
    size_t count;
};

#define TALLY_START                                                                                \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER                                        \
    }

struct dialler {
    const struct dialler_options *options;
    struct tally channels, calls;
};

struct channel {
    struct dialler *dialler;
    int fd;
    struct tally calls;
    struct ranges ranges;
};

struct call {
    struct channel *channel;
    struct wire_packet request;
};

static bool tally_add(struct tally *tally, size_t limit)
{
    HOLD(&tally->lock);
    if (tally->count == limit)
        return false;
    tally->count++;
    return true;
}

static void tally_remove(struct tally *tally)
{
    HOLD(&tally->lock);
    tally->count--;
    pthread_cond_signal(&tally->fell);
}

static void tally_await_fewer(struct tally *tally, size_t limit)
{
    HOLD(&tally->lock);
    while (tally->count >= limit)
        pthread_cond_wait(&tally->fell, &tally->lock);
}

/* Never waits: a new socket has room for one packet. */
static void send_reply(const struct wire_packet *request, const struct buf *reply, int fd)
{
    struct error ignored;
    IGNORE(io_send_packet(request->fds.fd[0], buf_slice(reply), &(struct passed_fds){{fd}, fd >= 0},
                          wait_for(0), &ignored));
}

static void send_error(const struct wire_packet *request, const struct error *err)
{
    autobuf struct buf reply = {0};
    wire_put_error(&reply, err);
    send_reply(request, &reply, -1);
}

static bool answer(const struct channel *channel, const struct wire_packet *request,
                   struct error *err)
{
    const struct dialler_options *options = channel->dialler->options;
    const struct wire_message *message = &request->message;
    struct wait wait = wait_within(wait_until_canceled(request->fds.fd[0]), CALL_TIMEOUT_MS);
    uint64_t port = wire_number(message, TAG_PORT);
    struct host host;
    if (message->type != DIALLER_RESOLVE && message->type != DIALLER_CONNECT)
        return fail(err, ERR_UNSUPPORTED, "the dialler does not know this request");
    if (!host_parse(wire_bytes(message, TAG_HOST), &host) || port > UINT16_MAX)
        return fail(err, ERR_INVALID, "the host or port is malformed");

    struct resolution found = {0};
    autoclose int socket = -1;
    if (message->type == DIALLER_RESOLVE
            ? !reach_resolve(options, &channel->ranges, &host, &found, wait, err)
            : !reach_connect(options, &channel->ranges, &host, (uint16_t)port, &socket, wait, err))
        return false;
    if (socket >= 0 && !wire_number(message, TAG_EARLY) &&
        !tcp_await(socket, (uint16_t)port, wait, err))
        return false;
    autobuf struct buf reply = {0};
    size_t start = wire_begin(&reply, WIRE_OK);
    wire_put_number(&reply, TAG_TTL, found.ttl_s);
    for (size_t i = 0; i < found.count; i++)
        wire_put_bytes(&reply, TAG_ADDRESS,
                       (struct slice){found.address[i].byte, sizeof(struct address)});
    wire_end(&reply, start);
    send_reply(request, &reply, socket);
    return true;
}

static void serve_request(const struct channel *channel, const struct wire_packet *request)
{
    struct error err;
    if (!answer(channel, request, &err))
        send_error(request, &err);
}

static bool may_wait(const struct channel *channel, const struct wire_message *request)
{
    return request->type != DIALLER_CONNECT || !wire_number(request, TAG_EARLY) ||
           channel->dialler->options->proxy_port;
}

static void call_end(struct call *call)
{
    struct channel *channel = call->channel;
    wire_packet_free(&call->request);
    free(call);
    tally_remove(&channel->dialler->calls);
    tally_remove(&channel->calls);
}

static void serve_call(void *argument)
{
    struct call *call = argument;
    serve_request(call->channel, &call->request);
    call_end(call);
}

/* Takes the request's contents, unless the dialler is full. */
static void start_call(struct channel *channel, struct wire_packet *request)
{
    struct error err;
    if (!tally_add(&channel->dialler->calls, DIALLER_MAX_CALLS)) {
        error_set(&err, ERR_LIMIT, "the host has %d dials under way", DIALLER_MAX_CALLS);
        send_error(request, &err);
        return;
    }
    tally_add(&channel->calls, DIALLER_MAX_CALLS_PER_CHANNEL);
    struct call *call = must_alloc(sizeof(*call));
    *call = (struct call){channel, *request};
    *request = (struct wire_packet){0};
    if (!thread_start(serve_call, call, &err)) {
        send_error(&call->request, &err);
        call_end(call);
    }
}

/* False once the peer has gone, or has broken the protocol. */
static bool receive(int fd, struct wire_packet *request)
{
    struct error err;
    while (!wire_receive(fd, request, wait_until_canceled(-1), &err))
        if (err.kind != ERR_LIMIT) /* we may be short of descriptors, which will pass */
            return false;
    return request->fds.count == 1;
}

static void serve_channel(void *argument)
{
    struct channel *channel = argument;
    for (;;) {
        /* Past its share, a gateway waits for its own calls. */
        tally_await_fewer(&channel->calls, DIALLER_MAX_CALLS_PER_CHANNEL);
        autopacket struct wire_packet request = {0};
        if (!receive(channel->fd, &request))
            break;
        if (may_wait(channel, &request.message))
            start_call(channel, &request);
        else
            serve_request(channel, &request);
    }
    close(channel->fd);
    tally_await_fewer(&channel->calls, 1);
    struct tally *channels = &channel->dialler->channels;
    free(channel);
    tally_remove(channels);
}

static bool read_ranges(const struct wire_message *message, struct ranges *out, struct error *err)
{
    struct reader fields = rd_start(message->fields);
    for (struct wire_field field; wire_next(&fields, &field);) {
        if (field.tag != TAG_RANGE)
            continue;
        autofree char *text = must_strndup((const char *)field.value.data, field.value.size);
        if (!ranges_add(out, text, err))
            return false;
    }
    return true;
}

static bool open_channel(struct dialler *dialler, const struct wire_packet *request,
                         struct error *err)
{
    if (request->message.type != DIALLER_OPEN_CHANNEL)
        return fail(err, ERR_UNSUPPORTED, "the dialler does not know this request");
    struct ranges ranges = {0};
    if (!read_ranges(&request->message, &ranges, err))
        return false;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(err, "create a channel");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    if (!tally_add(&dialler->channels, DIALLER_MAX_CHANNELS))
        return fail(err, ERR_LIMIT, "the dialler already has %d channels", DIALLER_MAX_CHANNELS);
    struct channel *channel = must_alloc(sizeof(*channel));
    *channel = (struct channel){dialler, ours, TALLY_START, ranges};
    if (!thread_start(serve_channel, channel, err)) {
        free(channel);
        tally_remove(&dialler->channels);
        return false;
    }
    fd_move(&ours);
    autobuf struct buf reply = {0};
    wire_put_empty(&reply, WIRE_OK);
    send_reply(request, &reply, theirs);
    return true;
}

int dialler_run(const struct dialler_options *options, int server)
{
    threads_prepare();
    interfaces_watch();
    int status = ares_library_init(ARES_LIB_INIT_ALL);
    if (status != ARES_SUCCESS) {
        log_error("dialler: %s", ares_strerror(status));
        return EXIT_FAILURE;
    }
    struct dialler dialler = {options, TALLY_START, TALLY_START};
    for (;;) {
        autopacket struct wire_packet request = {0};
        struct error err;
        if (!receive(server, &request))
            break;
        if (!open_channel(&dialler, &request, &err))
            send_error(&request, &err);
    }
    tally_await_fewer(&dialler.channels, 1);
    ares_library_cleanup();
    return EXIT_SUCCESS;
}
