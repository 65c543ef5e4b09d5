/* Answers a client's messages. One thread calls these; each tool call gets a thread of its own. */
#pragma once

#include "cli/mcp/message.h"
#include "cli/mcp/session.h"

enum {
    MCP_CALLS_MAX = 16
};

struct mcp_flight;

/* Start from {0}. */
struct mcp_protocol {
    struct mcp_session *session;
    json_t *catalogue;
    json_t *instructions; /* made at the start, from a request that the first call changes */
    enum mcp_revision agreed;
    struct mcp_flight *flights[MCP_CALLS_MAX];
    int finished;      /* an event: call mcp_protocol_collect */
    struct buf outbox; /* whole lines, for the caller to send and consume */
};

MUST_USE bool mcp_protocol_open(struct mcp_protocol *protocol, struct mcp_session *session,
                                struct error *err);
void mcp_protocol_take(struct mcp_protocol *protocol, const struct mcp_lines *lines);
/* Answers the tool calls that have ended. */
void mcp_protocol_collect(struct mcp_protocol *protocol);
/* Returns when to call it again, on clock_steady_ms(). */
int64_t mcp_protocol_report_progress(struct mcp_protocol *protocol);
void mcp_protocol_cancel_all(struct mcp_protocol *protocol);
/* Cancels all calls, and waits a while for them to end. */
void mcp_protocol_close(struct mcp_protocol *protocol);
