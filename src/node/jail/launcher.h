/*
 * The launcher is the only part of Airlock that stays root. It has one thread, talks to the server
 * alone, and treats it as hostile: a request holds an id, a few bounded numbers and descriptors
 * that the server had open anyway. It exits when the server does; the jails stay.
 */
#pragma once

#include "node/vmm/vmm.h"

/* The hidden command that launcher_start runs. */
#define LAUNCHER_COMMAND "launcher"

enum {
    LAUNCHER_FD_SERVER = 3,
    LAUNCHER_FD_RECORDS
};

/* The first three are answered with a pidfd of the warden, if it is alive. */
enum launcher_request {
    LAUNCHER_LAUNCH = 16,
    LAUNCHER_FIND,
    LAUNCHER_KILL,
    LAUNCHER_FORGET, /* removes the traces of a jail that has ended */
    LAUNCHER_CONFINE_TIMER,
    /* The same three for the jail's gateway. jail/egress.h lists the descriptors. */
    LAUNCHER_START_GATEWAY,
    LAUNCHER_FIND_GATEWAY,
    LAUNCHER_KILL_GATEWAY,
    LAUNCHER_START_DIALLER,
    LAUNCHER_START_IMAGER, /* jail/imager_jail.h lists the descriptors */
};

/* The launcher's main. argv[1] and argv[2] are the runtime and the VMM's path. */
int launcher_serve(int argc, char **argv);

/* The server's side. Calls are thread-safe. */
struct launcher {
    int socket;
    pid_t pid;
    pthread_mutex_t lock;
};

/* For a single-threaded root process. `records` is a folder that only root can change. */
MUST_USE bool launcher_start(struct launcher *out, const struct vmm *vmm, int records,
                             struct error *err);
void launcher_stop(struct launcher *launcher);

MUST_USE bool launcher_launch(struct launcher *launcher, const struct vm_config *config,
                              const struct vm_files *files, int *warden, struct error *err);
/* `*warden` is -1 if the jail has ended. */
MUST_USE bool launcher_find(struct launcher *launcher, const char *machine_id, int *warden,
                            struct error *err);
/* For a driver with `has_kvm_timer`, once its VM has started: see timer.h. */
MUST_USE bool launcher_confine_timer(struct launcher *launcher, const char *machine_id,
                                     struct error *err);
/* Ends the jail, if there is one, and waits until nothing is left of it. */
MUST_USE bool launcher_end(struct launcher *launcher, const char *machine_id, struct error *err);

/* ERR_NOT_FOUND if the jail has ended; ERR_CONFLICT if it has a gateway. */
MUST_USE bool launcher_start_gateway(struct launcher *launcher, const char *machine_id,
                                     const struct passed_fds *fds, int *gateway, struct error *err);
MUST_USE bool launcher_find_gateway(struct launcher *launcher, const char *machine_id, int *gateway,
                                    struct error *err);
MUST_USE bool launcher_end_gateway(struct launcher *launcher, const char *machine_id,
                                   struct error *err);
MUST_USE bool launcher_start_dialler(struct launcher *launcher, const struct passed_fds *fds,
                                     struct error *err);
MUST_USE bool launcher_start_imager(struct launcher *launcher, const struct passed_fds *fds,
                                    struct error *err);
