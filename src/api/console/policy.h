/* The console's content security policy. */
#pragma once

#include "base/buf.h"

/* Where /v1/info sends a client that wants the data plane. */
struct data_plane {
    const char *url; /* NULL stands for the rest */
    bool secure;
    const char *request_host; /* the Host header as it came; may be NULL */
    uint16_t port;
};

void console_policy(struct buf *out, const struct data_plane *data_plane);
