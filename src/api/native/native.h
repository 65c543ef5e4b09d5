/* The native management API. */
#pragma once

#include "control/control.h"
#include "http/server.h"

struct native {
    struct control *control;
    uint16_t data_plane_port;
};

/* For http_server_start. `native` must outlive the server. */
struct http_service native_service(struct native *native);
