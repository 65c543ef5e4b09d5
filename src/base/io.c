#include "base/io.h"

#include "base/text.h"

#include <sys/socket.h>
#include <sys/un.h>

union fd_control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int) * IO_MAX_PASSED_FDS)];
};

void passed_fds_drop(struct passed_fds *fds)
{
    for (size_t i = 0; i < fds->count; i++)
        fd_drop(&fds->fd[i]);
    fds->count = 0;
}

/* After a failed call: true when it is worth making again. */
static bool retry(int fd, short events, struct wait wait, struct error *err)
{
    if (errno == EAGAIN)
        return wait_to_retry(fd, events, wait, err);
    return errno == EINTR || fail_errno(err, events == POLLIN ? "read" : "write");
}

bool io_read_some(int fd, void *data, size_t size, size_t *got, struct wait wait, struct error *err)
{
    ssize_t count = 0;
    while ((count = read(fd, data, size)) < 0)
        if (!retry(fd, POLLIN, wait, err))
            return false;
    *got = (size_t)count;
    return true;
}

bool io_read_all(int fd, void *data, size_t size, struct wait wait, struct error *err)
{
    for (size_t done = 0, got = 0; done < size; done += got) {
        if (!io_read_some(fd, (uint8_t *)data + done, size - done, &got, wait, err))
            return false;
        if (!got)
            return fail(err, ERR_CLOSED, "the connection was closed");
    }
    return true;
}

bool io_write_all(int fd, const void *data, size_t size, struct wait wait, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const uint8_t *)data + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (!retry(fd, POLLOUT, wait, err))
            return false;
    }
    return true;
}

bool io_send_packet(int fd, struct slice packet, const struct passed_fds *fds, struct wait wait,
                    struct error *err)
{
    union fd_control control = {.room = {0}};
    struct iovec body = {(void *)packet.data, packet.size};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (fds && fds->count) {
        size_t size = sizeof(int) * fds->count;
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(size);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(size);
        memcpy(control.room + CMSG_LEN(0), fds->fd, size);
    }
    while (sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        if (!retry(fd, POLLOUT, wait, err))
            return false;
    return true;
}

bool io_receive_packet(int fd, struct buf *packet, size_t max_size, struct passed_fds *fds,
                       struct wait wait, struct error *err)
{
    buf_clear(packet);
    union fd_control control = {.room = {0}};
    struct iovec body = {buf_reserve(packet, max_size), max_size};
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    ssize_t size = 0;
    while ((size = recvmsg(fd, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT)) < 0)
        if (!retry(fd, POLLIN, wait, err))
            return false;

    autoclose_passed struct passed_fds received = {0};
    if (message.msg_controllen >= CMSG_LEN(0) && control.header.cmsg_type == SCM_RIGHTS) {
        received.count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(received.fd, control.room + CMSG_LEN(0), received.count * sizeof(int));
    }
    if (!size)
        return fail(err, ERR_CLOSED, "the connection was closed");
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
        return fail(err, ERR_LIMIT, "a packet was too large, or descriptors ran out");
    buf_commit(packet, (size_t)size);
    if (fds) {
        *fds = received;
        received.count = 0;
    }
    return true;
}

static bool unix_open(const char *path, int type, struct sockaddr_un *address, int *out,
                      struct error *err)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!text_copy(address->sun_path, sizeof(address->sun_path), path))
        return fail(err, ERR_LIMIT, "the socket path %s is too long", path);
    *out = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return *out >= 0 || fail_errno(err, "create a socket");
}

bool unix_listen(const char *path, int type, int *out, struct error *err)
{
    struct sockaddr_un address;
    autoclose int fd = -1;
    if (!unix_open(path, type, &address, &fd, err))
        return false;
    unlink(path);
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail_errno(err, "listen on %s", path);
    *out = fd_move(&fd);
    return true;
}

bool unix_connect(const char *path, int type, int *out, struct error *err)
{
    struct sockaddr_un address;
    autoclose int fd = -1;
    if (!unix_open(path, type, &address, &fd, err))
        return false;
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return fail_errno(err, "connect to %s", path);
    *out = fd_move(&fd);
    return true;
}

bool fd_is_among_the_last(int fd, int divisor)
{
    int limit = getdtablesize();
    return fd >= limit - limit / divisor;
}
