/* A request on its way out, in either version of HTTP: judged, routed, and given its secrets. */
#pragma once

#include "gateway/proxy/state.h"
#include "http/head.h"

/* As the guest sent it. */
struct request {
    const char *method;
    const char *target;
    const char *authority; /* HTTP/2's, or NULL; Host is in the headers */
    const struct http_headers *headers;
    bool origin_busy; /* other requests need the origin's connection to stay as it is */
};

/* The proxy's own response. */
struct refusal {
    int status;
    char text[ADVICE_SIZE + ERROR_TEXT_SIZE];
};

/* As the origin gets it. Start from {0}. */
struct forward {
    char *authority, *target;
    struct http_headers headers; /* with Content-Length, if there was one */
    size_t secret_count;         /* so many of the last headers hold secrets */
    bool masked;                 /* its response must be */
    bool redialled;              /* the origin's connection is a new one */
};

#define autoforward __attribute__((cleanup(forward_free)))
void forward_free(struct forward *forward);

/* Logs the decision. If it is true, the proxy's origin is connected and is the right one. */
MUST_USE bool request_admit(struct proxy *proxy, const struct request *request, struct forward *out,
                            struct refusal *refusal);

/* For a request that cannot be read: logs that. */
void refuse_malformed(struct proxy *proxy, const struct error *problem, struct refusal *out);
/* For a response that cannot be passed on. */
void refuse_response(const struct error *problem, struct refusal *out);
void refusal_headers(const struct refusal *refusal, struct http_headers *out);
