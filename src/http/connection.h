/* One accepted connection, from its first request to its close. Only for this folder. */
#pragma once

#include "http/server.h"
#include "http/tls.h"

#include <stdatomic.h>

struct http_connection {
    const struct http_service *service;
    int stop_fd;
    bool over_limit;              /* gets a 503 and no more */
    _Atomic int64_t yields_at_ms; /* from then on it makes way for a new one, if room is short */
    struct stream stream;         /* the server's thread reads its `fd` */
    struct tls *tls;              /* NULL for plain HTTP */
    struct http_reader reader;
};

void connection_init(struct http_connection *connection, const struct http_service *service, int fd,
                     int stop_fd, bool over_limit);
/* Returns when the connection is of no more use. The socket stays open. */
void connection_serve(struct http_connection *connection);

/*
 * These enclose a wait for the client, which needs no token to make it long. A connection that is
 * kept waiting may be evicted, and the second call then fails.
 */
void connection_await_client(struct http_connection *connection);
MUST_USE bool connection_resume(struct http_connection *connection, struct error *err);
/* From another thread. False unless it has been waiting since `yields_at_ms` was read. */
bool connection_evict(struct http_connection *connection, int64_t yields_at_ms);
