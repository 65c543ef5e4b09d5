#include "node/jail/launcher.h"

#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* The launcher's command line must have room for the one that a jail writes over it. */
#define TITLE_ROOM "                                "

enum {
    CALL_TIMEOUT_MS = 120000,
    EXIT_TIMEOUT_MS = 60000,
    SPARE_FD = 10,
};

static int spawn(const struct vmm *vmm, int socket, int records, pid_t *pid)
{
    /* A session of its own keeps Ctrl-C from it: the server needs it in order to stop. */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    autoclose int spare_socket = fcntl(socket, F_DUPFD_CLOEXEC, SPARE_FD);
    autoclose int spare_records = fcntl(records, F_DUPFD_CLOEXEC, SPARE_FD);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, spare_socket, LAUNCHER_FD_SERVER);
    posix_spawn_file_actions_adddup2(&actions, spare_records, LAUNCHER_FD_RECORDS);
    posix_spawn_file_actions_addclosefrom_np(&actions, LAUNCHER_FD_RECORDS + 1);
    posix_spawn_file_actions_addchdir_np(&actions, "/");

    /* A fresh program with no environment shares no secret and no address with the server. */
    const char *argv[] = {"airlock", LAUNCHER_COMMAND, vmm->driver->runtime,
                          vmm->path, TITLE_ROOM,       NULL};
    char *no_environment[] = {NULL};
    int result =
        posix_spawn(pid, "/proc/self/exe", &actions, &attributes, (char **)argv, no_environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return result;
}

bool launcher_start(struct launcher *out, const struct vmm *vmm, int records, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(err, "create the launcher's socket");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    pid_t pid = 0;
    errno = spawn(vmm, theirs, records, &pid);
    if (errno)
        return fail_errno(err, "start the launcher");
    *out = (struct launcher){fd_move(&ours), pid, PTHREAD_MUTEX_INITIALIZER};
    return true;
}

void launcher_stop(struct launcher *launcher)
{
    fd_drop(&launcher->socket);
    if (launcher->pid > 0)
        waitpid(launcher->pid, NULL, 0);
    launcher->pid = 0;
}

static bool call(struct launcher *launcher, const struct buf *request, const struct passed_fds *fds,
                 int *warden, struct error *err)
{
    autopacket struct wire_packet reply = {0};
    HOLD(&launcher->lock);
    if (!wire_call(launcher->socket, request, fds, &reply, wait_for(CALL_TIMEOUT_MS), err)) {
        /* A late reply would pass for the answer to the next request. */
        if (err->kind == ERR_TIMEOUT)
            shutdown(launcher->socket, SHUT_RDWR);
        return fail_wrap(err, "launcher");
    }
    *warden = reply.fds.count ? fd_move(&reply.fds.fd[0]) : -1;
    return true;
}

static bool ask(struct launcher *launcher, enum launcher_request type, const char *machine_id,
                const struct passed_fds *fds, int *process, struct error *err)
{
    autobuf struct buf request = {0};
    size_t frame = wire_begin(&request, type);
    wire_put_text(&request, TAG_MACHINE_ID, machine_id);
    wire_end(&request, frame);
    return call(launcher, &request, fds, process, err);
}

bool launcher_launch(struct launcher *launcher, const struct vm_config *config,
                     const struct vm_files *files, int *warden, struct error *err)
{
    autobuf struct buf request = {0};
    struct passed_fds fds = {0};
    size_t frame = wire_begin(&request, LAUNCHER_LAUNCH);
    vm_config_put(&request, config);
    vm_files_put(&request, files, &fds);
    wire_end(&request, frame);
    return call(launcher, &request, &fds, warden, err);
}

bool launcher_find(struct launcher *launcher, const char *machine_id, int *warden,
                   struct error *err)
{
    return ask(launcher, LAUNCHER_FIND, machine_id, NULL, warden, err);
}

static bool kill_and_wait(struct launcher *launcher, enum launcher_request type,
                          const char *machine_id, struct error *err)
{
    autoclose int process = -1;
    return ask(launcher, type, machine_id, NULL, &process, err) &&
           (process < 0 || wait_fd(process, POLLIN, wait_for(EXIT_TIMEOUT_MS), err) ||
            fail_wrap(err, "wait for %s to end", machine_id));
}

bool launcher_confine_timer(struct launcher *launcher, const char *machine_id, struct error *err)
{
    autoclose int none = -1;
    return ask(launcher, LAUNCHER_CONFINE_TIMER, machine_id, NULL, &none, err);
}

bool launcher_end(struct launcher *launcher, const char *machine_id, struct error *err)
{
    /* The jail goes first, as no gateway can be started without it. */
    autoclose int none = -1;
    return kill_and_wait(launcher, LAUNCHER_KILL, machine_id, err) &&
           launcher_end_gateway(launcher, machine_id, err) &&
           ask(launcher, LAUNCHER_FORGET, machine_id, NULL, &none, err);
}

bool launcher_start_gateway(struct launcher *launcher, const char *machine_id,
                            const struct passed_fds *fds, int *gateway, struct error *err)
{
    return ask(launcher, LAUNCHER_START_GATEWAY, machine_id, fds, gateway, err);
}

bool launcher_find_gateway(struct launcher *launcher, const char *machine_id, int *gateway,
                           struct error *err)
{
    return ask(launcher, LAUNCHER_FIND_GATEWAY, machine_id, NULL, gateway, err);
}

bool launcher_end_gateway(struct launcher *launcher, const char *machine_id, struct error *err)
{
    return kill_and_wait(launcher, LAUNCHER_KILL_GATEWAY, machine_id, err);
}

bool launcher_start_dialler(struct launcher *launcher, const struct passed_fds *fds,
                            struct error *err)
{
    autoclose int dialler = -1;
    return ask(launcher, LAUNCHER_START_DIALLER, NULL, fds, &dialler, err);
}

bool launcher_start_imager(struct launcher *launcher, const struct passed_fds *fds,
                           struct error *err)
{
    autoclose int imager = -1;
    return ask(launcher, LAUNCHER_START_IMAGER, NULL, fds, &imager, err);
}
