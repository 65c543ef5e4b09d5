#include "gateway/control.h"

#include "base/file.h"
#include "gateway/gateway.h"
#include "wire/wire.h"

#include <string.h>
#include <sys/mman.h>

enum {
    PROTOCOL_VERSION = 1,
    REQUEST_TIMEOUT_MS = 5000,
};

enum {
    GATEWAY_CONFIGURE = 16,
    GATEWAY_COUNT,             /* gives ACTIVE to BYTES_FORWARDED */
    GATEWAY_CONFIGURE_BOUNDED, /* as CONFIGURE, from which an older gateway would skip the bounds */
};

/* The first descriptor holds the document, which is too large for a packet. */
enum {
    TAG_DOCUMENT_SIZE = 16,
    TAG_DIALLER_INDEX,
    TAG_ROOTS_INDEX,
    TAG_ACTIVE,
    TAG_TOTAL,
    TAG_DENIED,
    TAG_BYTES_FORWARDED,
};

static void put_fd(struct buf *request, struct passed_fds *fds, uint16_t tag, int fd)
{
    if (fd < 0)
        return;
    wire_put_number(request, tag, fds->count);
    fds->fd[fds->count++] = fd;
}

static int fd_under(const struct wire_packet *request, uint16_t tag)
{
    uint64_t index = wire_number(&request->message, tag);
    return index && index < request->fds.count ? request->fds.fd[index] : -1;
}

static bool send_document(int control, uint16_t type, struct slice document, int dialler, int roots,
                          struct wait wait, struct error *err)
{
    autoclose int file = memfd_create("configuration", MFD_CLOEXEC);
    if (file < 0)
        return fail_errno(err, "make a file for the gateway's configuration");
    struct passed_fds fds = {{file}, 1};
    autobuf struct buf request = {0};
    size_t start = wire_begin(&request, type);
    wire_put_number(&request, TAG_VERSION, PROTOCOL_VERSION);
    wire_put_number(&request, TAG_DOCUMENT_SIZE, document.size);
    put_fd(&request, &fds, TAG_DIALLER_INDEX, dialler);
    put_fd(&request, &fds, TAG_ROOTS_INDEX, roots);
    wire_end(&request, start);
    return (file_write_at(file, document.data, document.size, 0, err) &&
            wire_call(control, &request, &fds, NULL, wait, err)) ||
           fail_wrap(err, "configure the gateway");
}

bool gateway_configure(int control, struct slice document, int dialler, int roots, struct wait wait,
                       struct error *err)
{
    return send_document(control, GATEWAY_CONFIGURE, document, dialler, roots, wait, err);
}

bool gateway_configure_bounded(int control, struct slice document, int dialler, int roots,
                               struct wait wait, struct error *err)
{
    return send_document(control, GATEWAY_CONFIGURE_BOUNDED, document, dialler, roots, wait, err);
}

/* The gateway reads what its guest sends, so it is not trusted either. */
static uint64_t count_under(const struct wire_packet *reply, uint16_t tag)
{
    uint64_t count = wire_number(&reply->message, tag);
    return MIN_OF(count, (uint64_t)INT64_MAX);
}

bool gateway_count(int control, struct gateway_counts *out, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    size_t start = wire_begin(&request, GATEWAY_COUNT);
    wire_put_number(&request, TAG_VERSION, PROTOCOL_VERSION);
    wire_end(&request, start);
    autopacket struct wire_packet reply = {0};
    if (!wire_call(control, &request, NULL, &reply, wait, err))
        return false;
    *out = (struct gateway_counts){.active = count_under(&reply, TAG_ACTIVE),
                                   .total = count_under(&reply, TAG_TOTAL),
                                   .denied = count_under(&reply, TAG_DENIED),
                                   .bytes_forwarded = count_under(&reply, TAG_BYTES_FORWARDED)};
    return true;
}

static void put_counts(struct buf *reply, struct gateway_counts counts)
{
    size_t start = wire_begin(reply, WIRE_OK);
    wire_put_number(reply, TAG_ACTIVE, counts.active);
    wire_put_number(reply, TAG_TOTAL, counts.total);
    wire_put_number(reply, TAG_DENIED, counts.denied);
    wire_put_number(reply, TAG_BYTES_FORWARDED, counts.bytes_forwarded);
    wire_end(reply, start);
}

static bool configure(struct gateway *gateway, const struct wire_packet *request, struct error *err)
{
    uint16_t type = request->message.type;
    if ((type != GATEWAY_CONFIGURE && type != GATEWAY_CONFIGURE_BOUNDED) || !request->fds.count)
        return fail(err, ERR_UNSUPPORTED, "the gateway does not know this request");
    uint64_t size = wire_number(&request->message, TAG_DOCUMENT_SIZE);
    if (size > CONFIG_MAX_SIZE)
        return fail(err, ERR_LIMIT, "the policy and its secrets exceed %d bytes", CONFIG_MAX_SIZE);
    autofree uint8_t *document = must_alloc(size);
    autoconfig struct config *previous = gateway_config(gateway);
    struct config *config = NULL;
    bool parsed = file_read_at(request->fds.fd[0], document, size, 0, err) &&
                  config_parse((struct slice){document, size}, fd_under(request, TAG_DIALLER_INDEX),
                               fd_under(request, TAG_ROOTS_INDEX), previous, &config, err);
    explicit_bzero(document, size);
    return parsed && connections_reconfigure(gateway, config, err);
}

void control_serve(struct gateway *gateway, int client)
{
    autopacket struct wire_packet request = {0};
    autobuf struct buf reply = {0};
    struct error err;
    if (!wire_receive(client, &request, wait_for(REQUEST_TIMEOUT_MS), &err))
        return;
    if (request.message.type == GATEWAY_COUNT)
        put_counts(&reply, connections_count(gateway));
    else if (configure(gateway, &request, &err))
        wire_put_empty(&reply, WIRE_OK);
    else
        wire_put_error(&reply, &err);
    IGNORE(io_send_packet(client, buf_slice(&reply), NULL, wait_for(REQUEST_TIMEOUT_MS), &err));
}
