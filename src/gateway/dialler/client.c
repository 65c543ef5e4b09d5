#include "gateway/dialler/dialler.h"
#include "gateway/dialler/protocol.h"
#include "gateway/dialler/tcp.h"

#include <string.h>

struct request {
    uint16_t type;
    const char *host;
    uint16_t port;
    const struct ranges *ranges;
};

static void put_request(struct buf *out, const struct request *request)
{
    size_t start = wire_begin(out, request->type);
    wire_put_number(out, TAG_VERSION, DIALLER_VERSION);
    wire_put_text(out, TAG_HOST, request->host);
    wire_put_number(out, TAG_PORT, request->port);
    if (request->type == DIALLER_CONNECT)
        wire_put_number(out, TAG_EARLY, true);
    for (size_t i = 0; request->ranges && i < request->ranges->count; i++) {
        char text[CIDR_TEXT_SIZE];
        cidr_format(text, &request->ranges->item[i]);
        wire_put_text(out, TAG_RANGE, text);
    }
    wire_end(out, start);
}

static bool call(int channel, const struct request *request, struct wire_packet *reply,
                 struct wait wait, struct error *err)
{
    if (channel < 0)
        return fail(err, ERR_PRECONDITION, "there is no dialler");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(err, "create a socket");
    autoclose int ours = ends[0];
    autoclose_passed struct passed_fds theirs = {{ends[1]}, 1};

    autobuf struct buf packet = {0};
    put_request(&packet, request);
    bool sent = io_send_packet(channel, buf_slice(&packet), &theirs, wait, err);
    passed_fds_drop(&theirs);
    if (sent && wire_receive(ours, reply, wait, err))
        return wire_expect(&reply->message, WIRE_OK, err);
    if (err->kind == ERR_TIMEOUT && request->host)
        return fail_wrap(err, "%s %s", request->type == DIALLER_RESOLVE ? "resolve" : "connect to",
                         request->host);
    return fail_wrap(err, "ask the dialler");
}

static bool call_for_fd(int channel, const struct request *request, int *out, struct wait wait,
                        struct error *err)
{
    autopacket struct wire_packet reply = {0};
    if (!call(channel, request, &reply, wait, err))
        return false;
    if (reply.fds.count != 1)
        return fail(err, ERR_PROTOCOL, "the dialler sent no socket");
    *out = fd_move(&reply.fds.fd[0]);
    return true;
}

bool dialler_open_channel(int server, const struct ranges *ranges, int *channel, struct wait wait,
                          struct error *err)
{
    return call_for_fd(server, &(struct request){DIALLER_OPEN_CHANNEL, .ranges = ranges}, channel,
                       wait, err);
}

bool dialler_connect(int channel, const char *host, uint16_t port, int *out, struct wait wait,
                     struct error *err)
{
    autoclose int fd = -1;
    if (!call_for_fd(channel, &(struct request){DIALLER_CONNECT, host, port}, &fd, wait, err) ||
        !tcp_await(fd, port, wait, err))
        return false;
    *out = fd_move(&fd);
    return true;
}

bool dialler_resolve(int channel, const char *name, struct resolution *out, struct wait wait,
                     struct error *err)
{
    autopacket struct wire_packet reply = {0};
    if (!call(channel, &(struct request){DIALLER_RESOLVE, name}, &reply, wait, err))
        return false;
    *out = (struct resolution){.ttl_s = (uint32_t)wire_number(&reply.message, TAG_TTL)};
    struct reader fields = rd_start(reply.message.fields);
    for (struct wire_field field; out->count < DIALLER_MAX_ADDRESSES && wire_next(&fields, &field);)
        if (field.tag == TAG_ADDRESS && field.value.size == sizeof(struct address))
            memcpy(&out->address[out->count++], field.value.data, field.value.size);
    return true;
}
