/* An HTTP/1.1 server with a thread for each connection. */
#pragma once

#include "http/exchange.h"

enum {
    HTTP_DEFAULT_MAX_CONNECTIONS = 8192, /* a stream needs three descriptors */
    HTTP_DEFAULT_HEAD_MS = 10 * 1000,
    HTTP_IDLE_MS = 330 * 1000, /* longer than clients keep a connection, so that they close first */
    HTTP_STOP_GRACE_MS = 2 * 1000,
    HTTP_THREAD_STACK_SIZE = 512 * KIB,
    HTTP_ADDRESS_SIZE = 64,
};

struct certificates;

/* Its functions are called on many threads at once. */
struct http_service {
    void (*handle)(void *context, struct http_exchange *exchange);
    /*
     * Responds, in the service's own error format, to what the server turns down by itself: 400,
     * 408, 417, 431, 501, 503 past the connection limit, and 500 for a handler that gave no answer.
     */
    void (*refuse)(void *context, struct http_exchange *exchange, int status, const char *message);
    void *context;
    size_t max_connections; /* 0 is the default; idle and stalled ones make way for new ones */
    int64_t head_ms;        /* for a whole head, or a new connection's first; 0 is the default */
    /* NULL serves plain HTTP. A handshake may take `head_ms` too. It must outlive the server. */
    const struct certificates *certificates;
    /* May be NULL. Whether `handle` gets a request even though its URL cannot be decoded. */
    bool (*takes_raw_url)(void *context, struct http_exchange *exchange);
};

/*
 * Listens on "HOST:PORT", "[IPV6]:PORT" or ":PORT" (every address). Port 0 takes a free one.
 * `bound` is the outcome in the same form, with a numeric host. A port in use is ERR_CONFLICT.
 */
MUST_USE bool http_listen(const char *address, int *out, char bound[HTTP_ADDRESS_SIZE],
                          struct error *err);

struct http_server;

/* Serves on threads that inherit the caller's signal mask. `listener` is borrowed. */
MUST_USE bool http_server_start(int listener, const struct http_service *service,
                                struct http_server **out, struct error *err);
/*
 * Raises every exchange's cancel descriptor, gives handlers HTTP_STOP_GRACE_MS for their last
 * words, cuts what is left, joins all threads and frees the server. NULL is ignored.
 */
void http_server_stop(struct http_server *server);
