/* One accepted connection, from its first request to its close. Only for this folder. */
#pragma once

#include "http/server.h"
#include "http/tls.h"

#include <stdatomic.h>

enum connection_state {
    CONNECTION_BUSY,
    CONNECTION_IDLE,    /* between requests */
    CONNECTION_EVICTED, /* the server took it from idle, to make room */
};

struct http_connection {
    const struct http_service *service;
    int stop_fd;
    bool over_limit; /* gets a 503 and no more */
    _Atomic enum connection_state state;
    struct stream stream; /* the server's thread reads its `fd` */
    struct tls *tls;      /* NULL for plain HTTP */
    struct http_reader reader;
    int cancel_fd;
};

/* Returns when the connection is of no more use. The socket stays open. */
void connection_serve(struct http_connection *connection);
