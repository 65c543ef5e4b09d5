/*
 * The state folder. Root owns it and the launcher's records in it; the server's user owns only
 * `data`. An API replica has neither, but a scratch folder, and needs no root. For a
 * single-threaded process.
 */
#pragma once

#include "base/wait.h"

#include <sys/types.h>

#define STATE_LOCK_FILE "lock"
#define STATE_LOG_FILE "server.log"
#define STATE_DATABASE_FILE "airlock.db" /* in `data` */
#define STATE_DATA_FOLDER "data"
#define STATE_JAILS_FOLDER "jails"
#define STATE_SCRATCH_FOLDER "replica-scratch"

struct state {
    int folder;
    int lock;
    int jails; /* the launcher's records */
    int data;  /* or the scratch folder */
    int blobs;
    int owner_socket;
    uid_t uid; /* of the server */
    gid_t gid;
    /* Set it before opening. They may own the folder, and ask for a token. */
    uid_t operator_uid;
};

#define STATE_CLOSED                                                                               \
    {                                                                                              \
        -1, -1, -1, -1, -1, -1                                                                     \
    }
#define autostate __attribute__((cleanup(state_close)))

/* Whoever ran sudo, or else the program. */
uid_t state_default_operator(void);
/* Makes what is missing. ERR_CONFLICT if a server has the folder. */
MUST_USE bool state_open(const char *path, struct state *state, struct error *err);
/* The same for an API replica, whose scratch folder is emptied. */
MUST_USE bool state_open_scratch(const char *path, struct state *state, struct error *err);
MUST_USE bool state_remove_scratch(const char *path, struct error *err);
/* Keeps servers out while `folder` and `data` are read, and changes nothing. */
MUST_USE bool state_open_stopped(const char *path, struct state *state, struct error *err);
void state_close(struct state *state);
bool state_has(const char *path, const char *name);
/* `*pid` is 0 if no server has the folder. */
MUST_USE bool state_find_server(const char *path, pid_t *pid, struct error *err);
/* A socket that is connected to the server's owner socket. */
MUST_USE bool state_connect(const char *path, int *out, struct error *err);
/* A server speaks on that socket once it is ready. */
MUST_USE bool state_await_server(const char *path, struct wait wait, struct error *err);
