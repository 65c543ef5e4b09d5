/* The parts of `airlock verify`. */
#pragma once

#include "base/id.h"
#include "cli/client.h"
#include "verify/checks.h"
#include "verify/lab.h"

enum {
    /* Only ever ends a run that is stuck, even in an emulator within an emulator. */
    VERIFY_HANG_GUARD_MS = 30 * 60 * 1000
};

struct verify_options {
    const char *vmm, *kernel;
};

/* A server of our own in a temporary folder, and the process that will clear both away. */
struct private_server {
    char *folder, *state;
    int log;
    pid_t keeper;
    int tether; /* the keeper acts once this closes, however we end */
};

#define PRIVATE_SERVER_CLOSED                                                                      \
    {                                                                                              \
        .log = -1, .tether = -1                                                                    \
    }

/* For a single-threaded process that has entered the lab. Returns once the server is ready. */
MUST_USE bool private_server_start(struct private_server *server,
                                   const struct verify_options *options, const char *upstream_ca,
                                   struct endpoint *out, struct error *err);
/* Leaves nothing but the open log. Fails if the server had ended badly. It may be called again. */
MUST_USE bool private_server_stop(struct private_server *server, struct error *err);
void private_server_free(struct private_server *server);

struct verify_sandbox {
    char id[ID_SIZE];
    char machine[ID_SIZE];
};

struct verification {
    struct lab lab;
    struct private_server server;
    struct client client;
    struct suite *suite;
    struct verify_sandbox subject, control;
};

/* Makes both sandboxes, and runs every round of the suite. */
MUST_USE bool verify_run_rounds(struct verification *run, struct error *err);
/* Appends the report on token separation. */
MUST_USE bool verify_tokens(struct verification *run, json_t *reports, struct error *err);
