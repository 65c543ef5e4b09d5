/* The head of a client's request, as a guest's port gets it. No I/O. */
#pragma once

#include "http/head.h"

#define TRAFFIC_TOKEN_HEADER "Airlock-Traffic-Token"
#define E2B_TRAFFIC_TOKEN_HEADER "E2B-Traffic-Access-Token"
#define ENVIRONMENT_HEADER "Airlock-Environment"

struct port_request {
    const struct http_head *head; /* url_without_origin accepts its target */
    const char *host;             /* NULL keeps the client's */
    const char *client_address;   /* numeric */
    const char *scheme;           /* by which the client came */
    const char *agent_token;      /* the sandbox's, which E2B's clients also send to its ports */
    bool by_session;         /* its path starts with the session's, and it has an attach token */
    const char *environment; /* for ENVIRONMENT_HEADER, or NULL */
};

/* The length of "/v1/sessions/{id}/proxy", however it is spelt, at the start of a raw path. */
size_t session_prefix_size(const char *path);
bool asks_for_websocket(const struct http_head *head);
/* The attach token, if that is the only subprotocol on offer; otherwise empty. */
struct slice sole_token_protocol(const struct http_head *head);

/* Appends a whole head. Its body is framed as the client's was. */
void port_request_put(struct buf *out, const struct port_request *request);
