/* Serves a controller: the management API, the data plane and the owner's socket. */
#pragma once

#include "api/probes.h"
#include "http/certificates.h"

struct api;

/* The sockets are listening and non-blocking. The caller closes them, after api_stop. */
struct api_options {
    /* From control_start; call control_stop after api_stop. NULL serves only the probes. */
    struct control *control;
    bool worker_only; /* so does this */
    struct readiness *readiness;
    int management_fd, data_fd; /* the second is -1 in a worker */
    int metrics_fd;             /* may be -1 */
    /*
     * A Unix stream socket. Root or `owner_uid` gets one line on connecting: {"url", "data_url",
     * "local_url", "local_data_url", "token"}, and with TLS "key_pin". Anyone else gets {"error"},
     * as do all if only the probes are served. -1 lets them wait.
     */
    int owner_fd;
    uid_t owner_uid;
    /* What follows must outlive the api. */
    const char *url, *data_url;             /* for clients, such as "https://api.example.com" */
    const char *local_url, *local_data_url; /* with the listeners' own addresses */
    const char *domain; /* as in api_settings; NULL is localhost, with the data port */
    const struct certificates *certificates; /* NULL serves plain HTTP */
    bool e2b_internet, in_cluster;
};

/* Returns at once: threads of its own do the serving. */
MUST_USE bool api_start(const struct api_options *options, struct api **out, struct error *err);
/* Ends every connection and joins every thread. */
void api_stop(struct api *api);
