/*
 * The state folder. Root owns it and the launcher's records in it; the server's user owns only
 * `data`. For a single-threaded root process.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

#define STATE_LOG_FILE "server.log"
#define STATE_DATABASE_FILE "airlock.db" /* in `data` */
#define STATE_JAILS_FOLDER "jails"

struct state {
    int folder;
    int lock;
    int jails; /* the launcher's records */
    int data;
    int blobs;
    int owner_socket;
    uid_t uid; /* of the server */
    gid_t gid;
};

#define STATE_CLOSED                                                                               \
    {                                                                                              \
        -1, -1, -1, -1, -1, -1                                                                     \
    }
#define autostate __attribute__((cleanup(state_close)))

/* Whoever ran sudo, or root. They may own the folder, and ask for a token without sudo. */
uid_t state_operator(void);
/* Makes what is missing. ERR_CONFLICT if a server has the folder. */
MUST_USE bool state_open(const char *path, struct state *state, struct error *err);
void state_close(struct state *state);
/* `*pid` is 0 if no server has the folder. */
MUST_USE bool state_find_server(const char *path, pid_t *pid, struct error *err);
/* A socket that is connected to the server's owner socket. */
MUST_USE bool state_connect(const char *path, int *out, struct error *err);
