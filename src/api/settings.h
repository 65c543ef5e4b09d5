/* What the services on both listeners are given. */
#pragma once

#include "control/control.h"

struct api_settings {
    struct control *control;
    const char *domain;      /* guests' ports are at <port>-<id>.<domain>; it may end in a port */
    const char *data_scheme; /* "http" or "https" */
    const char *data_url; /* NULL if the host by which a client came will do, with the data port */
    bool in_cluster;
    bool e2b_internet; /* what an E2B create that names no rule gets: all, or nothing */
};
