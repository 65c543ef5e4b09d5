/*
 * A response on its way in, in either version of HTTP. If it is masked, it reaches the guest
 * without its content coding. A failure is final, and what was held back is then never sent.
 */
#pragma once

#include "gateway/proxy/coding.h"
#include "gateway/proxy/state.h"
#include "http/head.h"

/* gRPC and Connect put a flag byte and a length before each message. */
struct envelopes {
    bool present, begun;
    size_t prefix_seen;
    uint32_t left; /* of the message */
};

/* Set the first two fields, and leave the rest {0}. */
struct response {
    struct proxy *proxy;
    bool masked;
    struct decoder *decoder;
    bool backlog; /* there may be more output without more input */
    struct masker masker;
    struct envelopes envelopes;
};

void response_free(struct response *response);

/* For trailers, and the headers of an interim response. */
void response_fields(struct response *response, const struct http_headers *from,
                     struct http_headers *to);
/* For the final headers. `to` has a Content-Length only if the body will have that length. */
MUST_USE bool response_begin(struct response *response, bool has_body,
                             const struct http_headers *from, struct http_headers *to,
                             struct error *err);
/* Takes from the front of `*input`, and appends a bounded amount. Repeat while there is backlog. */
MUST_USE bool response_body(struct response *response, struct slice *input, struct buf *out,
                            struct error *err);
/* The origin's body has ended: appends what was held back. */
MUST_USE bool response_end(struct response *response, struct buf *out, struct error *err);
