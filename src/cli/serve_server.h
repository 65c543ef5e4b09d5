/* For the files of `airlock serve`: one server's parts. */
#pragma once

#include "api/api.h"
#include "cli/serve.h"
#include "cli/serve_state.h"
#include "control/cluster/cluster.h"
#include "image/stock.h"
#include "node/local.h"

struct listener {
    int fd;
    char bound[HTTP_ADDRESS_SIZE];
};

struct server {
    const struct serve_options *options;

    /* From server_open. What its role does not need stays closed. */
    struct state state;
    struct vmm vmm;
    struct stock stock;
    struct launcher launcher;
    struct blank_disks blanks;
    struct listener management, data, peer, metrics;
    struct server_names names;
    int signals, notices;
    struct error unfit; /* why this worker cannot join, if it has a kind */

    /* From server_join. */
    const char *awaited; /* what a failed step needs, in words that name no address */
    struct cluster_keys keys;
    struct cluster_options cluster;
    char node_id[ID_SIZE], peer_address[WORKER_ADDRESS_SIZE];

    /* These stop and start again when a worker is fenced. */
    struct readiness readiness;
    struct node *node;
    struct control *control;
    struct api *api;
};

#define SERVER_CLOSED(settings)                                                                    \
    {                                                                                              \
        .options = (settings), .state = STATE_CLOSED, .launcher = {-1}, .blanks = {-1, -1},        \
        .management = {-1}, .data = {-1}, .peer = {-1}, .metrics = {-1}, .signals = -1,            \
        .notices = -1, .cluster = {.peer_listener = -1, .fenced_event = -1},                       \
        .readiness = READINESS_INITIALIZER                                                         \
    }

/* serve_host.c */
/* Does all that needs root or a single thread, gives root up, and enters the data folder. */
MUST_USE bool server_open(struct server *server, struct error *err);
/* That last step alone, once the state folder is open. The launcher, if any, stays root. */
MUST_USE bool server_give_up_root(struct server *server, bool with_launcher, struct error *err);
void server_close(struct server *server);

/* serve_join.c */
/*
 * Gets the keys and the bucket. ERR_UNAVAILABLE may pass: call it again. After a failure, too,
 * call server_forget_cluster in the end.
 */
MUST_USE bool server_join(struct server *server, struct error *err);
void server_forget_cluster(struct server *server);
