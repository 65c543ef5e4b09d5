/*
 * Either end of a WebSocket. Nothing here waits unless it takes a `wait`, so that one thread can
 * serve a socket beside other descriptors. Pings are answered, and a peer's close is echoed.
 */
#pragma once

#include "http/exchange.h"

enum {
    WEBSOCKET_MAX_MESSAGE_SIZE = 2 * MIB,
    WEBSOCKET_NORMAL = 1000,
    WEBSOCKET_POLICY_VIOLATION = 1008,
    WEBSOCKET_RESTARTING = 1012,
};

struct websocket_message {
    bool binary; /* otherwise valid UTF-8 */
    struct slice data;
};

struct websocket;

#define autowebsocket __attribute__((cleanup(websocket_drop)))
void websocket_drop(struct websocket **socket);

/* ERR_INVALID, with nothing sent, unless the request is a well-formed opening handshake. */
MUST_USE bool websocket_check_request(struct http_exchange *exchange, struct error *err);
/* Answers a checked request. `protocol` is the chosen subprotocol, or NULL. */
MUST_USE bool websocket_accept(struct http_exchange *exchange, const char *protocol,
                               struct websocket **out, struct error *err);

struct websocket_request {
    const char *host;
    const char *target;
    const char *bearer; /* may be NULL */
    int refusal_status; /* set, with the body, if the server answered but did not agree */
    struct buf *refusal_body;
};

MUST_USE bool websocket_connect(struct stream *stream, struct websocket_request *request,
                                struct websocket **out, struct wait wait, struct error *err);

/* After a handshake made elsewhere. `stream` is borrowed; `unread` is copied. */
struct websocket *websocket_on(struct stream *stream, struct slice unread, bool client);

/*
 * The next message, valid until the next call. ERR_TIMEOUT can be repeated: with wait_for(0), this
 * polls. The end is ERR_CLOSED, or ERR_PROTOCOL if the peer broke the rules.
 */
MUST_USE bool websocket_receive(struct websocket *socket, struct websocket_message *out,
                                struct wait wait, struct error *err);
/* These three only queue. The queue has no limit of its own: watch websocket_backlog. */
void websocket_queue_text(struct websocket *socket, struct slice text);
void websocket_queue_binary(struct websocket *socket, struct slice data);
void websocket_queue_ping(struct websocket *socket);
/* Sends what the stream takes at once. */
MUST_USE bool websocket_flush(struct websocket *socket, struct error *err);
/* Bytes that are queued and not yet sent. While there are any, poll for POLLOUT too. */
size_t websocket_backlog(const struct websocket *socket);
/* Whether the peer has sent a close, and not just left. Earlier messages may be unread. */
bool websocket_peer_closed(const struct websocket *socket);
/* To poll, once websocket_receive has timed out. */
int websocket_fd(const struct websocket *socket);
/* Sends all that is queued and a close, and awaits the peer's, for as long as `wait` allows. */
void websocket_close(struct websocket *socket, uint16_t code, struct wait wait);
