/* The parts of `airlock serve`. */
#pragma once

#include "cli/serve_cluster.h"
#include "cli/serve_egress.h"
#include "cli/serve_names.h"
#include "cli/serve_teams.h"
#include "control/control.h"
#include "node/vm_config.h"

struct serve_options {
    const char *state;
    uid_t owner;                      /* may own that folder, and ask for a token */
    const char *listen, *data_listen; /* NULL is the default */
    const char *vmm;
    const char *kernel;
    uint32_t pool;
    uint32_t min_memory_mib, max_memory_mib;
    uint32_t overcommit_percent;
    uint32_t max_sandboxes;
    struct rate_limits rates;
    struct egress_settings egress;
    struct naming naming;
    bool e2b_internet;
    struct build_settings building;
    struct cluster_settings cluster;
    struct team_settings teams;
    const char *metrics_listen, *otlp_endpoint; /* NULL is none */
    bool json_log;
    bool detach, stop, purge;
};

/* Serves until a signal. `ready` is -1, or a descriptor to close once requests are taken. */
MUST_USE bool serve_run(const struct serve_options *options, int *ready, struct error *err);
/* Leaves a server in the background, unless one is there, and returns once it is ready. */
MUST_USE bool serve_detach(const struct serve_options *options, struct error *err);
MUST_USE bool serve_stop(const struct serve_options *options, struct error *err);
/* Destroys every VM of a stopped server, and all that it stored. */
MUST_USE bool serve_purge(const struct serve_options *options, struct error *err);
