/*
 * One request and its response, as a handler sees them. A handler answers once: whole, as a
 * stream, or by taking the connection over. It need not read the body.
 */
#pragma once

#include "http/message.h"
#include "http/url.h"

enum {
    HTTP_BODY_STALL_MS = 30 * 1000,        /* between two pieces of a request's body */
    HTTP_WHOLE_BODY_MS = 60 * 1000,        /* for all of a body that is held in memory */
    HTTP_WRITE_STALL_MS = 30 * 1000,       /* a client that takes nothing for so long is dropped */
    HTTP_STREAM_STALL_MS = 10 * 60 * 1000, /* the same for a stream, and the most for any write */
};

struct http_exchange {
    const char *method; /* "" when a refusal comes before the head is known; `head` is then empty */
    const struct http_head *head;
    struct url url;
    /* If a handler sets it, this hears the response's status before the client can. */
    void (*on_status)(void *context, int status);
    void *on_status_context;
    int status; /* of the response, once that has begun */

    /* The rest is the server's own. */
    struct http_connection *connection;
    struct buf response_headers;
    enum {
        RESPONSE_NONE,
        RESPONSE_STREAMING,
        RESPONSE_COMPLETE,
        RESPONSE_BROKEN,
    } response;
    bool sized; /* a stream that is not in chunks */
    bool body_invited;
    bool reusable;
};

/* The request's first header of this name, or NULL. */
const char *exchange_header(const struct http_exchange *exchange, const char *name);
/* The token of "Authorization: Bearer", in any letter case; or NULL. */
const char *exchange_bearer(const struct http_exchange *exchange);

/* Has no deadline, and is canceled once the client has left or the server is stopping. */
struct wait exchange_wait(const struct http_exchange *exchange);
/* Tells the two causes apart. */
bool exchange_server_stopping(const struct http_exchange *exchange);
/* The client's socket. Shutting it down, from any thread, counts as the client leaving. */
int exchange_socket(struct http_exchange *exchange);

/*
 * The first read answers "Expect: 100-continue". They fail with ERR_LIMIT (for a 413), ERR_TIMEOUT
 * (408), ERR_PROTOCOL (400), ERR_CLOSED or ERR_CANCELED.
 */
MUST_USE bool exchange_read_body(struct http_exchange *exchange, size_t max_size, struct buf *out,
                                 struct error *err);
/* The next piece, valid until the next call; empty only at the end. */
MUST_USE bool exchange_read_piece(struct http_exchange *exchange, struct slice *out,
                                  struct error *err);

/* For the response, ahead of sending it. Date, framing and Connection are added for you. */
void exchange_add_header(struct http_exchange *exchange, const char *name, const char *value);
/* Opens the response to any origin. True if this was a CORS preflight, which is now answered. */
bool exchange_allow_any_origin(struct http_exchange *exchange);

/* In one write, and without the body for HEAD. `content_type` may be NULL if there is no body. */
void exchange_respond(struct http_exchange *exchange, int status, const char *content_type,
                      struct slice body);

/*
 * A body of unknown length. The head leaves with `first`, which may be empty. A stream that is not
 * ended is cut off, so that the client sees an error.
 */
MUST_USE bool exchange_begin_stream(struct http_exchange *exchange, int status,
                                    const char *content_type, struct slice first,
                                    struct error *err);
/* The same with a Content-Length. Write exactly `size` bytes before the end. */
MUST_USE bool exchange_begin_sized_stream(struct http_exchange *exchange, int status,
                                          const char *content_type, uint64_t size,
                                          struct error *err);
MUST_USE bool exchange_write(struct http_exchange *exchange, struct slice data, struct error *err);
void exchange_end_stream(struct http_exchange *exchange, struct slice last);

/*
 * Answers 101 with the added headers. Until it returns, the handler may then use `*stream`, whose
 * first bytes may already be in `*unread`.
 */
MUST_USE bool exchange_switch_protocol(struct http_exchange *exchange, const char *protocol,
                                       struct stream **stream, struct slice *unread,
                                       struct error *err);

/* The rest is for a relay, which must not wait for one direction while the other could move. */
struct stream *exchange_stream(struct http_exchange *exchange);
bool exchange_is_secure(const struct http_exchange *exchange);
/* Like the cancel descriptor, but for a stop alone. */
int exchange_stop_fd(const struct http_exchange *exchange);
/* Poll the stream once a piece has come back empty and not `*ended`. */
MUST_USE bool exchange_poll_piece(struct http_exchange *exchange, struct slice *out, bool *ended,
                                  struct error *err);
/* Appends a head that lacks its framing and its end. The relay adds those, and sends everything. */
void exchange_begin_relay(struct http_exchange *exchange, int status, struct buf *head);
/* Also after a switch of protocol. Unless the response was `complete`, the client sees an error. */
void exchange_end_relay(struct http_exchange *exchange, bool complete);
