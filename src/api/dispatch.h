/* Which service answers a request, on each of the two listeners. */
#pragma once

#include "api/native/native.h"
#include "api/probes.h"

struct dispatcher {
    const struct api_settings *settings;
    const struct probes *probes;
    struct http_service native, sessions;
};

/* `dispatcher` must outlive the servers. */
struct http_service management_service(struct dispatcher *dispatcher);
struct http_service data_plane_service(struct dispatcher *dispatcher);
