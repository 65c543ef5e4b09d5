/* A new session's way in, and the WebSocket that it opens. */
#pragma once

#include "cli/client.h"
#include "http/websocket.h"

/* Start from {0}. */
struct grant {
    char *url; /* absolute, and ends in /attach */
    char *token;
};

#define autogrant __attribute__((cleanup(grant_free)))
void grant_free(struct grant *grant);

/* Makes the call that creates a session. */
MUST_USE bool grant_obtain(struct client *client, const struct call *call, struct grant *out,
                           struct error *err);
/* `query` is "", or starts with "?". `transport` must outlive the socket. */
MUST_USE bool grant_connect(const struct grant *grant, const char *query,
                            struct transport *transport, struct websocket **out, struct error *err);
