/* The flags of `airlock serve` that make it a member of a cluster. */
#pragma once

#include "cli/cluster_access.h"
#include "cli/serve_names.h"
#include "store/workers.h"

/* As typed. */
struct cluster_flags {
    const char *role;
    struct cluster_access_flags access;
    const char *peer_listen, *peer_address, *name;
    struct duration_option lease, drain_timeout;
    bool drain_on_stop, emulate;
};

/* Start from {0}, and free `access`. A single machine serves the API and runs sandboxes. */
struct cluster_settings {
    bool is_member, serves_api, runs_sandboxes;
    struct cluster_access access;

    /* Of a worker. */
    const char *peer_listen; /* NULL is the default */
    struct host peer_host;   /* its text is "" if none was given */
    uint16_t peer_port;      /* or 0 */
    char name[WORKER_NAME_MAX + 1];
    int64_t lease_ms;
    int64_t drain_ms; /* 0 leaves the sandboxes running at a stop */
    bool emulate;
};

static inline bool is_worker(const struct cluster_settings *settings)
{
    return settings->is_member && settings->runs_sandboxes;
}

/* Reads the token's file, so it needs root's rights and working folder. */
MUST_USE bool cluster_settings_read(const struct cluster_flags *flags, struct cluster_settings *out,
                                    struct error *err);
/* Where API replicas find a worker that listens on `bound`, as http_listen gave it. */
MUST_USE bool cluster_peer_address(const struct cluster_settings *settings, const char *bound,
                                   char out[WORKER_ADDRESS_SIZE], struct error *err);
