#include "node/warden/warden_client.h"

#include <sys/socket.h>

/* A warden gives up by itself at its own limit, and this leaves it the time to say so. */
enum {
    REPLY_GRACE_MS = 5000
};

bool warden_start(int tether, const struct vm_files *files, bool exact_holes, struct wait wait,
                  struct error *err)
{
    autobuf struct buf request = {0};
    struct passed_fds fds = {0};
    size_t frame = wire_begin(&request, WARDEN_START);
    vm_files_put(&request, files, &fds);
    wire_put_number(&request, TAG_EXACT_HOLES, exact_holes);
    wire_end(&request, frame);

    /* A jail that could not be built has sent its reason and gone, so read even if this fails. */
    if (!io_send_packet(tether, buf_slice(&request), &fds, wait, err) && err->kind != ERR_CLOSED)
        return false;
    autopacket struct wire_packet reply = {0};
    wait = wait_within(wait, WARDEN_TRANSFER_TIMEOUT_MS + REPLY_GRACE_MS);
    /* If it left our request unread, the kernel reports a reset once, ahead of the reason. */
    return (wire_receive(tether, &reply, wait, err) ||
            (err->sys == ECONNRESET && wire_receive(tether, &reply, wait, err))) &&
           wire_expect(&reply.message, WIRE_OK, err);
}

static bool call(const char *socket_path, enum warden_request type, const struct vm_files *files,
                 struct wire_packet *reply, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    struct passed_fds fds = {0};
    size_t frame = wire_begin(&request, type);
    if (files)
        vm_files_put(&request, files, &fds);
    wire_end(&request, frame);

    autoclose int warden = -1;
    if (unix_connect(socket_path, SOCK_SEQPACKET, &warden, err))
        return wire_call(warden, &request, &fds, reply, wait, err);
    return (err->kind == ERR_CLOSED || err->sys == ENOENT) &&
           fail(err, ERR_CLOSED, "the VM is not running");
}

static struct wait call_limit(void)
{
    return wait_for(WARDEN_CALL_TIMEOUT_MS + REPLY_GRACE_MS);
}

bool warden_tell(const char *socket_path, enum warden_request request, struct error *err)
{
    return call(socket_path, request, NULL, NULL, call_limit(), err);
}

bool warden_is_paused(const char *socket_path, bool *paused, struct error *err)
{
    /* A save that an earlier server asked for may still be running. */
    autopacket struct wire_packet reply = {0};
    if (!call(socket_path, WARDEN_STATUS, NULL, &reply, wait_for(WARDEN_TRANSFER_TIMEOUT_MS), err))
        return false;
    *paused = wire_number(&reply.message, TAG_PAUSED) != 0;
    return true;
}

bool warden_save(const char *socket_path, int snapshot, struct error *err)
{
    struct vm_files files = vm_files_none();
    files.fd[VM_FILE_SNAPSHOT] = snapshot;
    return call(socket_path, WARDEN_SAVE, &files, NULL,
                wait_for(WARDEN_TRANSFER_TIMEOUT_MS + REPLY_GRACE_MS), err);
}

bool warden_dial(const char *socket_path, int *out, struct wait wait, struct error *err)
{
    autopacket struct wire_packet reply = {0};
    if (!call(socket_path, WARDEN_DIAL, NULL, &reply, wait_within(wait, WARDEN_CALL_TIMEOUT_MS),
              err))
        return false;
    int type = 0;
    socklen_t size = sizeof(type);
    if (reply.fds.count != 1 ||
        getsockopt(reply.fds.fd[0], SOL_SOCKET, SO_TYPE, &type, &size) < 0 || type != SOCK_STREAM ||
        fcntl(reply.fds.fd[0], F_SETFL, O_NONBLOCK) < 0)
        return fail(err, ERR_PROTOCOL, "the warden sent no connection");
    *out = fd_move(&reply.fds.fd[0]);
    return true;
}
