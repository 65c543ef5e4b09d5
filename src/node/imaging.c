#include "node/imaging.h"

#include "gateway/bounds.h"
#include "image/imager/imager.h"
#include "node/jail/imager_jail.h"

static bool launch(struct launcher *launcher, int *socket, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(err, "create a socket");
    *socket = ends[0];
    autoclose_passed struct passed_fds fds = {
        {[IMAGER_FD_NOTES] = -1, [IMAGER_FD_CONTROL] = ends[1]}, IMAGER_FD_COUNT};
    return file_open(AT_FDCWD, IMAGER_NOTES_FILE, O_WRONLY | O_CREAT | O_APPEND,
                     &fds.fd[IMAGER_FD_NOTES], err) &&
           launcher_start_imager(launcher, &fds, err);
}

bool imaging_start(struct dialling *dialling, const struct trust *trust, const json_t *bounds,
                   int *socket, struct wait wait, struct error *err)
{
    autoclose int ours = -1;
    autoclose int channel = -1;
    autobounds struct bounds parsed = {0};
    if (!launch(dialling->launcher, &ours, err) ||
        (bounds && (!bounds_parse(bounds, &parsed, NULL, err) ||
                    !dialling_refresh(dialling, &parsed.ranges, &channel, err) ||
                    !imager_allow_network(ours, channel, trust->origin_roots, bounds, wait, err))))
        return fail_wrap(err, "start the imager");
    *socket = fd_move(&ours);
    return true;
}
