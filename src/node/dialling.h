/* The server's hold on its dialler, which is started again if it dies. Calls are thread-safe. */
#pragma once

#include "gateway/dialler/dialler.h"
#include "node/jail/launcher.h"

struct dialling {
    struct launcher *launcher;
    const struct dialler_options *options;
    int exits; /* an epoll set, which gets an event with no data when the dialler dies */
    pthread_mutex_t lock;
    int socket;
};

/* Starts the dialler, unless it runs. */
MUST_USE bool dialling_start(struct dialling *dialling, struct error *err);
/* Leaves a working channel in `*channel`, which is -1 or an earlier result for the same ranges. */
MUST_USE bool dialling_refresh(struct dialling *dialling, const struct ranges *ranges, int *channel,
                               struct error *err);
