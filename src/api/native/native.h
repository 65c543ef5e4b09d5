/* The native management API. */
#pragma once

#include "api/settings.h"
#include "http/server.h"

struct native {
    struct control *control;
    const struct api_settings *settings;
    uint16_t data_plane_port;
};

/* For http_server_start. `native` must outlive the server. */
struct http_service native_service(struct native *native);
