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
    GATEWAY_CONFIGURE = 16
};

/* The first descriptor holds the document, which is too large for a packet. */
enum {
    TAG_DOCUMENT_SIZE = 16,
    TAG_DIALLER_INDEX,
    TAG_ROOTS_INDEX,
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

bool gateway_configure(int control, struct slice document, int dialler, int roots, struct wait wait,
                       struct error *err)
{
    autoclose int file = memfd_create("configuration", MFD_CLOEXEC);
    if (file < 0)
        return fail_errno(err, "make a file for the gateway's configuration");
    struct passed_fds fds = {{file}, 1};
    autobuf struct buf request = {0};
    size_t start = wire_begin(&request, GATEWAY_CONFIGURE);
    wire_put_number(&request, TAG_VERSION, PROTOCOL_VERSION);
    wire_put_number(&request, TAG_DOCUMENT_SIZE, document.size);
    put_fd(&request, &fds, TAG_DIALLER_INDEX, dialler);
    put_fd(&request, &fds, TAG_ROOTS_INDEX, roots);
    wire_end(&request, start);
    return (file_write_at(file, document.data, document.size, 0, err) &&
            wire_call(control, &request, &fds, NULL, wait, err)) ||
           fail_wrap(err, "configure the gateway");
}

static bool configure(struct gateway *gateway, const struct wire_packet *request, struct error *err)
{
    if (request->message.type != GATEWAY_CONFIGURE || !request->fds.count)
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
    if (configure(gateway, &request, &err))
        wire_put_empty(&reply, WIRE_OK);
    else
        wire_put_error(&reply, &err);
    IGNORE(io_send_packet(client, buf_slice(&reply), NULL, wait_for(REQUEST_TIMEOUT_MS), &err));
}
