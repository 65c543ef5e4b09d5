#include "node/dialling.h"

#include "base/log.h"
#include "node/jail/egress.h"
#include "node/layout.h"

#include <sys/epoll.h>

enum {
    CALL_TIMEOUT_MS = 30000
};

static bool is_connected(int socket)
{
    struct error open;
    return socket >= 0 && !wait_fd(socket, POLLRDHUP, wait_for(0), &open);
}

static bool start(struct dialling *dialling, struct error *err)
{
    if (is_connected(dialling->socket))
        return true;
    if (dialling->socket >= 0)
        log_warning("the dialler has ended, and is replaced; see " DIALLER_NOTES_FILE);
    fd_drop(&dialling->socket);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(err, "create the dialler's socket");
    autoclose int ours = ends[0];
    autoclose_passed struct passed_fds fds = {
        {[EGRESS_FD_NOTES] = -1, [EGRESS_FD_CONTROL] = ends[1]}, DIALLER_FD_COUNT};
    /* The options hold a password, so they bypass the launcher, whose memory every jail inherits.
     */
    const struct slice options = {(const uint8_t *)dialling->options, sizeof(*dialling->options)};
    struct epoll_event hangup = {.events = EPOLLRDHUP | EPOLLONESHOT};
    if (!file_open(AT_FDCWD, DIALLER_NOTES_FILE, O_WRONLY | O_CREAT | O_APPEND,
                   &fds.fd[EGRESS_FD_NOTES], err) ||
        !io_send_packet(ours, options, NULL, wait_for(CALL_TIMEOUT_MS), err) ||
        !launcher_start_dialler(dialling->launcher, &fds, err))
        return fail_wrap(err, "start the dialler");
    if (epoll_ctl(dialling->exits, EPOLL_CTL_ADD, ours, &hangup) < 0)
        return fail_errno(err, "watch the dialler");
    dialling->socket = fd_move(&ours);
    return true;
}

bool dialling_start(struct dialling *dialling, struct error *err)
{
    HOLD(&dialling->lock);
    return start(dialling, err);
}

bool dialling_refresh(struct dialling *dialling, const struct ranges *ranges, int *channel,
                      struct error *err)
{
    if (is_connected(*channel))
        return true;
    fd_drop(channel);
    HOLD(&dialling->lock);
    return start(dialling, err) && (dialler_open_channel(dialling->socket, ranges, channel,
                                                         wait_for(CALL_TIMEOUT_MS), err) ||
                                    fail_wrap(err, "the dialler"));
}
