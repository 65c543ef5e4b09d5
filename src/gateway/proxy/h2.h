/*
 * One HTTP/2 connection, on nghttp2. What arrives is only recorded in its stream, for the caller to
 * act on afterwards. A stream's window opens as its data is consumed, which bounds what is held.
 */
#pragma once

#include "gateway/proxy/peer.h"
#include "http/head.h"

#include <nghttp2/nghttp2.h>

enum {
    H2_MAX_STREAMS = 100,
    H2_MAX_INTERIMS = 4, /* waiting in one stream; more are dropped */
};

/* The caller owns it, and starts from {0}. Headers include the pseudo-headers. */
struct h2_stream {
    struct h2 *connection; /* NULL before it opens and after it closes */
    struct h2_stream *next;
    int32_t id;
    bool closed;
    bool lost;           /* closed along with its connection */
    uint32_t error_code; /* once closed */
    bool reset, wide;

    struct http_headers arriving;
    size_t arriving_size;
    bool oversized; /* a request's headers were cut short */
    struct http_headers interim[H2_MAX_INTERIMS];
    size_t interim_count;
    struct http_headers head, trailers;
    bool has_head;
    bool bodiless; /* it ended with its head */
    struct buf received;
    size_t consumed;
    bool ended; /* the peer has sent all of it */

    struct buf outbox;
    bool complete; /* nothing follows the outbox but `last_fields` */
    struct http_headers last_fields;
    bool deferred, sent_head, sent_end;
};

struct h2 {
    nghttp2_session *session; /* NULL before the start and after the stop */
    struct peer *peer;
    /* A server's: where to record a new stream, or NULL to refuse it. */
    struct h2_stream *(*accept)(void *context);
    void *context;
    struct h2_stream *streams;
    size_t wide_count;
    bool going_away; /* the peer takes no new streams */
    bool failed;
};

/* With `accept` NULL, we are the client. `h2` must not move. */
void h2_start(struct h2 *h2, struct peer *peer, struct h2_stream *(*accept)(void *), void *context);
/* Its open streams are lost. */
void h2_stop(struct h2 *h2);
/* Each says whether anything changed. */
bool h2_receive(struct h2 *h2);
bool h2_send(struct h2 *h2);
bool h2_is_over(const struct h2 *h2);
/* Streams that are open may finish. */
void h2_go_away(struct h2 *h2);

/* Only when it is not open. */
void h2_stream_free(struct h2_stream *stream);
struct slice h2_unread(const struct h2_stream *stream);
void h2_consume(struct h2_stream *stream, size_t size);

/* Opens `stream`, or closes it as refused. The last `secret_count` headers are never indexed. */
void h2_request(struct h2 *h2, struct h2_stream *stream, const struct http_headers *pseudo,
                const struct http_headers *headers, size_t secret_count, bool has_body);
/* These do nothing to a stream that is closed. An interim response is dropped if much is queued. */
void h2_respond(struct h2_stream *stream, int status, const struct http_headers *headers,
                bool has_body);
void h2_reset(struct h2_stream *stream, uint32_t error_code);
